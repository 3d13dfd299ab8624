import type { StatedLimit } from "../../features/pace/queue.ts";
import type { FailureClass } from "../failure/failure.ts";
import { ownerOf, type Target } from "../target.ts";
import type { Backoff } from "./backoff.ts";

export type PaceSettings = Record<string, { requestsPerMinute?: number; maxInFlight?: number }>;

/** Every number that the policy goes by. */
export interface Limits {
	/** Retries on one target in one burst. */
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

/** The rows of the `pace` setting that cover the target. Each account has them to itself. */
export function statedLimits(pace: PaceSettings, target: Target): StatedLimit[] {
	return Object.entries(pace).flatMap(([key, { requestsPerMinute, maxInFlight = Number.POSITIVE_INFINITY }]) => {
		const rest = ["", "/*", `/${target.model}`].find(
			(end) => key.toLowerCase() === (target.provider + end).toLowerCase(),
		);
		if (rest === undefined) return [];
		const scope = (ownerOf(target) + rest.replace("/*", "")).toLowerCase();
		return { scope, gapMs: requestsPerMinute ? 60_000 / requestsPerMinute : 0, maxInFlight };
	});
}
