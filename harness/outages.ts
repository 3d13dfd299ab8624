// A target that fails for a time which nobody states, and how soon each way of backing off finds that it is back.
import type { Failure } from "../src/core/failure/failure.ts";
import { DEFAULT_LIMITS, FAILURE_LATENCY_MS, seededRandom, simulate } from "./simulation.ts";

const SHORTEST_MS = 1000;
const LONGEST_MS = 8 * 60_000;

export interface Recovery {
	/** The time until the request that was answered, over the earliest possible. */
	slowdown: number;
	/** The one that was answered included. */
	requests: number;
}

/** Spread evenly on a logarithmic scale, since short outages are the common ones. */
export function outageLengthsMs(count: number): number[] {
	return Array.from(
		{ length: count },
		(_, index) => SHORTEST_MS * (LONGEST_MS / SHORTEST_MS) ** ((index + 0.5) / count),
	);
}

export async function ourRecovery(failureClass: Failure["class"], lengthMs: number, workers = 1): Promise<Recovery> {
	let firstAtMs: number | undefined;
	const failure = { class: failureClass, rule: "simulated", reason: "simulated" };
	const { requests } = await simulate({
		models: {
			"account/model"(nowMs) {
				firstAtMs ??= nowMs;
				return nowMs - firstAtMs < lengthMs ? failure : undefined;
			},
		},
		workers,
		repliesEach: 1,
		workMs: () => 0,
		limits: DEFAULT_LIMITS,
		random: seededRandom(Math.round(lengthMs)),
		pollMs: Math.max(200, lengthMs / 100),
	});
	const answered = requests.findIndex((request) => !request.failure);
	return { slowdown: (Number(requests[answered]?.atMs) - Number(firstAtMs)) / lengthMs, requests: answered + 1 };
}

/** pi doubles from 2 s up to a minute. Nothing means that it gave up. */
export function piRecovery(lengthMs: number, maxRetries: number): Recovery | undefined {
	let atMs = 0;
	for (let retry = 1; retry <= maxRetries; retry++) {
		atMs += FAILURE_LATENCY_MS + Math.min(60_000, 1000 * 2 ** retry);
		if (atMs >= lengthMs) return { slowdown: atMs / lengthMs, requests: retry + 1 };
	}
	return undefined;
}
