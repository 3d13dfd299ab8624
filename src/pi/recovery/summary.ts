import type { AssistantMessage, AssistantMessageEvent, SimpleStreamOptions, Usage } from "@earendil-works/pi-ai";
import { fullName } from "../../core/chain.ts";
import { shortfallOf } from "../../core/failure/shortfall.ts";
import { textOf } from "../../core/message.ts";
import type { Step } from "../../core/step.ts";
import { isOurChoice, nameOf } from "../../core/target.ts";
import { SummaryText } from "../../features/size/summary-text.ts";
import { lazyStream } from "../../sdk.ts";
import type { Ended } from "../attempt/attempt.ts";
import { optionsLike, relayOf, sendOwn } from "../attempt/send.ts";
import { type Call, claimSignal, type Send } from "../attempt/wrapper.ts";
import { wrapProvider } from "../attempt/wrapping.ts";
import { sizeOf } from "../models/conversation-size.ts";
import { asFinal } from "../transcript/replacements.ts";
import { Driver, type SessionParts } from "./dispatcher.ts";

const CHARS_PER_TOKEN = 4;
/** Of a window, what the request may fill. The rest is for the summary. */
const REQUEST_SHARE = 0.85;
const BE_BRIEF = "\n\nYour last summary ran out of room. Write a much shorter one.";

/**
 * pi makes the summary itself, with its own prompts and file lists. Each request that it sends with this signal
 * becomes one of ours, and pi sees only how it ends.
 */
export function claimSummaries(parts: SessionParts, signal: AbortSignal): void {
	const { session, sender, accounts, selection } = parts;
	const { ctx, driver, modelName } = session;
	if (!ctx.model || session.whyLeftToPi) return;
	session.lookAgain();
	wrapProvider(session.access, ctx.model);
	claimSignal(signal, (call, send) => {
		// Another extension may be making a summary of its own, on a model of its choice.
		if (fullName(call.model) !== modelName) return send(call);
		const target = accounts.targetFor(modelName);
		if (driver !== "extension")
			return sender.pass({ target, isOurs: isOurChoice(target, selection.primary) }, call, send);
		return lazyStream(call.model, async () => new Summary(parts, call, send).events(), undefined, signal);
	});
}

/** A virtual model's summary goes wherever its router says, and shows only in its usage. */
export async function chargeRoutedSummary(
	{ session, selection, accounts, models }: SessionParts,
	usage: Usage | undefined,
): Promise<void> {
	if (!usage || !session.whyLeftToPi) return;
	const [target, usd] = [accounts.targetFor(session.modelName), usage.cost.total];
	if (isOurChoice(target, selection.primary)) await models.spending.charge(target, { usd, isEstimate: false }, usd, {});
}

/** One request for a summary, on whichever model can answer. The session's model is not changed. */
class Summary {
	readonly #parts: SessionParts;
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

	constructor(parts: SessionParts, call: Call, send: Send) {
		const { session } = parts;
		let sessionModel = session.modelName;
		this.#parts = parts;
		this.#call = call;
		this.#send = send;
		this.#model = fullName(call.model);
		this.#text = new SummaryText(textOf(call.context.messages.at(-1) ?? { role: "user" }));
		this.#effort = call.options.reasoning;
		this.#driver = new Driver(parts, {
			kind: "summary",
			model: () => this.#model,
			size: () => sizeOf(this.#messages),
			moveTo: async (to, why) => {
				parts.selection.moved(this.#driver.target, to, { ...why, isSummary: true });
				this.#model = nameOf(to);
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
		const { session, safety } = this.#parts;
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
		const { windows } = this.#parts.models;
		// A summary does not retest a window, since the server may cut it in silence.
		const known = windows.learned(this.#call.model, true);
		const room = known && windows.roomWithin(known, this.#call.model);
		const maxChars = room && sizeOf(this.#messages).estimated > room ? this.#charsWithin(room) : 0;
		if (this.#text.mayShrinkTo(maxChars)) this.#shrinkTo(maxChars);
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
			let step: Step | undefined = await driver.advance("send", signal);
			if (step?.action === "send") {
				const ended = await this.#attempt();
				if (signal?.aborted) return new Error("It was cancelled.");
				const { interruption } = ended.attempt;
				if (ended.reply.stopReason === "length" && this.#askForLess()) continue;
				if (ended.reply.stopReason !== "error" && !ended.objection)
					return driver.recordReply(ended).then(() => ended.reply);
				step = interruption?.kind === "stop" ? interruption.step : await this.#onFailure(ended);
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

	async #onFailure(ended: Ended): Promise<Step> {
		const { catalog, windows } = this.#parts.models;
		const driver = this.#driver;
		let maxChars = 0;
		const { step, option } = await driver.respond(await driver.read(ended), ended, {
			room: async (overflow) => {
				const model = catalog.find(nameOf(overflow.target)) ?? this.#call.model;
				const size = sizeOf(this.#messages);
				const limit = await windows.learn(model, overflow, size, driver.journal);
				maxChars = this.#charsWithin(Math.min(windows.roomWithin(limit, model), REQUEST_SHARE * size.estimated));
				return { hasStep: this.#text.mayShrinkTo(maxChars) };
			},
		});
		if (option?.kind === "make_room") this.#shrinkTo(maxChars);
		return step;
	}

	#charsWithin(tokens: number): number {
		return (tokens - sizeOf(this.#call.context.messages.slice(0, -1)).estimated) * CHARS_PER_TOKEN;
	}

	#shrinkTo(maxChars: number): void {
		this.#text.shrink(maxChars);
		this.#isAltered = true;
		const line = this.#text.isInParts ? "Summarising in parts" : "Shortened bulky calls and results";
		this.#driver.journal.note("size", this.#driver.target, `${line}, since the summary's request is too large.`);
	}

	async #attempt(): Promise<Ended> {
		const { session, models } = this.#parts;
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
		const shortfall = shortfallOf(reply);
		const ended = await this.#parts.sender.end(attempt, reply, reply.stopReason === "stop" && !shortfall);
		return { ...ended, objection: shortfall?.class === "empty" ? shortfall : undefined };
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
