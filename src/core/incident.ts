import type { Failure } from "./failure/failure.ts";
import type { Target } from "./target.ts";

/** An attempt that is over. */
export interface Outcome {
	target: Target;
	sentAtMs: number;
	/** Waits count from here, and not from when we got round to it. */
	endedAtMs: number;
}

/** An attempt that got a good reply. */
export interface Answer extends Outcome {
	headers?: Record<string, string>;
	usage?: { output: number; totalTokens: number; cacheRead?: number };
	/** The reply goes on with a loop that is being dealt with, so the next request keeps this one's failures. */
	isNoProgress?: boolean;
}

/** An attempt that has failed. */
export interface Incident extends Outcome {
	failure: Failure;
	/** As it may be stored and shown. */
	error: string;
	/** The fingerprint of the credential, if the failure is about that one alone. */
	credential?: string;
	/** pi could compact the conversation and ask again. */
	mayCompact?: boolean;

	// Remedies add the rest, as they explain it.

	/** What the failure looked like, where an experiment has shown it to be an overflow. */
	disguise?: Failure;
	/** It reads like an overflow, but nothing shows yet that the conversation has to shrink. */
	isUnproven?: boolean;
	/** The model's window, where the overflow shows it to be smaller than listed. */
	windowTokens?: number;
	/** No experiment would show more. */
	isCauseKnown?: boolean;
	/** Why nothing can be done about it, for the final error. */
	explanation?: string;
}
