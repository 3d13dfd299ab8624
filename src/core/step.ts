import type { FailureClass } from "./failure/failure.ts";

/** Why a model of the chain was passed over. */
export interface Skip {
	model: string;
	reason: string;
}

/** Send the request to the same model again. `nudge` adds a hidden message that asks it to go on. */
export interface Retry {
	action: "retry";
	atMs: number;
	retry: number;
	maxRetries: number;
	nudge: boolean;
	reason: string;
	/** Present where time, and not `maxRetries`, ends the retries. */
	deadlineMs?: number;
	/** The name of the repair or renewal that comes first. `reason` says what it changes. */
	repair?: string;
}

/** Send it to another model, or to another account for the same one. `drawback` says what that model lacks. */
export interface Switch {
	action: "switch";
	atMs: number;
	model: string;
	account?: string;
	skipped: Skip[];
	drawback?: string;
	reason: string;
	/** What the target that is left is cooling down from, where no failure of this request led here. */
	cause?: FailureClass;
	/** It goes back up the chain, to a model whose cooldown has ended. */
	isReturn?: boolean;
}

/** Leave it to pi's own retry, or to its compaction. */
export interface HandOver {
	action: "hand_over";
	to: "retry" | "compaction";
	reason: string;
}

export interface Stop {
	action: "stop";
	skipped: Skip[];
	reason: string;
	/** The first of the other models to reopen, where its provider has said when. */
	reopening?: { model: string; atMs: number };
}

/** Hold the request. `untilMs` is the best estimate of when it may go; ask again at `checkAtMs`. */
export interface Wait {
	action: "wait";
	untilMs: number;
	checkAtMs: number;
	/** The delay of the step before, the pace, other requests under way, or why the target is cooling down. */
	cause: "delay" | "pace" | "concurrency" | FailureClass;
}

/** The steps that answer a failure. Models are named `provider/id`, and times are Unix times in milliseconds. */
export type StepAfterFailure = Retry | Switch | HandOver | Stop;
