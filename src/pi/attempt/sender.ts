// Every attempt begins and ends here: a turn, a summary, a probe, a check or a request that keeps the cache warm. So
// this is the one place that applies the limit on spending, and charges.
import type { AssistantMessage, AssistantMessageEvent } from "@earendil-works/pi-ai";
import { fullName } from "../../core/chain.ts";
import type { Message } from "../../core/message.ts";
import { nameOf } from "../../core/target.ts";
import { charsOf } from "../../features/repair/diagnosis/excerpts.ts";
import { wantsPlaceholderSignatures } from "../../features/repair/gemini.ts";
import { UNSIGNED_CALLS } from "../../features/repair/kinds/reasoning.ts";
import { billOf } from "../../features/spending/bill.ts";
import type { Spending } from "../../features/spending/spending.ts";
import { lazyStream } from "../../sdk.ts";
import type { Catalog } from "../models/catalog.ts";
import type { Session } from "../session.ts";
import { Attempt, type Ended, type Plan } from "./attempt.ts";
import { optionsLike, relayOf, sendOwn } from "./send.ts";
import type { Call, Send } from "./wrapper.ts";

/** A probe's cap may be the suspect, so it is ended from here. */
const PROBE_CHARS = 1000;

export class Sender {
	readonly #session: Session;
	readonly #catalog: Catalog;
	readonly #spending: Spending;

	constructor(session: Session, catalog: Catalog, spending: Spending) {
		this.#session = session;
		this.#catalog = catalog;
		this.#spending = spending;
	}

	begin(plan: Plan): Attempt {
		const { target, changes = [], isOurs } = plan;
		const model = this.#catalog.find(nameOf(target));
		const signed = wantsPlaceholderSignatures(model) ? [{ repair: UNSIGNED_CALLS.name, edit: true }] : [];
		const refusal = async (): Promise<string | undefined> => {
			await this.#spending.refresh();
			return model && this.#spending.whyRefused(model, target);
		};
		return new Attempt({
			...plan,
			changes: this.#session.settings.repair.enabled ? [...changes, ...signed] : [],
			refusal: isOurs ? refusal : undefined,
		});
	}

	/** Charges it, whether or not the reply was any use. `isListed` says that pi's own sum will hold the reply's usage. */
	async end(attempt: Attempt, reply: AssistantMessage, isListed: boolean): Promise<Ended> {
		const ended = { attempt, reply, endedAtMs: Date.now() };
		attempt.finish();
		if (!attempt.isOurs) return ended;
		const model = attempt.call?.model ?? this.#catalog.find(fullName({ provider: reply.provider, id: reply.model }));
		const listedUsd = isListed ? reply.usage.cost.total : 0;
		await this.#spending.charge(attempt.target, billOf(ended, model), listedUsd, attempt.evidence.headers);
		return ended;
	}

	/** Sends a short conversation as `like` was sent. Its reply is for the caller alone. */
	async probe(plan: Plan, like: Call, history: readonly Message[], signal: AbortSignal | undefined): Promise<Ended> {
		const { access } = this.#session;
		const size = { counted: 0, uncounted: charsOf(history) / 4 };
		const attempt = this.begin({ ...plan, size: () => size, isOurs: true, isOurIdea: true, maxChars: PROBE_CHARS });
		const options = {
			...(await optionsLike(like, like.model.provider, access.registry)),
			...{ signal, maxRetries: 0, disableContinuation: true, onResponse: undefined, onProviderStreamEvent: undefined },
		};
		const context = { messages: history } as Call["context"];
		const ended = await this.end(
			attempt,
			await sendOwn(attempt, access, { model: like.model, context, options }),
			false,
		);
		return attempt.interruption?.kind === "enough"
			? { ...ended, reply: { ...ended.reply, stopReason: "length" } }
			: ended;
	}

	/** For a request of pi's that is not recovered. */
	pass(plan: Plan, call: Call, send: Send): ReturnType<Send> {
		return lazyStream(
			call.model,
			async () => this.#passing(this.begin(plan), call, send),
			undefined,
			call.options.signal,
		);
	}

	async *#passing(attempt: Attempt, call: Call, send: Send): AsyncGenerator<AssistantMessageEvent> {
		for await (const event of relayOf(attempt, this.#session.access)(call, send)) {
			const reply = event.type === "done" ? event.message : event.type === "error" ? event.error : undefined;
			// The session may have ended meanwhile.
			if (reply) await this.end(attempt, reply, event.type === "done").catch(() => {});
			yield event;
		}
	}
}
