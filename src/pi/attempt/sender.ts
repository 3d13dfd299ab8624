// Every attempt begins and ends here: a turn, a summary, a probe, a check or a request that keeps the cache warm. So
// no request gets past the features, such as the limit on spending.

import type { AssistantMessage, AssistantMessageEvent } from "@earendil-works/pi-ai";
import type { Message } from "../../core/message.ts";
import { charsOf } from "../../core/message.ts";
import type { InputSize } from "../../core/window.ts";
import { lazyStream } from "../../sdk.ts";
import type { Access } from "../accounts/keys.ts";
import type { Features } from "../feature.ts";
import { Attempt, type Ended, type Plan } from "./attempt.ts";
import { optionsLike, relayOf, sendOwn } from "./send.ts";
import type { Call, Send } from "./wrapper.ts";

/** A probe's output cap may be the very thing that is rejected, so its reply is ended from here. */
const PROBE_CHARS = 1000;

export class Sender {
	readonly #access: Access;
	readonly #features: Features;

	constructor(access: Access, features: Features) {
		this.#access = access;
		this.#features = features;
	}

	begin(plan: Plan): Attempt {
		const attempt = new Attempt(plan);
		plan.prepare?.(attempt);
		attempt.interceptors.push(...this.#features.all.flatMap((feature) => feature.intercept?.(attempt) ?? []));
		return attempt;
	}

	/** `isListed` says that pi's own sums will hold the reply's usage. */
	async end(attempt: Attempt, reply: AssistantMessage, isListed: boolean): Promise<Ended> {
		const ended = { attempt, reply, endedAtMs: Date.now() };
		attempt.finish();
		for (const feature of this.#features.all) await feature.onAttemptEnd?.(ended, isListed);
		return ended;
	}

	/** Sends a short conversation as `like` was sent. Its reply is for the caller alone. */
	async probe(
		plan: Omit<Plan, "purpose">,
		like: Call,
		history: readonly Message[],
		signal: AbortSignal | undefined,
	): Promise<Ended> {
		const size = (): InputSize => ({ counted: 0, uncounted: charsOf(history) / 4 });
		const attempt = this.begin({
			...plan,
			purpose: "probe",
			size,
			isOurs: true,
			isOurIdea: true,
			maxChars: PROBE_CHARS,
		});
		const options = {
			...(await optionsLike(like, like.model.provider, this.#access.registry)),
			...{ signal, maxRetries: 0, disableContinuation: true, onResponse: undefined, onProviderStreamEvent: undefined },
		};
		const context = { messages: history } as Call["context"];
		const reply = await sendOwn(attempt, this.#access, { model: like.model, context, options });
		const ended = await this.end(attempt, reply, false);
		return attempt.interruption?.kind === "enough" ? { ...ended, reply: { ...reply, stopReason: "length" } } : ended;
	}

	/** For a request of pi's that is not recovered. */
	pass(plan: Omit<Plan, "purpose">, call: Call, send: Send): ReturnType<Send> {
		const events = async (): Promise<AsyncGenerator<AssistantMessageEvent>> =>
			this.#passing(this.begin({ ...plan, purpose: "other" }), call, send);
		return lazyStream(call.model, events, undefined, call.options.signal);
	}

	async *#passing(attempt: Attempt, call: Call, send: Send): AsyncGenerator<AssistantMessageEvent> {
		for await (const event of relayOf(attempt, this.#access)(call, send)) {
			// The session may have ended meanwhile, and then there is nobody to tell.
			if (event.type === "done") await this.end(attempt, event.message, true).catch(() => {});
			if (event.type === "error") await this.end(attempt, event.error, false).catch(() => {});
			yield event;
		}
	}
}
