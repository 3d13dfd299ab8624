import { type Backoff, backoffMs } from "../policy/limits.ts";
import { type Health, type Lane, without } from "./state.ts";

export interface Tuning {
	/** The first gap, as a share of the backoff's base. */
	firstGap: number;
	/** What a throttle multiplies the gap by after good replies, and after none. */
	growth: number;
	repeatGrowth: number;
	/** The share of the gap that a good reply takes off, and how much more each one in a row takes. */
	easing: number;
	easingRamp: number;
}

/** `npm run tune` shows how these compare with their neighbours. */
export const TUNING: Tuning = { firstGap: 0.35, growth: 1.4, repeatGrowth: 1.15, easing: 0.01, easingRamp: 0.0005 };

/** One throttle of one worker may be a blip, so that pace is given up quickly. */
const UNCONFIRMED_EASING = 0.5;
const NEGLIGIBLE_GAP_MS = 50;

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

/** Stops everyone for a backoff, voids the slots handed out, and widens the gap. */
export function slowDown(health: Health, model: string, throttle: Throttle, tuning: Tuning = TUNING): Health {
	const { sentAtMs, nowMs, backoff } = throttle;
	const lane = health.lanes[model];
	// It was sent before the last slow-down, so it says nothing about the new pace.
	if (lane && sentAtMs < lane.sinceMs) return withLane(health, model, { ...lane, confirmed: true });

	const repeated = lane?.successes === 0;
	const strikes = repeated ? lane.strikes + 1 : 1;
	const grownMs = (lane?.gapMs ?? 0) * (repeated ? tuning.repeatGrowth : tuning.growth);
	const firstMs = backoff.baseMs * tuning.firstGap;
	const resumeAtMs = nowMs + (throttle.waitMs ?? backoffMs(backoff, strikes, 0));
	return withLane(health, model, {
		sinceMs: nowMs,
		gapMs: Math.min(lane?.confirmed ? grownMs : Math.max(grownMs, firstMs), backoff.capMs),
		resumeAtMs,
		nextAtMs: resumeAtMs,
		strikes,
		successes: 0,
		confirmed: lane !== undefined && (lane.confirmed || !repeated),
	});
}

/** Narrows the gap after a good reply, until there is none. */
export function speedUp(health: Health, model: string, success: Success, tuning: Tuning = TUNING): Health {
	const lane = health.lanes[model];
	if (!lane || success.sentAtMs < lane.sinceMs) return health;
	const easing = lane.confirmed ? tuning.easing + tuning.easingRamp * lane.successes : UNCONFIRMED_EASING;
	const gapMs = Math.min(success.affordableGapMs ?? lane.gapMs * (1 - easing), success.backoff.capMs);
	if (gapMs < NEGLIGIBLE_GAP_MS) return { ...health, lanes: without(health.lanes, model) };
	const nextAtMs = lane.nextAtMs + Math.max(0, gapMs - lane.gapMs);
	return withLane(health, model, { ...lane, gapMs, nextAtMs, successes: lane.successes + 1 });
}

/** Takes the next slot of a learned pace. */
export function bookLane(health: Health, model: string, nowMs: number): Booking {
	const lane = health.lanes[model];
	if (!lane) return { health, slotAtMs: nowMs };
	const slotAtMs = Math.max(nowMs, lane.nextAtMs);
	const othersAreWaiting = slotAtMs > Math.max(nowMs + lane.gapMs, lane.resumeAtMs);
	const booked = { ...lane, nextAtMs: slotAtMs + lane.gapMs, confirmed: lane.confirmed || othersAreWaiting };
	return { health: withLane(health, model, booked), slotAtMs };
}

/** Takes the next slot that suits every limit which the user has stated, given as gaps by key. */
export function bookQueues(health: Health, gapsMs: ReadonlyMap<string, number>, nowMs: number): Booking {
	const slotAtMs = Math.max(nowMs, ...Array.from(gapsMs.keys(), (key) => health.queues[key]?.nextAtMs ?? 0));
	const booked = Array.from(gapsMs, ([key, gapMs]) => [key, { sinceMs: nowMs, nextAtMs: slotAtMs + gapMs }] as const);
	return { health: { ...health, queues: { ...health.queues, ...Object.fromEntries(booked) } }, slotAtMs };
}
