// Tells a limit on concurrency from one on rate. A throttle that comes while others are under way is taken for the
// first kind, until one comes with fewer under way than the target has served at once.
import type { Crowd } from "./state.ts";

/** A request that ended sooner after the first throttle may only have raced it. */
const CLEAR_OVERLAP_MS = 200;
/** After so many good replies, one more request at a time is tried. */
const REPLIES_PER_RAISE = 40;

/** So many throttles, and one for each request of the supposed limit, may all be strays. */
const STRAYS = 4;

export interface CrowdedThrottle {
	sentAtMs: number;
	nowMs: number;
	/** Other requests to the target that were under way. */
	others: number;
	/** The provider says that the limit is on concurrency. */
	isNamed: boolean;
}

export function crowdAfterThrottle(crowd: Crowd | undefined, throttle: CrowdedThrottle): Crowd {
	const { sentAtMs, nowMs, others, isNamed } = throttle;
	const first = {
		sinceMs: nowMs,
		seenAtMs: nowMs,
		limit: Number(isNamed),
		served: 0,
		successes: 0,
		refuted: false,
		unnamed: isNamed ? undefined : 1,
	};
	if (!crowd) return first;
	const seen = { ...crowd, seenAtMs: nowMs, successes: 0 };
	// Requests are counted only from the first throttle on, so earlier ones may be under way unseen.
	if (sentAtMs < crowd.sinceMs) return seen;
	if (isNamed) return { ...seen, limit: Math.max(1, others), refuted: false, unnamed: undefined };
	if (crowd.unnamed) seen.unnamed = crowd.unnamed + 1;
	if (crowd.refuted || others < crowd.served) return { ...seen, limit: 0, refuted: true };
	return crowd.limit > 0 ? { ...seen, limit: Math.max(1, others) } : seen;
}

export function crowdAfterReply(crowd: Crowd, reply: { sentAtMs: number; nowMs: number; others: number }): Crowd {
	const { sentAtMs, nowMs, others } = reply;
	if (crowd.refuted) return crowd;
	if (sentAtMs < crowd.sinceMs) {
		if (crowd.limit === 0 && nowMs - crowd.sinceMs < CLEAR_OVERLAP_MS) return crowd;
		// It was one of those that filled the target when the first throttle came.
		return { ...crowd, served: crowd.served + 1, limit: Math.max(crowd.limit, crowd.served + 1) };
	}
	if (crowd.limit === 0) return crowd;
	const seen = { ...crowd, seenAtMs: nowMs, served: Math.max(crowd.served, Math.min(crowd.limit, others + 1)) };
	const successes = crowd.successes + 1;
	return successes < REPLIES_PER_RAISE ? { ...seen, successes } : { ...seen, successes: 0, limit: crowd.limit + 1 };
}

/** 0 is no limit. */
export function limitOf(crowd: Crowd | undefined): number {
	return crowd && (crowd.unnamed ?? Number.POSITIVE_INFINITY) >= crowd.limit + STRAYS ? crowd.limit : 0;
}
