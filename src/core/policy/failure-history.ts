import type { Failure, FailureClass } from "../failure/failure.ts";
import type { Target } from "../target.ts";

/** How one target has fared in a burst. */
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
	hasOption?: boolean;
}

/** The failures since the last good reply, by the target's key. A good reply thus resets every budget. */
export type FailureHistory = Readonly<Record<string, TargetFailures>>;

export const NO_BURST: FailureHistory = {};
