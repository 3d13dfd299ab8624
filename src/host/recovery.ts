import { type AssistantMessage, isContextOverflow, isRecoverableLength } from "@earendil-works/pi-ai";
import type { BurstEntry } from "../entries.ts";
import type { Failure } from "../failure/failure.ts";
import { shortfallOf } from "../failure/reply.ts";
import { type Burst, failuresOf, NO_BURST, withStanding } from "../policy/burst.ts";
import type { Situation } from "../policy/decide.ts";
import type { Decision } from "../policy/decision.ts";
import { duration } from "../ui/phrases.ts";
import { Boundaries, type Move } from "./boundaries.ts";
import type { Engine } from "./engine.ts";
import { handedOver, planHandOver } from "./hand-over.ts";
import type { Incident } from "./judge.ts";
import { asError, asFinal, asOverflow, cancelledCall, leavesToolRow, placeholder } from "./messages.ts";
import { HOST_CAN_RECOVER, type Request } from "./session.ts";
import { Stitcher } from "./stitcher.ts";
import type { Wait } from "./waiter.ts";

/** A context this full is why the model had no room to write, and compaction is the cure. */
const FULL_CONTEXT = 0.9;

export interface Ruling {
	decision: Decision;
	wait: Wait;
	/** A failure that the request caused keeps us on the fallback until the next prompt. */
	blamesRequest: boolean;
}

/** Judges each reply at `message_end`, and gives pi the message that leads to the decided step. */
export class Recovery {
	readonly #engine: Engine;
	readonly boundaries: Boundaries;
	readonly stitcher: Stitcher;
	burst: Burst = NO_BURST;
	#piRetriesMade = 0;

	constructor(engine: Engine) {
		this.#engine = engine;
		this.boundaries = new Boundaries(engine);
		this.stitcher = new Stitcher(engine.session);
	}

	get isUnderWay(): boolean {
		return this.boundaries.hasStep;
	}

	async onReply(message: AssistantMessage, request: Request, endedAtMs: number): Promise<AssistantMessage | undefined> {
		const { ctx, modelName } = this.#engine.session;
		if (request.kind === "interrupted") return this.#onInterrupted(message, request);
		if (message.stopReason === "aborted" || ctx.signal?.aborted) return undefined;
		const sent = request.kind === "sent" ? request : { kind: "sent" as const, model: modelName, sentAtMs: Date.now() };
		if (message.stopReason === "error") return this.#onError(message, sent, endedAtMs);

		this.#piRetriesMade = 0;
		const shortfall = HOST_CAN_RECOVER ? shortfallOf(message) : undefined;
		if (shortfall && this.#engine.judge.limits().maxRetries[shortfall.class] > 0) {
			return this.#onShortfall(message, sent, shortfall);
		}
		const whole = this.stitcher.finish(message);
		this.#engine.ledger.onSuccess(sent, message);
		this.endBurst("recovered", sent.model);
		return whole;
	}

	resetBudgets(): void {
		this.burst = NO_BURST;
	}

	endBurst(outcome: BurstEntry["outcome"], answeredBy?: string): void {
		this.resetBudgets();
		this.#piRetriesMade = 0;
		this.stitcher.drop();
		this.#engine.journal.close(outcome, answeredBy);
	}

	/** Decides, and lets the transcript and the other processes know. */
	rule(incident: Incident, sentAtMs: number, compaction: Situation["compaction"]): Ruling {
		const { judge, journal, ledger, session } = this.#engine;
		const isSuperseded = incident.model !== session.modelName && incident.failure.class !== "content_policy";
		const verdict = isSuperseded
			? judge.deferToUser(incident, this.burst)
			: judge.decide(incident, this.burst, compaction);
		this.burst = verdict.burst;
		ledger.onFailure(incident, verdict, sentAtMs);
		const { decision } = verdict;
		return { decision, wait: journal.record(incident, decision), blamesRequest: verdict.blame === "request" };
	}

	/** pi would not switch to the model, so it is out of this burst. */
	ruleOut(model: string, last: Failure): void {
		this.burst = withStanding(this.burst, model, { failures: {}, delayedMs: 0, last });
	}

	async #onError(
		message: AssistantMessage,
		sent: Extract<Request, { kind: "sent" }>,
		endedAtMs: number,
	): Promise<AssistantMessage> {
		const engine = this.#engine;
		const { judge, journal } = engine;
		const incident = await judge.diagnose(sent.model, { ...message, response: sent.response }, endedAtMs);
		if (judge.driver === "extension") return this.#recover(message, incident, sent.sentAtMs);

		const handOver = planHandOver(engine, incident, message.errorMessage ?? "", this.#piRetriesMade);
		const forPi = handedOver(engine, message, incident, handOver);
		this.#piRetriesMade = handOver.retry?.number ?? 0;
		if (handOver.retry) {
			journal.record(incident, { action: "hand_over", to: "retry", reason: "pi's own loop does the retrying" });
			return forPi;
		}
		if (HOST_CAN_RECOVER) return this.#recover(message, incident, sent.sentAtMs, forPi);
		this.endBurst("gave_up");
		return forPi;
	}

	#onShortfall(
		message: AssistantMessage,
		sent: Extract<Request, { kind: "sent" }>,
		failure: Failure,
	): AssistantMessage | undefined {
		const incident = {
			model: sent.model,
			failure,
			atMs: Date.now(),
			error: `The model's reply was ${failure.class}: ${failure.reason}.`,
		};
		if (!this.#piMends(message, failure)) return this.#recover(message, incident, sent.sentAtMs);
		this.boundaries.leaveToPi(incident, message);
		return undefined;
	}

	/** pi compacts and asks again when a reply stops short of the model's own output limit. */
	#piMends(message: AssistantMessage, failure: Failure): boolean {
		const { model } = this.#engine.session.ctx;
		if (!model || this.compactionOutlook() === "spent" || message.stopReason !== "length") return false;
		if (failuresOf(this.burst, this.#engine.session.modelName, failure.class) > 0) return false;
		if (isContextOverflow(message, model.contextWindow)) return true;
		const isFull = message.usage.totalTokens >= FULL_CONTEXT * model.contextWindow;
		return isRecoverableLength(message, model.maxTokens) && (failure.class === "truncated" || isFull);
	}

	#onInterrupted(message: AssistantMessage, request: Extract<Request, { kind: "interrupted" }>): AssistantMessage {
		const { session } = this.#engine;
		let move: Move | undefined;
		if (request.why === "stall") {
			const reason = `the model made no progress for ${duration(session.stallTimeoutMs())}`;
			const failure: Failure = { class: "stalled", rule: "no-progress", reason };
			const incident = { model: request.model, failure, atMs: Date.now(), error: `The request stalled: ${reason}.` };
			const ruling = this.rule(incident, request.sentAtMs, "spent");
			if (ruling.decision.action === "stop") return this.#giveUp(message, incident, ruling.decision);
			move = { ...ruling, incident };
		}
		this.boundaries.expect(move, { by: "new_run", draft: request.draft });
		// Past a placeholder, pi's loop would go on to the queued messages with the signal already aborted.
		if (session.ctx.hasPendingMessages()) return { ...message, content: [], stopReason: "aborted" };
		return leavesToolRow(message, session.ctx.mode) ? cancelledCall(message) : placeholder(message);
	}

	/** `forPi` is the error as pi's own loop should have it, if that loop is in charge of errors. */
	#recover(
		message: AssistantMessage,
		incident: Incident,
		sentAtMs: number,
		forPi?: AssistantMessage,
	): AssistantMessage {
		const ruling = this.rule(incident, sentAtMs, this.compactionOutlook());
		const { decision } = ruling;
		if (decision.action === "hand_over") {
			const overflow = forPi ?? asError(message, asOverflow(incident.error, message.provider));
			this.boundaries.leaveToPi(incident, overflow);
			return overflow;
		}
		if (decision.action === "stop") {
			const isTruncated = incident.failure.class === "truncated";
			if (!forPi && !isTruncated) return this.#giveUp(message, incident, decision);
			const last = forPi ?? this.stitcher.finish(message) ?? message;
			this.endBurst("gave_up");
			return last;
		}

		const hasRow = leavesToolRow(message, this.#engine.session.ctx.mode);
		const keepsReply = incident.failure.class === "truncated";
		this.boundaries.expect({ ...ruling, incident }, { by: hasRow ? "settle" : "turn" });
		if (keepsReply) this.stitcher.add(message);
		return hasRow ? cancelledCall(message) : placeholder(message, keepsReply ? message.content : []);
	}

	#giveUp(
		message: AssistantMessage,
		incident: Incident,
		decision: Extract<Decision, { action: "stop" }>,
	): AssistantMessage {
		const text = this.#engine.journal.explainStop(incident, decision);
		this.endBurst("gave_up");
		return asError(message, asFinal(text, message.provider));
	}

	compactionOutlook(): Situation["compaction"] {
		const { compaction, session } = this.#engine;
		if (compaction.hasSummary) return "ready";
		return session.hostSettings().compaction?.enabled === false ? "spent" : "possible";
	}
}
