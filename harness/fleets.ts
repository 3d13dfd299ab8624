// Fleets of workers on one account, against the kinds of limit that providers have.

import type { Failure } from "../src/core/failure/failure.ts";
import { backoffMs } from "../src/core/policy/backoff.ts";
import {
	DEFAULT_LIMITS,
	FAILURE_LATENCY_MS,
	type Scenario,
	type SimulatedModel,
	seededRandom,
	simulate,
} from "./simulation.ts";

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

export const FLEET_SIZES = [1, 2, 6, 16, 64];

export interface FleetResult {
	allFinished: boolean;
	/** Time taken over the earliest possible. */
	slowdown: number;
	/** Rejections for each good reply. */
	waste: number;
}

function jobFor(
	limit: Limit,
	workers: number,
	seed: number,
): Pick<Scenario, "workers" | "repliesEach" | "workMs" | "random"> & { floorMs: number } {
	const random = seededRandom(seed);
	const repliesEach = Math.max(10, Math.round(120 / workers));
	const floorMs = Math.max(limit.floorMs(workers * repliesEach), repliesEach * MEAN_WORK_MS);
	// The same work for each reply, whoever does the backing off.
	const lengthsMs = Array.from({ length: workers * repliesEach }, () => MEAN_WORK_MS * (0.2 + 1.6 * random()));
	const workMs = (worker: number, turn: number): number => Number(lengthsMs[worker * repliesEach + turn]);
	return { workers, repliesEach, workMs, random, floorMs };
}

export async function runFleet(limit: Limit, workers: number, seed: number): Promise<FleetResult> {
	const { floorMs, ...job } = jobFor(limit, workers, seed);
	const replies = workers * job.repliesEach;
	const { requests, finished, endMs } = await simulate({
		...job,
		models: { "account/model": limit.create(job.random) },
		limits: DEFAULT_LIMITS,
		// Looking for news as often as pi does would take minutes for the slowest limits.
		pollMs: Math.max(200, floorMs / 100),
	});
	return { allFinished: finished === workers, slowdown: endMs / floorMs, waste: (requests.length - replies) / replies };
}

/** pi doubles its delay from 2 s up to a minute. */
const piDelayMs = (retry: number): number => Math.min(60_000, 1000 * 2 ** retry);

/** The same job with no pacing and nothing shared: each worker backs off by itself, up to 100 times. */
export function runUnpaced(
	limit: Limit,
	workers: number,
	seed: number,
	delayMs: (retry: number, random: number) => number = piDelayMs,
): FleetResult {
	const { floorMs, repliesEach, workMs, random } = jobFor(limit, workers, seed);
	const model = limit.create(random);
	const fleet = Array.from({ length: workers }, () => ({ atMs: random() * 20, busyToMs: 0, replies: 0, retry: 0 }));
	let rejections = 0;
	for (;;) {
		const working = fleet.filter(({ replies, retry }) => replies < repliesEach && retry <= 100);
		const [next] = working.sort((a, b) => a.atMs - b.atMs);
		if (!next) break;
		if (model(next.atMs, fleet.filter(({ busyToMs }) => busyToMs > next.atMs).length)) {
			rejections++;
			next.atMs += FAILURE_LATENCY_MS + delayMs(++next.retry, random());
		} else {
			next.atMs += workMs(fleet.indexOf(next), next.replies);
			Object.assign(next, { busyToMs: next.atMs, replies: next.replies + 1, retry: 0 });
		}
	}
	return {
		allFinished: fleet.every(({ replies }) => replies === repliesEach),
		slowdown: Math.max(...fleet.map(({ atMs }) => atMs)) / floorMs,
		waste: rejections / (workers * repliesEach),
	};
}

/** Six workers on the 30% pool: the slowest run, over the median with our backoff and no pacing. */
export async function poolTail(seeds: number): Promise<number> {
	const [paced, plain] = [[] as number[], [] as number[]];
	const delayMs = (retry: number, random: number): number => backoffMs(DEFAULT_LIMITS.rateLimitBackoff, retry, random);
	for (let seed = 1; seed <= seeds; seed++) {
		paced.push((await runFleet(lottery(0.3), 6, seed)).slowdown);
		plain.push(runUnpaced(lottery(0.3), 6, seed, delayMs).slowdown);
	}
	return Math.max(...paced) / Number(plain.sort((a, b) => a - b)[seeds >> 1]);
}
