import { type Backoff, backoffMs } from "../policy/limits.ts";
import { type Health, type Lane, without } from "./state.ts";

export interface Tuning {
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
	firstGap: 0.35,
	growth: 1.5,
	repeatGrowth: 1.25,
	pauseGaps: 1.5,
	easing: 0.012,
	easingRamp: 0.0003,
};

/** A lone worker's own backoff serves it better than pacing, unless the limit stays shut through several tries. */
const CONFIRMING_STRIKES = 4;
const UNCONFIRMED_EASING = 0.7;
const NEGLIGIBLE_GAP_MS = 50;

/** So many throttles in a row are a window that has filled, and what seemed sustained was only its first burst. */
const OUTAGE_STRIKES = 3;

/** Throttles that come whatever the pace are put up with, for as long as good replies outnumber them. */
const MAX_TOLERANCE = 10;
const TOLERANCE_PER_REPLY = 0.75;

export interface Throttle {
	sentAtMs: number;
	nowMs: number;
	waitMs?: number;
	backoff: Backoff;
}

export interface Success {
	sentAtMs: number;
	backoff: Backoff;
	/** The gap at which the budget left in the response's headers lasts until its reset. */
	affordableGapMs?: number;
}

export interface Booking {
	health: Health;
	slotAtMs: number;
}

function withLane(health: Health, model: string, lane: Lane): Health {
	return { ...health, lanes: { ...health.lanes, [model]: lane } };
}

/** The gap after `count` requests with no throttle. */
function easedGapMs(lane: Lane, count: number, { easing, easingRamp }: Tuning): number {
	return lane.gapMs * Math.exp(-count * (lane.confirmed ? easing + easingRamp * count : UNCONFIRMED_EASING));
}

/** Stops everyone for a moment, and voids the slots handed out. */
function pause(nowMs: number, pauseMs: number): Pick<Lane, "sinceMs" | "resumeAtMs" | "nextAtMs" | "booked"> {
	return { sinceMs: nowMs, resumeAtMs: nowMs + pauseMs, nextAtMs: nowMs + pauseMs, booked: 0 };
}

/** Counts a throttle. */
export function slowDown(health: Health, model: string, throttle: Throttle, tuning: Tuning = TUNING): Health {
	const { sentAtMs, nowMs, waitMs } = throttle;
	const lane = health.lanes[model];
	if (lane && lane.tolerance > 1) {
		return withLane(health, model, { ...lane, ...pause(nowMs, 0), tolerance: lane.tolerance - 1, successes: 0 });
	}
	// It was sent before the pause ended, so it says nothing about the new pace. Providers count it all the same.
	if (lane && sentAtMs < lane.resumeAtMs) {
		const restarted = nowMs > lane.sinceMs && pause(nowMs, waitMs ?? lane.resumeAtMs - lane.sinceMs);
		return withLane(health, model, { ...lane, ...restarted, confirmed: true });
	}
	return withLane(health, model, widened(lane, throttle, tuning));
}

/** The lane after a throttle at its current pace, or after the first of all. */
function widened(lane: Lane | undefined, { sentAtMs, nowMs, waitMs, backoff }: Throttle, tuning: Tuning): Lane {
	const repeated = lane?.successes === 0;
	const strikes = repeated ? lane.strikes + 1 : 1;
	const fullPauseMs = waitMs ?? backoffMs(backoff, strikes, 0);
	const fresh: Lane = {
		...pause(nowMs, fullPauseMs),
		gapMs: Math.min(backoff.baseMs * tuning.firstGap, backoff.capMs),
		provenGapMs: backoff.capMs,
		confirmed: lane?.confirmed === true || strikes >= CONFIRMING_STRIKES,
		strikes,
		successes: 0,
		tolerance: 0,
	};
	if (!lane || !(lane.confirmed || repeated)) return fresh;

	const currentMs = easedGapMs(lane, lane.successes, tuning);
	const gapMs = Math.min(currentMs * (repeated ? tuning.repeatGrowth : tuning.growth), backoff.capMs);
	if (repeated) return { ...fresh, gapMs, provenGapMs: (strikes < OUTAGE_STRIKES ? lane : fresh).provenGapMs };
	// A limit would not turn us away at a slower pace than it has already sustained between two throttles.
	if (currentMs > lane.provenGapMs) return { ...fresh, ...pause(nowMs, 0), gapMs, tolerance: MAX_TOLERANCE };
	const provenGapMs = Math.min(lane.provenGapMs, (sentAtMs - lane.sinceMs) / (lane.successes - 1));
	return { ...fresh, ...pause(nowMs, waitMs ?? Math.min(fullPauseMs, gapMs * tuning.pauseGaps)), gapMs, provenGapMs };
}

/** Counts a good reply, and ends the pacing once its gap no longer matters. */
export function speedUp(health: Health, model: string, success: Success, tuning: Tuning = TUNING): Health {
	const lane = health.lanes[model];
	if (!lane || (lane.tolerance === 0 && success.sentAtMs < lane.resumeAtMs)) return health;
	const successes = lane.successes + 1;
	const easedMs = easedGapMs(lane, successes, tuning);
	const gapMs = Math.min(success.affordableGapMs ?? easedMs, success.backoff.capMs);
	if (gapMs < NEGLIGIBLE_GAP_MS) return { ...health, lanes: without(health.lanes, model) };
	if (lane.tolerance > 0) {
		return withLane(health, model, {
			...lane,
			successes,
			tolerance: Math.min(MAX_TOLERANCE, lane.tolerance + TOLERANCE_PER_REPLY),
		});
	}
	if (success.affordableGapMs === undefined) return withLane(health, model, { ...lane, successes });
	// The headers replace our guess, so easing starts anew from them.
	const nextAtMs = lane.nextAtMs + Math.max(0, gapMs - easedMs);
	return withLane(health, model, { ...lane, gapMs, nextAtMs, booked: 0, successes: 1, confirmed: true });
}

/** Takes the next slot of a learned pace. Slots ease as they are booked, or a long queue would lag behind. */
export function bookLane(health: Health, model: string, nowMs: number, tuning: Tuning = TUNING): Booking {
	const lane = health.lanes[model];
	if (!lane || lane.tolerance > 0) return { health, slotAtMs: nowMs };
	const slotAtMs = Math.max(nowMs, lane.nextAtMs);
	const othersAreWaiting = slotAtMs > Math.max(nowMs + lane.gapMs, lane.resumeAtMs);
	const next = { ...lane, booked: lane.booked + 1, confirmed: lane.confirmed || othersAreWaiting };
	const nextAtMs = slotAtMs + easedGapMs(next, lane.booked, tuning);
	return { health: withLane(health, model, { ...next, nextAtMs }), slotAtMs };
}

/** Takes the next slot that suits every limit which the user has stated, given as gaps by key. */
export function bookQueues(health: Health, gapsMs: ReadonlyMap<string, number>, nowMs: number): Booking {
	const slotAtMs = Math.max(nowMs, ...Array.from(gapsMs.keys(), (key) => health.queues[key]?.nextAtMs ?? 0));
	const booked = Array.from(gapsMs, ([key, gapMs]) => [key, { sinceMs: nowMs, nextAtMs: slotAtMs + gapMs }] as const);
	return { health: { ...health, queues: { ...health.queues, ...Object.fromEntries(booked) } }, slotAtMs };
}
