// How a feature takes part in a session. The adapter knows these interfaces, and no feature by name. A feature also
// subscribes to pi's events for itself, with `services.on`.

import type { AssistantMessage, SimpleStreamOptions } from "@earendil-works/pi-ai";
import type { SessionBoundaryDraft, SessionShutdownEvent } from "@earendil-works/pi-coding-agent";
import type { Failure } from "../core/failure/failure.ts";
import type { Message } from "../core/message.ts";
import type { Candidate } from "../core/policy/candidates.ts";
import type { Limits } from "../core/policy/limits.ts";
import type { Halt } from "../core/policy/proposal.ts";
import type { Admission, Remedy } from "../core/ports.ts";
import type { RequestState } from "../core/request-state.ts";
import type { Target } from "../core/target.ts";
import type { ContextWindow } from "../core/window.ts";
import type { Journal } from "../report/journal.ts";
import type { Attempt, Ended, Interceptor, Objection, Plan } from "./attempt/attempt.ts";
import type { Call, PiModel } from "./attempt/wrapper.ts";

export interface ProbeOptions extends Pick<Plan, "prepare"> {
	/** For the live line. */
	label?: string;
}

/** Whoever makes a request: a turn, a summary or `/fallback check`. */
export interface Requester {
	readonly request: RequestState;
	readonly journal: Pick<Journal, "note" | "noteRepairs">;
	mayProbe(failure: Failure): boolean;
	/** Sends a short conversation in the way that `like` was sent. The model's reply goes nowhere else. */
	probe(like: Attempt, history: readonly Message[], options?: ProbeOptions): Promise<Ended | Halt>;
}

/** An attempt that is over, and who made it. */
export interface Exchange extends Ended {
	requester: Requester;
}

export type Inspection =
	| { kind: "accept"; isNoProgress?: boolean }
	/** The reply stays, and the model is asked once to go on. */
	| { kind: "continue"; nudge: string }
	/** With `ifNothingBetter`, the reply is the answer after all if asking again fails, and that line says so. */
	| { kind: "reject"; objection: Objection; ifNothingBetter?: string };

/** Looks at a reply before pi acts on it. Every check amends before any inspects. */
export interface ReplyCheck {
	/** Gives the reply as the provider meant it, if that differs. */
	amend?(exchange: Exchange): AssistantMessage | undefined;
	/** For a turn's reply. The first result counts. */
	inspect?(exchange: Exchange): Promise<Inspection | undefined>;
	inspectSummary?(summary: AssistantMessage): Objection | undefined;
}

/** pi's request for a summary, which a feature may change and send several times. */
export interface SummaryRequest {
	readonly call: Call;
	readonly requester: Requester;
	readonly target: Target;
	messages: Call["context"]["messages"];
	effort: SimpleStreamOptions["reasoning"];
	/** Recovers it as any other request is. */
	send(): Promise<AssistantMessage | Error>;
}

/** In a turn's `RequestState`: edits of the context that a remedy wants made at `turn_end`, where pi takes them. */
export class PendingEdits {
	readonly makers: ((signal: AbortSignal | undefined) => Promise<SessionBoundaryDraft[]>)[] = [];
}

export interface Feature {
	readonly remedy?: Remedy<Exchange>;
	readonly admission?: Admission;
	readonly check?: ReplyCheck;

	reviseLimits?(limits: Limits): Limits;
	/** Reads what `revise` goes by. */
	beforeChoice?(): Promise<void>;
	/** Gives the candidate with what the feature has against it. `isOurs` is false for the user's own choice. */
	revise?(candidate: Candidate, model: PiModel, isOurs: boolean): Candidate;
	/** The model's window, where it is known to be smaller than listed. */
	windowOf?(model: PiModel): ContextWindow | undefined;
	/** Its part of the footer, while a fallback is in use. */
	footerFor?(target: Target): string;

	intercept?(attempt: Attempt): Interceptor | undefined;
	/** `isListed` says that pi's own sums will hold the reply's usage. */
	onAttemptEnd?(ended: Ended, isListed: boolean): void | Promise<void>;
	writeSummary?(summary: SummaryRequest): Promise<AssistantMessage | Error>;

	/** For a prompt of the user's, and not for a resume. */
	onPrompt?(request: RequestState): void | Promise<void>;
	onSettled?(isAborted: boolean): void;
	/** `reason` is pi's, and is absent where a host has disposed of the session. */
	close?(reason: SessionShutdownEvent["reason"] | undefined): void;
}

/** The features of one session, in the order in which they are listed. */
export class Features {
	readonly all: Feature[] = [];
	readonly remedies: Remedy<Exchange>[] = [];
	readonly admissions: Admission[] = [];
	readonly checks: ReplyCheck[] = [];

	add(feature: Feature): void {
		this.all.push(feature);
		if (feature.remedy) this.remedies.push(feature.remedy);
		if (feature.admission) this.admissions.push(feature.admission);
		if (feature.check) this.checks.push(feature.check);
	}

	/** For a command, and for a feature that builds on one listed before it. */
	find<Found extends object>(Type: new (...given: never[]) => Found): Found {
		const found = this.all.find((feature) => feature instanceof Type);
		if (!found) throw new Error(`${Type.name} is not loaded.`);
		return found as Found;
	}
}
