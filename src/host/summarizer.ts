import { type AssistantMessage, createAssistantMessageEventStream } from "@earendil-works/pi-ai";
import {
	type CompactionResult,
	compact,
	estimateTokens,
	type SessionBeforeCompactEvent,
} from "@earendil-works/pi-coding-agent";
import type { HttpResponse } from "../failure/failure.ts";
import { shortfallOf } from "../failure/reply.ts";
import { type Burst, NO_BURST } from "../policy/burst.ts";
import type { Engine } from "./engine.ts";
import { Journal } from "./journal.ts";
import type { Incident } from "./judge.ts";

type StreamFunction = NonNullable<Parameters<typeof compact>[7]>;
type SummaryContext = Parameters<StreamFunction>[1];
type SummaryOptions = Parameters<StreamFunction>[2];

/**
 * Runs pi's own `compact`, with our policy inside each of its requests, so that a summary in two parts never repeats
 * the part that worked. The session's model is not changed.
 */
export async function summarize(
	engine: Engine,
	event: SessionBeforeCompactEvent,
	first: Incident,
): Promise<CompactionResult | undefined> {
	const { ctx, pi, output } = engine.session;
	if (!ctx.model) return undefined;
	const requests = new SummaryRequests(engine, event.signal, first);
	const stream: StreamFunction = async (_model, context, options) => {
		const events = createAssistantMessageEventStream();
		events.end(await requests.send(context, options));
		return events;
	};
	const { preparation, customInstructions, signal } = event;
	try {
		const result = await compact(
			preparation,
			ctx.model,
			undefined,
			undefined,
			customInstructions,
			signal,
			pi.getThinkingLevel(),
			stream,
		);
		requests.journal.close("recovered", requests.model);
		return result;
	} catch (error) {
		requests.journal.close(signal.aborted ? "cancelled" : "gave_up");
		if (!signal.aborted) output.notice(`The summary could not be made. ${(error as Error).message}`, "error");
		return undefined;
	}
}

class SummaryRequests {
	readonly #engine: Engine;
	readonly #signal: AbortSignal;
	readonly journal: Journal;
	model: string;
	#unanswered: Incident | undefined;

	constructor(engine: Engine, signal: AbortSignal, first: Incident) {
		this.#engine = engine;
		this.#signal = signal;
		this.journal = new Journal(engine);
		this.model = first.model;
		this.#unanswered = first;
	}

	/** Throws once the policy stops, or the user does. */
	async send(context: SummaryContext, options: SummaryOptions): Promise<AssistantMessage> {
		const { judge, roster, session } = this.#engine;
		const tokens = context.messages.reduce((sum, message) => sum + estimateTokens(message), 0);
		let burst = NO_BURST;
		let sentAtMs = Date.now();
		for (;;) {
			if (this.#unanswered) burst = await this.#prepareRetry(this.#unanswered, burst, tokens, sentAtMs);
			const model = roster.find(this.model);
			if (!model) throw new Error(`${this.model} is no longer known to pi.`);
			let response: HttpResponse | undefined;
			const onResponse = (received: HttpResponse): void => {
				response = received;
			};
			const maxTokens = Math.min(options?.maxTokens ?? model.maxTokens, model.maxTokens);
			sentAtMs = Date.now();
			const reply = await session.ctx.modelRegistry
				.streamSimple(model, context, { ...options, maxTokens, onResponse })
				.result();
			this.#signal.throwIfAborted();

			const shortfall = shortfallOf(reply);
			if (reply.stopReason === "error") this.#unanswered = await judge.diagnose(this.model, { ...reply, response });
			else if (shortfall?.class === "empty")
				this.#unanswered = { model: this.model, failure: shortfall, atMs: Date.now(), error: "The summary was empty." };
			else {
				this.#unanswered = undefined;
				return reply;
			}
		}
	}

	async #prepareRetry(incident: Incident, burst: Burst, tokens: number, sentAtMs: number): Promise<Burst> {
		const { judge, ledger, waiter, session } = this.#engine;
		const verdict = judge.decide(incident, burst, "spent", { tokens, hasImages: false });
		const { decision } = verdict;
		ledger.onFailure(incident, verdict, sentAtMs);
		const wait = this.journal.record(incident, decision);
		if (decision.action === "stop") throw new Error(this.journal.explainStop(incident, decision));
		if (decision.action === "switch") {
			this.model = decision.model;
			this.journal.announce(`Asking ${decision.model} for the summary, since ${incident.model} failed.`);
		}
		const beganMs = Date.now();
		const outcome = await waiter.wait({ ...wait, label: `Summary: ${wait.label}` }, this.#signal, false);
		this.journal.addWait(incident.model, Date.now() - beganMs);
		if (outcome === "cancelled") throw new Error("It was cancelled.");
		if (outcome !== "rerouted") return verdict.burst;
		this.model = session.modelName;
		return NO_BURST;
	}
}
