import type { FailureClass } from "../failure/failure.ts";
import type { Backoff } from "./backoff.ts";

export type PaceSettings = Record<string, { requestsPerMinute?: number; maxInFlight?: number }>;

/** Every number that the policy goes by. */
export interface Limits {
	/** Retries on one target for one request. */
	maxRetries: Record<FailureClass, number>;
	rateLimitBackoff: Backoff;
	transientBackoff: Backoff;
	/** Between a model's repeats of a call that succeeds. */
	repeatBackoff: Backoff;
	/** The retries that pi alone would make. */
	piRetries: number;
	piBackoff: Backoff;
	/** How long a throttle, and a quota, are waited out before another model is tried. */
	patienceMs: number;
	quotaPatienceMs: number;
	maxFallbacks: number;
	leavesOnRefusal: boolean;
	quotaMaxWaitMs: number;
	/** A reset this near is waited for once, whatever `quotaMaxWaitMs`. */
	quotaGraceMs: number;
	/** Above 0, this replaces the counts and `quotaMaxWaitMs`. */
	keepTryingMs: number;
	/** How long a provider that has answered is tried while it cannot be reached, and a server while it loads. */
	offlineMs: number;
	loadingMs: number;
	pace: PaceSettings;
}
