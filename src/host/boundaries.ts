import type { AssistantMessage } from "@earendil-works/pi-ai";
import type {
	AgentBeforeSettleEvent,
	BoundaryResult,
	SessionBoundaryDraft,
	TurnEndEvent,
} from "@earendil-works/pi-coding-agent";
import { NUDGE_MESSAGE } from "../entries.ts";
import type { Engine } from "./engine.ts";
import type { Incident } from "./judge.ts";
import { NUDGES } from "./messages.ts";
import type { Ruling } from "./recovery.ts";

/** A retry or a switch that has been decided. */
export interface Move extends Ruling {
	incident: Incident;
}

/** How the next request gets sent: in the same loop, from the end of a loop that an error ended, or in a new run. */
export type Continuation = { by: "turn" } | { by: "settle" } | { by: "new_run"; draft: string };

type Step =
	| { kind: "none" }
	/** Between `message_end` and `turn_end`. */
	| { kind: "decided"; move?: Move; continuation: Continuation }
	/** Between `turn_end` and the next turn. */
	| { kind: "continuing"; continuation: Continuation }
	/** pi may compact and ask again. If the run comes to its end first, that did not help. */
	| { kind: "with_pi"; incident: Incident; message: AssistantMessage; entryId?: string };

/** Carries out a decision at the points where pi lets an extension edit the context and ask for another request. */
export class Boundaries {
	readonly #engine: Engine;
	#step: Step = { kind: "none" };
	#unsubscribes: (() => void)[] = [];

	constructor(engine: Engine) {
		this.#engine = engine;
	}

	get hasStep(): boolean {
		return this.#step.kind !== "none";
	}

	expect(move: Move | undefined, continuation: Continuation): void {
		this.#setStep({ kind: "decided", move, continuation });
	}

	leaveToPi(incident: Incident, message: AssistantMessage): void {
		this.#setStep({ kind: "with_pi", incident, message });
	}

	clear(): void {
		this.#setStep({ kind: "none" });
	}

	/** Starts the run that follows an interruption, and says whether there was one. */
	restartIfInterrupted(): boolean {
		const step = this.#step;
		if (step.kind !== "continuing" || step.continuation.by !== "new_run") return false;
		this.#engine.resumer.startRun(step.continuation.draft);
		return true;
	}

	/** A boundary handler makes pi copy the whole branch each turn, so ours are there only while they have work. */
	updateSubscriptions(): void {
		const { session, resumer, compaction } = this.#engine;
		const { pi, lifecycle } = session;
		const isNeeded = this.hasStep || resumer.isPending || compaction.hasSummary;
		if (isNeeded && this.#unsubscribes.length === 0) {
			this.#unsubscribes = [
				pi.on(
					"turn_end",
					lifecycle.guard((event: TurnEndEvent) => this.#onTurnEnd(event)),
				),
				// A handler of its own, to see the queues as they are after the wait.
				pi.on(
					"turn_end",
					lifecycle.guard((event: TurnEndEvent) => this.#afterWait(event)),
				),
				pi.on(
					"agent_before_settle",
					lifecycle.guard((event: AgentBeforeSettleEvent) => this.#beforeSettle(event)),
				),
			];
		}
		if (!isNeeded) for (const unsubscribe of this.#unsubscribes.splice(0)) unsubscribe();
	}

	#setStep(step: Step): void {
		this.#step = step;
		this.updateSubscriptions();
	}

	async #onTurnEnd(event: TurnEndEvent): Promise<BoundaryResult> {
		const { resumer, compaction, session } = this.#engine;
		const step = this.#step;
		const entries = [...event.entries, ...compaction.takeDrafts()];
		if (step.kind === "with_pi") this.#step = { ...step, entryId: event.messageEntryId };
		if (step.kind !== "decided") {
			if (step.kind !== "with_pi") entries.push(...resumer.omissions(event));
			this.updateSubscriptions();
			return { entries };
		}

		const { move, continuation } = step;
		const previous = resumer.hide(event.context.contextMessages.slice(0, -1)).at(-1);
		const wasNudged = previous?.role === "custom" && previous.customType === NUDGE_MESSAGE;
		this.#step = { kind: "continuing", continuation };
		// The failed reply is gone by now, so even a fault of ours must not keep the request from being sent again.
		await this.#carryOut(move, continuation.by !== "new_run").catch((error) =>
			session.lifecycle.fault(error, session.ctx),
		);
		const goesOn = !session.ctx.signal?.aborted;
		if (move?.incident.failure.class !== "truncated") entries.push(edit(event.messageEntryId, null));
		if (move && goesOn) entries.push(...nudgeFor(move, wasNudged));
		if (!goesOn && continuation.by !== "new_run") entries.push(...resumer.omissions(event));
		return goesOn && continuation.by === "turn" ? { entries, continue: true } : { entries };
	}

	#afterWait(event: TurnEndEvent): void {
		const step = this.#step;
		if (step.kind === "continuing" && step.continuation.by === "turn") this.#engine.resumer.getAheadOfFollowUps(event);
	}

	async #beforeSettle(event: AgentBeforeSettleEvent): Promise<BoundaryResult> {
		const { recovery, compaction, journal, session } = this.#engine;
		const step = this.#step;
		const hadSummary = compaction.hasSummary;
		const entries = [...event.entries, ...compaction.takeDrafts()];
		if (step.kind === "continuing" && step.continuation.by === "settle") return { entries, continue: true };
		if (step.kind !== "with_pi" || !step.entryId) return { entries };

		const { incident, message, entryId } = step;
		const ruling = recovery.rule({ ...incident, atMs: Date.now() }, incident.atMs, hadSummary ? "ready" : "spent");
		// pi may have omitted the reply already; without it, `-p` would print nothing and exit with 0.
		const restored = edit(entryId, { content: message.content });
		if (ruling.decision.action === "stop") {
			session.output.notice(journal.explainStop(incident, ruling.decision).slice(incident.error.length + 1), "warning");
			recovery.endBurst("gave_up");
			return { entries: [...entries, restored] };
		}
		const move = { ...ruling, incident };
		const keepsReply = incident.failure.class === "truncated";
		if (keepsReply) recovery.stitcher.add(message);
		await this.#carryOut(move, false);
		return {
			entries: [...entries, keepsReply ? restored : edit(entryId, null), ...nudgeFor(move, false)],
			continue: true,
		};
	}

	/** Where there is no live abort signal, Esc could not end a wait, so the gate serves it before the request. */
	async #carryOut(move: Move | undefined, canWait: boolean): Promise<void> {
		if (!move) return;
		const { route, journal, recovery, gate } = this.#engine;
		const { decision, incident, wait } = move;
		if (decision.action === "switch") {
			if (await route.switchTo(decision.model, move.blamesRequest)) journal.announceSwitch(incident, decision);
			else recovery.ruleOut(decision.model, incident.failure);
		}
		if (!canWait) gate.clearance = { kind: "after", wait };
		else if ((await this.#engine.wait(wait)) === "skipped") gate.clearance = { kind: "cleared" };
	}
}

function edit(targetId: string, replacement: { content: AssistantMessage["content"] } | null): SessionBoundaryDraft {
	return { type: "context_edit", targetId, replacement };
}

/** A nudge that got only an empty reply is still the last message, and is not said twice. */
function nudgeFor({ decision, incident }: Move, wasNudged: boolean): SessionBoundaryDraft[] {
	const isTruncated = incident.failure.class === "truncated";
	if (!isTruncated && (decision.action !== "retry" || !decision.nudge || wasNudged)) return [];
	return [
		{
			type: "custom_message",
			customType: NUDGE_MESSAGE,
			content: isTruncated ? NUDGES.truncated : NUDGES.empty,
			display: false,
		},
	];
}
