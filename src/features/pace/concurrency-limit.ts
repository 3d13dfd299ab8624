// Tells a limit on concurrency from one on rate. A throttle that comes while others are under way is taken for the
// first kind, until one comes with fewer under way than the target has served at once.
import type { ConcurrencyLimit } from "../../core/health/state.ts";

/** A request that ended sooner after the first throttle may only have raced it. */
const CLEAR_OVERLAP_MS = 200;
/** After so many good replies, one more request at a time is tried. */
const REPLIES_PER_RAISE = 40;

/** So many throttles, and one for each request of the supposed limit, may all be strays. */
const STRAYS = 4;

export interface OverlappingThrottle {
	sentAtMs: number;
	nowMs: number;
	/** Other requests to the target that were under way. */
	others: number;
	/** The provider says that the limit is on concurrency. */
	isNamed: boolean;
}

export function concurrencyAfterThrottle(
	learned: ConcurrencyLimit | undefined,
	throttle: OverlappingThrottle,
): ConcurrencyLimit {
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
	if (!learned) return first;
	const seen = { ...learned, seenAtMs: nowMs, successes: 0 };
	// Requests are counted only from the first throttle on, so earlier ones may be under way unseen.
	if (sentAtMs < learned.sinceMs) return seen;
	if (isNamed) return { ...seen, limit: Math.max(1, others), refuted: false, unnamed: undefined };
	if (learned.unnamed) seen.unnamed = learned.unnamed + 1;
	if (learned.refuted || others < learned.served) return { ...seen, limit: 0, refuted: true };
	return learned.limit > 0 ? { ...seen, limit: Math.max(1, others) } : seen;
}

export function concurrencyAfterReply(
	learned: ConcurrencyLimit,
	reply: { sentAtMs: number; nowMs: number; others: number },
): ConcurrencyLimit {
	const { sentAtMs, nowMs, others } = reply;
	if (learned.refuted) return learned;
	if (sentAtMs < learned.sinceMs) {
		if (learned.limit === 0 && nowMs - learned.sinceMs < CLEAR_OVERLAP_MS) return learned;
		// It was one of those that filled the target when the first throttle came.
		return { ...learned, served: learned.served + 1, limit: Math.max(learned.limit, learned.served + 1) };
	}
	if (learned.limit === 0) return learned;
	const seen = { ...learned, seenAtMs: nowMs, served: Math.max(learned.served, Math.min(learned.limit, others + 1)) };
	const successes = learned.successes + 1;
	return successes < REPLIES_PER_RAISE ? { ...seen, successes } : { ...seen, successes: 0, limit: learned.limit + 1 };
}

/** 0 is no limit. */
export function limitOf(learned: ConcurrencyLimit | undefined): number {
	return learned && (learned.unnamed ?? Number.POSITIVE_INFINITY) >= learned.limit + STRAYS ? learned.limit : 0;
}
