import type { AssistantMessage, AssistantMessageEvent, SimpleStreamOptions, Usage } from "@earendil-works/pi-ai";
import { fullName } from "../../core/chain.ts";
import { shortfallOf } from "../../core/guard/shortfall.ts";
import { textOf } from "../../core/message.ts";
import { SummaryText } from "../../core/size/summary-text.ts";
import { nameOf } from "../../core/target.ts";
import { lazyStream } from "../../sdk.ts";
import { optionsLike, relayOf, sendOwn } from "../attempt/send.ts";
import { type Call, claimSignal, type Send } from "../attempt/wrapper.ts";
import { wrapProvider } from "../attempt/wrapping.ts";
import { sizeOf } from "../models/conversation-size.ts";
import { asFinal } from "../transcript/replacements.ts";
import { Driver, MAKING_ROOM, type Shared } from "./driver.ts";
import type { Ended, Setback } from "./reader.ts";

const CHARS_PER_TOKEN = 4;
/** Of a window, what the request may fill. The rest is for the summary. */
const REQUEST_SHARE = 0.85;
const BE_BRIEF = "\n\nYour last summary ran out of room. Write a much shorter one.";

/**
 * pi makes the summary itself, with its own prompts and file lists. Each request that it sends with this signal
 * becomes one of ours, and pi sees only how it ends.
 */
export function claimSummaries(shared: Shared, primary: () => string, signal: AbortSignal): void {
	const { ctx, driver, modelName } = shared.session;
	if (!ctx.model || driver !== "extension") return;
	shared.session.lookAgain();
	wrapProvider(shared.session.access, ctx.model);
	claimSignal(signal, (call, send) => {
		// Another extension may be making a summary of its own, on a model of its choice.
		if (fullName(call.model) !== modelName) return send(call);
		return lazyStream(call.model, async () => new Summary(shared, primary, call, send).events(), undefined, signal);
	});
}

/** One request for a summary, on whichever model can answer. The session's model is not changed. */
class Summary {
	readonly #shared: Shared;
	readonly #call: Call;
	readonly #send: Send;
	readonly #driver: Driver;
	#model: string;
	#isFirst = true;
	readonly #text: SummaryText;
	/** As pi made it, until it proves too large. */
	#isAltered = false;
	#effort: SimpleStreamOptions["reasoning"];
	#plea = "";

	constructor(shared: Shared, primary: () => string, call: Call, send: Send) {
		const { session } = shared;
		let sessionModel = session.modelName;
		this.#shared = shared;
		this.#call = call;
		this.#send = send;
		this.#model = fullName(call.model);
		this.#text = new SummaryText(textOf(call.context.messages.at(-1) ?? { role: "user" }));
		this.#effort = call.options.reasoning;
		this.#driver = new Driver(shared, {
			kind: "summary",
			model: () => this.#model,
			primary,
			mayReturn: () => false,
			size: () => sizeOf(this.#messages),
			moveTo: async (model) => {
				this.#model = model;
				return true;
			},
			onTick: async () => {
				if (session.modelName === sessionModel) return;
				sessionModel = session.modelName;
				this.#model = sessionModel;
				await this.#driver.attempts.override({ kind: "afresh", target: this.#driver.target });
			},
		});
	}

	async *events(): AsyncGenerator<AssistantMessageEvent> {
		const { session, safety } = this.#shared;
		const result = await this.#result().catch((error) => safety.fault(error, session.ctx));
		await this.#driver.close(this.#call.options.signal?.aborted ? "cancelled" : "gave_up");
		if (result instanceof Error) throw result;
		if (result) yield { type: "done", reason: "stop", message: result };
		else yield* this.#send(this.#call);
	}

	get #messages(): Call["context"]["messages"] {
		const { messages } = this.#call.context;
		if (!this.#isAltered) return messages;
		return messages.with(-1, {
			role: "user",
			content: [{ type: "text", text: this.#text.next + this.#plea }],
			timestamp: Date.now(),
		});
	}

	async #result(): Promise<AssistantMessage | Error> {
		const { windows } = this.#shared.models;
		const known = windows.learned.get(this.#model);
		const room = known && windows.roomWithin(known, this.#call.model);
		if (room && sizeOf(this.#messages).estimated > room) this.#shrinkTo(room);
		let usage: Usage | undefined;
		for (;;) {
			const reply = await this.#part();
			if (reply instanceof Error) return reply;
			usage = usage ? added(usage, reply.usage) : reply.usage;
			// pi refuses a summary that is cut.
			if (reply.stopReason === "length" || !this.#text.advance(textOf(reply))) return { ...reply, usage };
		}
	}

	async #part(): Promise<AssistantMessage | Error> {
		const driver = this.#driver;
		const { signal } = this.#call.options;
		for (;;) {
			let step: Awaited<ReturnType<Driver["advance" | "recordFailure"]>> = await driver.advance("send", signal);
			if (step?.action === "send") {
				const ended = await this.#attempt();
				await driver.charge(ended);
				if (signal?.aborted) return new Error("It was cancelled.");
				if (ended.reply.stopReason === "length" && this.#askForLess()) continue;
				if (ended.reply.stopReason !== "error" && !ended.finding)
					return driver.recordReply(ended).then(() => ended.reply);
				step = await driver.recordFailure(await this.#withRoom(await driver.read(ended)), false);
			}
			if (!step) return new Error("It was cancelled.");
			if (step.action === "stop") return new Error(asFinal(driver.explainStop(step), this.#call.model.provider));
		}
	}

	/** The summary has reached its output cap. Returns false if there is nothing left to try. */
	#askForLess(): boolean {
		const { journal, target, attempts } = this.#driver;
		if (this.#plea) return false;
		if (this.#effort) this.#effort = this.#effort === "low" || this.#effort === "minimal" ? undefined : "low";
		else [this.#plea, this.#isAltered] = [BE_BRIEF, true];
		attempts.release();
		journal.note(
			"size",
			target,
			`The summary was cut off; asking again ${this.#plea ? "for a shorter one" : "with less effort"}.`,
		);
		return true;
	}

	/** A model with room comes first. Without one, the request is made smaller. */
	async #withRoom(setback: Setback): Promise<Setback> {
		const { catalog, windows } = this.#shared.models;
		const model = catalog.find(nameOf(setback.target));
		if (setback.failure.class !== "context_overflow" || setback.remedy || !model) return setback;
		const size = sizeOf(this.#messages);
		const { limit, news } = windows.learn(model, setback.error, size);
		if (news) this.#driver.journal.note("size", setback.target, news[0], [news[1]]);
		if (await this.#driver.hasRoomElsewhere(setback)) return setback;
		this.#driver.forgetDiagnosis();
		const isSmaller = this.#shrinkTo(Math.min(windows.roomWithin(limit, model), REQUEST_SHARE * size.estimated));
		return isSmaller ? { ...setback, remedy: MAKING_ROOM } : setback;
	}

	#shrinkTo(tokens: number): boolean {
		const besides = sizeOf(this.#call.context.messages.slice(0, -1)).estimated;
		if (!this.#text.shrink((tokens - besides) * CHARS_PER_TOKEN)) return false;
		this.#isAltered = true;
		const line = this.#text.isInParts ? "Summarising in parts" : "Shortened bulky calls and results";
		this.#driver.journal.note("size", this.#driver.target, `${line}, since the summary's request is too large.`);
		return true;
	}

	async #attempt(): Promise<Ended> {
		const { session, models } = this.#shared;
		const registry = session.ctx.modelRegistry;
		const asked = { ...this.#call, context: { ...this.#call.context, messages: this.#messages } };
		const attempt = this.#driver.begin(asked.options.signal);
		const model = models.catalog.find(nameOf(attempt.target)) ?? asked.model;
		// pi has resolved the credential for the first attempt already.
		const isAsAsked = this.#isFirst && fullName(model) === fullName(asked.model);
		this.#isFirst = false;
		const maxTokens = asked.options.maxTokens && Math.min(asked.options.maxTokens, model.maxTokens);
		const reply = isAsAsked
			? await relayOf(attempt, session.access)(asked, this.#send).result()
			: await sendOwn(attempt, session.access, {
					model,
					context: asked.context,
					options: { ...(await optionsLike(asked, model.provider, registry)), maxTokens, reasoning: this.#effort },
				});
		attempt.finish();
		const shortfall = shortfallOf(reply);
		return { attempt, reply, finding: shortfall?.class === "empty" ? shortfall : undefined, endedAtMs: Date.now() };
	}
}

function added<Figures extends object>(a: Figures, b: Figures): Figures {
	const sums = Object.entries(b).map(([name, value]) => {
		const other = Reflect.get(a, name);
		return [
			name,
			typeof value === "number" ? value + Number(other ?? 0) : name === "cost" ? added(other, value) : value,
		];
	});
	return Object.fromEntries(sums);
}
