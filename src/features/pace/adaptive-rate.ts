// The pace that a fleet learns from its throttles, by five rules:
// 1. Throttles are put up with while they are under half of the requests.
// 2. While the limit stays shut, everyone pauses together.
// 3. A throttle after accepted requests widens the gap between requests, and each request narrows it.
// 4. Full speed is tested again after a short first run, and whenever the gap has doubled.
// 5. A limit that stays shut for long is a window. It is used at full speed. When it shuts again, and a second
//    throttle confirms that, everyone pauses nearly as long as the last time.

import type { AdaptiveRate } from "../../core/health/state.ts";
import type { Backoff } from "../../core/policy/backoff.ts";

/** Each request adds this to the tolerance, and each throttle takes 1 off. */
const TOLERATED_SHARE = 0.5;
const FIRST_TOLERANCE = 1.5;
const TEST_TOLERANCE = 3;
const MAX_TOLERANCE = 6;
/** Requests that leave together are all counted until their throttles have had time to come. */
const HERD_MS = 200;
/** In shares of the backoff's base. */
const FIRST_GAP = 0.3;
const SHUT = 1.5;
const WINDOW = 3;
/** While no gap has been learned, a limit is a window as soon as the first retry is throttled too. */
const FIRST_WINDOW = 0.8;
const WIDENING = 1.3;
/** The share of the gap that a request takes off, for each one before it in the run. */
const EASING = 0.0003;
/** A window is first asked again after this share of the time that it was shut before. */
const WINDOW_SHARE = 0.8;
const SHORT_RUN = 3;
const SHORTEST_GAP_MS = 50;
/** A shut limit is asked again after this share of the time that it has been shut. */
const TRIAL_SHARE = 0.12;
/** After so many good replies in a row, a target that is not being paced is forgotten. */
const CALM_REPLIES = 30;

export interface Throttle {
	sentAtMs: number;
	nowMs: number;
	/** The wait itself is a cooldown, and no part of the pace. */
	statesWait: boolean;
	backoff: Backoff;
}

export interface Success {
	sentAtMs: number;
	backoff: Backoff;
	/** The gap at which the budget left in the response's headers lasts until its reset. */
	affordableGapMs?: number;
}

export function slowDown(pace: AdaptiveRate | undefined, throttle: Throttle): AdaptiveRate {
	const { sentAtMs, nowMs, backoff } = throttle;
	if (!pace) {
		const times = { sinceMs: nowMs, nextAtMs: nowMs, resumeAtMs: nowMs, shutAtMs: nowMs };
		return { ...times, gapMs: FIRST_GAP * backoff.baseMs, booked: 0, successes: 0, tolerance: FIRST_TOLERANCE };
	}
	// The requests that were accepted since the throttle before this one.
	const accepted = Math.max(pace.successes, pace.booked - 1);
	const shut = { ...pace, shutAtMs: accepted > 0 ? nowMs : (pace.shutAtMs ?? nowMs) };
	if (pace.tolerance > 0) return tolerated(shut, throttle);
	// It left before the pause began, so it says nothing new.
	if (sentAtMs < pace.resumeAtMs) return pace;
	// If nobody has asked since the pause, the limit may have been open all that time.
	if (accepted === 0 && sentAtMs - pace.resumeAtMs > backoff.capMs) return slowDown(undefined, throttle);
	if (accepted === 0) return stillShut(shut, throttle);
	if (!pace.windowMs || pace.windowMs < SHUT * backoff.baseMs) return widened(shut, throttle, accepted);
	// One throttle may be a stray, so the window's long pause waits for a second.
	return { ...paused(shut, throttle, backoff.baseMs), windowMs: pace.windowMs * WINDOW_SHARE };
}

type ShutRate = AdaptiveRate & { shutAtMs: number };

function paused(pace: AdaptiveRate, { nowMs, statesWait, backoff }: Throttle, pauseMs: number): AdaptiveRate {
	const resumeAtMs = nowMs + (statesWait ? 0 : Math.min(pauseMs, backoff.capMs));
	return { ...pace, sinceMs: nowMs, resumeAtMs, nextAtMs: resumeAtMs, booked: 0, successes: 0, tolerance: 0 };
}

/** Rule 1. */
function tolerated(pace: ShutRate, throttle: Throttle): AdaptiveRate {
	const { sentAtMs, nowMs, backoff } = throttle;
	// Requests that left before the count began show up only as throttles, so they alone start no pacing.
	const spared = Math.max(pace.tolerance - TOLERATED_SHARE, Math.min(pace.tolerance, TOLERATED_SHARE));
	const tolerance = sentAtMs >= pace.sinceMs ? pace.tolerance - 1 : spared;
	const isBearable = tolerance > 0 && nowMs - pace.shutAtMs < SHUT * backoff.baseMs;
	if (isBearable) return { ...pace, tolerance, successes: 0 };
	// Retries would have ended the tolerance by now, so any longer time is one in which nobody asked.
	return stillShut({ ...pace, shutAtMs: Math.max(pace.shutAtMs, nowMs - WINDOW * backoff.baseMs) }, throttle);
}

/** Rules 2 and 5. */
function stillShut(pace: ShutRate, throttle: Throttle): AdaptiveRate {
	const { baseMs } = throttle.backoff;
	const shutMs = throttle.nowMs - pace.shutAtMs;
	// The first gap is only a guess, and an outage gives no reason to keep it once requests pass again.
	const isGapGuessed = pace.gapMs === FIRST_GAP * baseMs;
	const isWindow = shutMs >= (isGapGuessed ? FIRST_WINDOW : WINDOW) * baseMs;
	const window = isWindow && { windowMs: shutMs, gapMs: SHORTEST_GAP_MS };
	const restOfWindowMs = (pace.windowMs ?? 0) - shutMs;
	return { ...paused(pace, throttle, Math.max(baseMs, TRIAL_SHARE * shutMs, restOfWindowMs)), ...window };
}

/** Rules 3 and 4. */
function widened(pace: ShutRate, throttle: Throttle, accepted: number): AdaptiveRate {
	const { baseMs, capMs } = throttle.backoff;
	const gapMs = Math.min(capMs, WIDENING * (pace.windowMs ? FIRST_GAP * baseMs : currentGapMs(pace)));
	const wider = { ...pace, gapMs, windowMs: undefined };
	const isFirstTestDue = accepted <= SHORT_RUN || gapMs > 2 * FIRST_GAP * baseMs;
	const isTestDue = pace.testedGapMs === undefined ? isFirstTestDue : gapMs > 2 * pace.testedGapMs;
	if (isTestDue && !throttle.statesWait)
		return { ...paused(wider, throttle, 0), testedGapMs: gapMs, tolerance: TEST_TOLERANCE };
	return paused(wider, throttle, Math.min(baseMs, WIDENING * gapMs));
}

/** Counts a good reply, and ends the pacing once it no longer matters. */
export function speedUp(pace: AdaptiveRate, { sentAtMs, affordableGapMs, backoff }: Success): AdaptiveRate | undefined {
	if (sentAtMs < pace.sinceMs) return pace;
	// A request that the user hurried through the pause has shown that it is over.
	const open = sentAtMs < pace.resumeAtMs ? { ...pace, resumeAtMs: sentAtMs, nextAtMs: sentAtMs } : pace;
	const counted = { ...open, successes: pace.successes + 1 };
	if (affordableGapMs !== undefined) {
		// The headers replace our guess.
		const gapMs = Math.min(affordableGapMs, backoff.capMs);
		const nextAtMs = Math.max(open.nextAtMs, sentAtMs + gapMs);
		return gapMs < SHORTEST_GAP_MS
			? undefined
			: { ...counted, gapMs, nextAtMs, booked: 0, tolerance: 0, windowMs: undefined };
	}
	if (pace.tolerance > 0) return counted.successes < CALM_REPLIES ? counted : undefined;
	const isOver = pace.windowMs ? sentAtMs - pace.resumeAtMs > 2 * backoff.capMs : currentGapMs(pace) < SHORTEST_GAP_MS;
	return isOver ? undefined : counted;
}

export function currentGapMs({ gapMs, booked, tolerance }: AdaptiveRate): number {
	return tolerance > 0 ? 0 : gapMs * Math.exp(-EASING * booked ** 2);
}

/** Counts a request that leaves now. */
export function afterDeparture(pace: AdaptiveRate, nowMs: number): AdaptiveRate {
	if (pace.tolerance === 0) return { ...pace, booked: pace.booked + 1, nextAtMs: nowMs + currentGapMs(pace) };
	const excess = Math.max(0, pace.tolerance - MAX_TOLERANCE);
	const faded = excess * (1 - Math.exp(Math.min(0, pace.nextAtMs - nowMs) / HERD_MS));
	return { ...pace, nextAtMs: nowMs, tolerance: pace.tolerance - faded + TOLERATED_SHARE };
}
