import { type Backoff, backoffMs } from "../policy/backoff.ts";
import type { LearnedPace } from "./state.ts";

export interface Tuning {
	/** How many throttles, net of the requests sent, are put up with before anything is paced. */
	firstTolerance: number;
	/** How many are put up with at most, as when pacing has proved useless. */
	maxTolerance: number;
	/** A throttle after this few good replies at a learned pace casts doubt on the pace. */
	shortRun: number;
	/** So many failed probes show a limit that is shut, whatever was put up with before. */
	shutProbes: number;
	/** The first gap, as a share of the backoff's base. */
	firstGap: number;
	/** What a throttle multiplies the gap by after good replies, and after none. */
	growth: number;
	repeatGrowth: number;
	/** How many gaps everyone pauses for after a throttle that follows good replies. */
	pauseGaps: number;
	/** The share of the gap that each request takes off, and how much more each one in a row takes. */
	easing: number;
	easingRamp: number;
}

/** `npm run tune` shows how these compare with their neighbours. */
export const TUNING: Tuning = {
	firstTolerance: 1.5,
	maxTolerance: 6,
	shortRun: 3,
	shutProbes: 3,
	firstGap: 0.3,
	growth: 1.5,
	repeatGrowth: 1.15,
	pauseGaps: 1.5,
	easing: 0.015,
	easingRamp: 0.0003,
};

/** A lone worker's own backoff serves it better than pacing, unless the limit stays shut through several tries. */
const CONFIRMING_STRIKES = 4;
const UNCONFIRMED_EASING = 0.7;
const NEGLIGIBLE_GAP_MS = 50;
/** So many throttles in a row are a window that has filled, and what seemed sustained was only its first burst. */
const OUTAGE_STRIKES = 3;
/** Throttles are put up with for as long as they are fewer than this share of the requests. */
const TOLERATED_SHARE = 0.5;
/** After so many good replies in a row, a target that is not being paced is forgotten. */
const CALM_REPLIES = 30;

export interface Throttle {
	sentAtMs: number;
	nowMs: number;
	/** The wait itself is a cooldown, and no part of the pace. */
	statesWait: boolean;
	/** Tries in a row, each after a backoff, between which nobody got a reply. */
	failedProbes: number;
	backoff: Backoff;
}

export interface Success {
	sentAtMs: number;
	backoff: Backoff;
	/** The gap at which the budget left in the response's headers lasts until its reset. */
	affordableGapMs?: number;
}

/** The gap after `count` requests with no throttle. */
function easedGapMs(pace: LearnedPace, count: number, { easing, easingRamp }: Tuning): number {
	return pace.gapMs * Math.exp(-count * (pace.confirmed ? easing + easingRamp * count : UNCONFIRMED_EASING));
}

function pause(nowMs: number, pauseMs: number): Pick<LearnedPace, "sinceMs" | "resumeAtMs" | "nextAtMs" | "booked"> {
	return { sinceMs: nowMs, resumeAtMs: nowMs + pauseMs, nextAtMs: nowMs + pauseMs, booked: 0 };
}

export function slowDown(pace: LearnedPace | undefined, throttle: Throttle, tuning: Tuning): LearnedPace {
	const { sentAtMs, nowMs, statesWait } = throttle;
	if (!pace) {
		const first = widened(undefined, throttle, tuning);
		return statesWait ? first : { ...first, ...pause(nowMs, 0), tolerance: tuning.firstTolerance };
	}
	if (pace.tolerance > 0) {
		// Of the requests from before the count began we hear only the throttles, so those alone start no pacing.
		const tolerance =
			sentAtMs >= pace.sinceMs
				? pace.tolerance - 1
				: Math.max(pace.tolerance - (1 - TOLERATED_SHARE), Math.min(pace.tolerance, TOLERATED_SHARE));
		if (tolerance > 0 && !statesWait && throttle.failedProbes < tuning.shutProbes)
			return { ...pace, tolerance, successes: 0 };
		const { gapMs, confirmed, tested } = pace;
		return { ...widened(undefined, throttle, tuning), gapMs, confirmed, tested };
	}
	// It was sent before the pause began, so it says nothing about the new pace. Providers count it all the same.
	if (sentAtMs < pace.resumeAtMs) {
		return { ...pace, ...pause(Math.max(nowMs, pace.sinceMs), pace.resumeAtMs - pace.sinceMs), confirmed: true };
	}
	return widened(pace, throttle, tuning);
}

/** The pace after a throttle at its current gap, or after the first that counts. */
function widened(pace: LearnedPace | undefined, throttle: Throttle, tuning: Tuning): LearnedPace {
	const { sentAtMs, nowMs, statesWait, backoff } = throttle;
	const repeated = pace?.successes === 0;
	const strikes = repeated ? pace.strikes + 1 : 1;
	const fullPauseMs = statesWait ? 0 : backoffMs(backoff, strikes);
	const fresh: LearnedPace = {
		...pause(nowMs, fullPauseMs),
		gapMs: Math.min(backoff.baseMs * tuning.firstGap, backoff.capMs),
		provenGapMs: backoff.capMs,
		confirmed: pace?.confirmed === true || strikes >= CONFIRMING_STRIKES,
		strikes,
		successes: 0,
		tolerance: 0,
		tested: pace?.tested,
	};
	if (!pace || !(pace.confirmed || repeated)) return fresh;
	const currentMs = easedGapMs(pace, pace.successes, tuning);
	const gapMs = Math.min(currentMs * (repeated ? tuning.repeatGrowth : tuning.growth), backoff.capMs);
	if (repeated) return { ...fresh, gapMs, provenGapMs: (strikes < OUTAGE_STRIKES ? pace : fresh).provenGapMs };
	// Slowing down has not helped much so far. If full speed is no worse, it stays; if it is, pacing soon returns.
	if (!pace.tested && !statesWait && pace.successes <= tuning.shortRun) {
		return { ...fresh, ...pause(nowMs, 0), gapMs, tolerance: tuning.maxTolerance / 2, tested: true };
	}
	// A limit would not turn us away at a slower pace than it has already sustained between two throttles.
	if (currentMs > pace.provenGapMs) return { ...fresh, ...pause(nowMs, 0), tolerance: tuning.maxTolerance };
	const provenGapMs = Math.min(pace.provenGapMs, (sentAtMs - pace.sinceMs) / Math.max(pace.successes - 1, 0.001));
	return { ...fresh, ...pause(nowMs, Math.min(fullPauseMs, gapMs * tuning.pauseGaps)), gapMs, provenGapMs };
}

/** Counts a good reply, and ends the pacing once its gap no longer matters. */
export function speedUp(pace: LearnedPace, success: Success, tuning: Tuning): LearnedPace | undefined {
	const { sentAtMs, affordableGapMs, backoff } = success;
	if (sentAtMs < pace.sinceMs) return pace;
	const successes = pace.successes + 1;
	if (affordableGapMs === undefined && pace.tolerance > 0) {
		return successes < CALM_REPLIES ? { ...pace, successes } : undefined;
	}
	const gapMs = Math.min(affordableGapMs ?? easedGapMs(pace, successes, tuning), backoff.capMs);
	if (gapMs < NEGLIGIBLE_GAP_MS) return undefined;
	// A request that the user hurried through the pause has shown that it is over.
	const open = sentAtMs < pace.resumeAtMs ? { ...pace, resumeAtMs: sentAtMs, nextAtMs: sentAtMs + gapMs } : pace;
	if (affordableGapMs === undefined) return { ...open, successes };
	// The headers replace our guess, so easing starts anew from them.
	const nextAtMs = Math.max(open.nextAtMs, sentAtMs + gapMs);
	return { ...open, gapMs, nextAtMs, booked: 0, successes: 1, confirmed: true, tolerance: 0 };
}

export function currentGapMs(pace: LearnedPace, tuning: Tuning): number {
	return pace.tolerance > 0 ? 0 : easedGapMs(pace, pace.booked, tuning);
}

/** Counts a request that leaves now. Others waiting behind it show that a fleet shares the limit. */
export function afterDeparture(pace: LearnedPace, nowMs: number, othersWait: boolean, tuning: Tuning): LearnedPace {
	if (pace.tolerance > 0) {
		return { ...pace, nextAtMs: nowMs, tolerance: Math.min(tuning.maxTolerance, pace.tolerance + TOLERATED_SHARE) };
	}
	const confirmed = pace.confirmed || othersWait;
	return {
		...pace,
		confirmed,
		booked: pace.booked + 1,
		nextAtMs: nowMs + currentGapMs({ ...pace, confirmed }, tuning),
	};
}
