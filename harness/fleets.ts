// Fleets of workers on one account, against the kinds of limit that providers have.
import type { Failure } from "../src/core/failure/failure.ts";
import { TUNING, type Tuning } from "../src/core/health/learned-pace.ts";
import { DEFAULT_LIMITS, type SimulatedModel, seededRandom, simulate } from "./simulation.ts";

const MEAN_WORK_MS = 1500;
const THROTTLED: Failure = { class: "rate_limit", rule: "simulated", reason: "simulated" };

export interface Limit {
	name: string;
	create: (random: () => number) => SimulatedModel;
	/** The earliest that request number `count` can be accepted. */
	floorMs: (count: number) => number;
}

export function slidingWindow(allowed: number, windowMs: number, countsRejected: boolean): Limit {
	return {
		name: `${allowed} in any ${windowMs / 1000} s${countsRejected ? ", rejections count" : ""}`,
		floorMs: (count) => (Math.ceil(count / allowed) - 1) * windowMs,
		create() {
			let arrivalsMs: number[] = [];
			return (nowMs) => {
				arrivalsMs = arrivalsMs.filter((atMs) => nowMs - atMs < windowMs);
				const isAccepted = arrivalsMs.length < allowed;
				if (isAccepted || countsRejected) arrivalsMs.push(nowMs);
				return isAccepted ? undefined : THROTTLED;
			};
		},
	};
}

function tokenBucket(size: number, refillMs: number): Limit {
	return {
		name: `bucket of ${size}, one every ${refillMs / 1000} s`,
		floorMs: (count) => Math.max(0, count - size) * refillMs,
		create() {
			let fullAtMs = 0;
			return (nowMs) => {
				if (fullAtMs - nowMs > (size - 1) * refillMs) return THROTTLED;
				fullAtMs = Math.max(fullAtMs, nowMs) + refillMs;
				return undefined;
			};
		},
	};
}

/** A shared pool that turns requests away whatever our pace, so that pacing only costs. */
function lottery(rejectedShare: number): Limit {
	return {
		name: `${rejectedShare * 100}% at random`,
		floorMs: () => 0,
		create: (random) => () => (random() < rejectedShare ? THROTTLED : undefined),
	};
}

/** Its refusal does not say that the limit is on concurrency. */
function atATime(allowed: number): Limit {
	return {
		name: `${allowed} at a time`,
		floorMs: (count) => (count * MEAN_WORK_MS) / allowed,
		create: () => (_nowMs, underWay) => (underWay < allowed ? undefined : THROTTLED),
	};
}

export const LIMITS: Limit[] = [
	slidingWindow(4, 2000, true),
	slidingWindow(10, 10_000, true),
	slidingWindow(40, 60_000, true),
	slidingWindow(40, 60_000, false),
	slidingWindow(10, 60_000, false),
	slidingWindow(500, 60_000, true),
	tokenBucket(5, 200),
	tokenBucket(10, 1200),
	tokenBucket(3, 5000),
	atATime(1),
	atATime(4),
	lottery(0.1),
	lottery(0.3),
];

/** Every throttle is put up with, so only the backoff is left. */
export const NO_PACING: Tuning = { ...TUNING, firstTolerance: 1e9, maxTolerance: 1e9, shutProbes: 1e9 };

export const FLEET_SIZES = [1, 2, 6, 16, 64];

export interface FleetResult {
	allFinished: boolean;
	/** Time taken over the earliest possible. */
	slowdown: number;
	/** Rejections for each good reply. */
	waste: number;
}

export async function runFleet(limit: Limit, workers: number, seed: number, tuning?: Tuning): Promise<FleetResult> {
	const random = seededRandom(seed);
	const repliesEach = Math.max(10, Math.round(120 / workers));
	const replies = workers * repliesEach;
	const floorMs = Math.max(limit.floorMs(replies), repliesEach * MEAN_WORK_MS);
	const { requests, finished, endMs } = await simulate({
		models: { "account/model": limit.create(random) },
		workers,
		repliesEach,
		workMs: () => MEAN_WORK_MS * (0.2 + 1.6 * random()),
		limits: DEFAULT_LIMITS,
		random,
		tuning,
		// Looking for news as often as pi does would take minutes for the slowest limits.
		pollMs: Math.max(200, floorMs / 100),
	});
	return { allFinished: finished === workers, slowdown: endMs / floorMs, waste: (requests.length - replies) / replies };
}
