import type { Failure, FailureClass } from "../failure/failure.ts";
import type { Target } from "../target.ts";

/** How one target has fared with one request. */
export interface TargetFailures {
	target: Target;
	failures: Partial<Record<FailureClass, number>>;
	firstAtMs: number;
	lastAtMs: number;
	/** The delays that its failures have called for, added up. */
	delayedMs: number;
	last: Failure;
	/** When it may be asked again; absent once it is out of retries. */
	readyAtMs?: number;
	/** It was left although something could still be tried on it. */
	hasProposal?: boolean;
}

/** A request's failures, by the target's key. The next request starts with none, and so with full budgets. */
export type FailureHistory = Readonly<Record<string, TargetFailures>>;
