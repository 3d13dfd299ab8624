import type { AssistantMessage, AssistantMessageEvent } from "@earendil-works/pi-ai";
import { fullName } from "../../core/chain.ts";
import { shortfallOf } from "../../core/failure/shortfall.ts";
import type { Permit } from "../../core/ports.ts";
import type { StepAfterFailure } from "../../core/step.ts";
import type { Target } from "../../core/target.ts";
import { isOurChoice, nameOf } from "../../core/target.ts";
import { lazyStream } from "../../sdk.ts";
import type { Ended } from "../attempt/attempt.ts";
import { optionsLike, relayOf, sendOwn } from "../attempt/send.ts";
import { type Call, claimSignal, type Send } from "../attempt/wrapper.ts";
import { wrapProvider } from "../attempt/wrapping.ts";
import type { SummaryRequest } from "../feature.ts";
import { sizeOf } from "../models/conversation-size.ts";
import { asFinal } from "../transcript/replacements.ts";
import type { SessionParts } from "./dispatcher.ts";
import { Dispatcher } from "./dispatcher.ts";
import { inspectSummary } from "./inspection.ts";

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

/** One request for a summary, on whichever model can answer. The session's model is not changed. */
class Summary implements SummaryRequest {
	readonly call: Call;
	readonly requester: Dispatcher;
	messages: SummaryRequest["messages"];
	effort: SummaryRequest["effort"];
	readonly #parts: SessionParts;
	readonly #sendAsPi: Send;
	#model: string;
	#isFirst = true;

	constructor(parts: SessionParts, call: Call, sendAsPi: Send) {
		const { session } = parts;
		let sessionModel = session.modelName;
		this.call = call;
		this.messages = call.context.messages;
		this.effort = call.options.reasoning;
		this.#parts = parts;
		this.#sendAsPi = sendAsPi;
		this.#model = fullName(call.model);
		this.requester = new Dispatcher(parts, {
			purpose: "summary",
			model: () => this.#model,
			size: () => sizeOf(this.messages),
			moveTo: async (to, why) => {
				parts.selection.moved(this.target, to, { ...why, isSummary: true });
				this.#model = nameOf(to);
				return true;
			},
			onTick: async () => {
				if (session.modelName === sessionModel) return;
				sessionModel = session.modelName;
				this.#model = sessionModel;
				await this.requester.recovery.startAfresh(this.target);
			},
		});
	}

	get target(): Target {
		return this.requester.target;
	}

	async *events(): AsyncGenerator<AssistantMessageEvent> {
		const { session, safety, features } = this.#parts;
		const writing = features.all.find((feature) => feature.writeSummary)?.writeSummary?.(this) ?? this.send();
		const result = await writing.catch((error) => safety.fault(error, session.ctx));
		await this.requester.close(this.call.options.signal?.aborted ? "cancelled" : "gave_up");
		if (result instanceof Error) throw result;
		if (result) yield { type: "done", reason: "stop", message: result };
		else yield* this.#sendAsPi(this.call);
	}

	async send(): Promise<AssistantMessage | Error> {
		const { requester: dispatcher, call } = this;
		for (;;) {
			const step = await dispatcher.advance("send", call.options.signal);
			const result = step?.action === "send" ? await this.#try(step.permits) : step;
			if (!result) return new Error("It was cancelled.");
			if ("role" in result) return result;
			if (result.action === "stop")
				return new Error(asFinal(dispatcher.explainStop(result), call.model.provider, this.#parts.session.doesPiRetry));
		}
	}

	/** Gives the reply, or the step that its failure leads to. Nothing means that it was cancelled. */
	async #try(permits: readonly Permit[]): Promise<AssistantMessage | StepAfterFailure | undefined> {
		const ended = await this.#attempt(permits);
		const { reply, attempt, objection } = ended;
		if (this.call.options.signal?.aborted) return undefined;
		if (attempt.interruption?.kind === "stop") return attempt.interruption.step;
		if (reply.stopReason === "error" || objection)
			return (await this.requester.onFailure(await this.#parts.reader.incidentOf(ended), ended)).step;
		await this.requester.onAnswer(ended);
		return reply;
	}

	async #attempt(permits: readonly Permit[]): Promise<Ended> {
		const { session, models, sender, features } = this.#parts;
		const asked = { ...this.call, context: { ...this.call.context, messages: this.messages } };
		const attempt = this.requester.begin(permits, asked.options.signal);
		const model = models.catalog.find(nameOf(attempt.target)) ?? asked.model;
		// pi has resolved the credential for the first attempt already.
		const isAsAsked = this.#isFirst && fullName(model) === fullName(asked.model);
		this.#isFirst = false;
		const maxTokens = asked.options.maxTokens && Math.min(asked.options.maxTokens, model.maxTokens);
		const reply = isAsAsked
			? await relayOf(attempt, session.access)(asked, this.#sendAsPi).result()
			: await sendOwn(attempt, session.access, {
					model,
					context: asked.context,
					options: {
						...(await optionsLike(asked, model.provider, session.ctx.modelRegistry)),
						maxTokens,
						reasoning: this.effort,
					},
				});
		const ended = await sender.end(attempt, reply, reply.stopReason === "stop" && !shortfallOf(reply));
		return inspectSummary(features.checks, { ...ended, requester: this.requester });
	}
}
