// The real policy, cooldowns and pacing on a virtual clock. A worker takes the same steps as host/ does, without pi.
import type { Failure } from "../src/failure/failure.ts";
import { claimProbe, closureOf, mustWaitOut } from "../src/health/cooldown.ts";
import { learnFromFailure, learnFromSuccess } from "../src/health/learn.ts";
import { bookLane, type Tuning } from "../src/health/pace.ts";
import { HEALTHY, type Health } from "../src/health/state.ts";
import { type Burst, NO_BURST } from "../src/policy/burst.ts";
import type { Field } from "../src/policy/candidates.ts";
import { decide } from "../src/policy/decide.ts";
import type { Limits } from "../src/policy/limits.ts";
import { steer } from "../src/policy/steer.ts";

/** Answers a request that arrives at `nowMs`: nothing is a good reply. */
export type SimulatedModel = (nowMs: number) => Failure | undefined;

export interface Scenario {
	/** The primary first. */
	models: Record<string, SimulatedModel>;
	workers: number;
	repliesEach: number;
	/** How long a good reply and its tool take. */
	workMs: () => number;
	limits: Limits;
	random: () => number;
	tuning?: Tuning;
}

export interface SimulatedRequest {
	worker: number;
	/** Good replies that the worker had before; requests that share it are one burst. */
	turn: number;
	model: string;
	atMs: number;
	failure?: Failure;
}

export interface Outcome {
	requests: SimulatedRequest[];
	finished: number;
	endMs: number;
}

export const FAILURE_LATENCY_MS = 30;
const MAX_STEPS = 2_000_000;

/** mulberry32 */
export function seededRandom(seed: number): () => number {
	let state = seed;
	return () => {
		state = (state + 0x6d2b79f5) | 0;
		let mixed = Math.imul(state ^ (state >>> 15), state | 1);
		mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
		return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
	};
}

/** Throws if the workers do not come to an end. */
export function simulate(scenario: Scenario): Outcome {
	const { models, limits, random, tuning } = scenario;
	const [primary = ""] = Object.keys(models);
	const backoff = limits.rateLimitBackoff;
	const outcome: Outcome = { requests: [], finished: 0, endMs: 0 };
	let health: Health = HEALTHY;
	let nowMs = 0;

	function field(active: string, burst: Burst): Field {
		const candidates = Object.keys(models).map((model) => ({
			model,
			contextWindow: 1,
			closure: closureOf(health, model, nowMs),
		}));
		return { nowMs, active, primary, candidates, burst };
	}

	/** Yields the times to sleep until, and returns the model to ask. */
	function* passGate(from: string, burst: Burst, mayReturn: boolean): Generator<number, string> {
		for (let model = from; ; ) {
			model = steer({ ...field(model, burst), limits, mayReturn })?.model ?? model;
			const closure = closureOf(health, model, nowMs);
			if (closure && mustWaitOut(closure)) {
				yield closure.untilMs;
				continue;
			}
			const booking = bookLane(claimProbe(health, model, nowMs), model, nowMs, tuning);
			health = booking.health;
			if (booking.slotAtMs <= nowMs) return model;
			yield booking.slotAtMs;
			const closedSince = closureOf(health, model, nowMs);
			const slowedSince = (health.lanes[model]?.sinceMs ?? 0) > (booking.health.lanes[model]?.sinceMs ?? 0);
			if (!slowedSince && !(closedSince && mustWaitOut(closedSince))) return model;
		}
	}

	function* work(worker: number): Generator<number> {
		let model = primary;
		let burst = NO_BURST;
		let mayReturn = true;
		for (let turn = 0; turn < scenario.repliesEach; ) {
			model = yield* passGate(model, burst, mayReturn);
			const sentAtMs = nowMs;
			const failure = models[model]?.(nowMs);
			outcome.requests.push({ worker, turn, model, atMs: nowMs, failure });
			yield nowMs + (failure ? FAILURE_LATENCY_MS : scenario.workMs());
			if (!failure) {
				health = learnFromSuccess(health, model, { sentAtMs, backoff }, tuning);
				burst = NO_BURST;
				turn++;
				continue;
			}
			const verdict = decide(failure, { ...field(model, burst), limits, random: random(), compaction: "spent" });
			const { decision } = verdict;
			health = learnFromFailure(health, { model, failure, verdict, sentAtMs, nowMs, backoff }, tuning);
			burst = verdict.burst;
			if (!("atMs" in decision)) return;
			if (decision.action === "switch") {
				model = decision.model;
				mayReturn &&= verdict.blame !== "request";
			}
			yield decision.atMs;
		}
		outcome.finished++;
	}

	const sleepers = Array.from({ length: scenario.workers }, (_, worker) => ({
		steps: work(worker),
		wakesAtMs: random() * 20,
	}));
	for (let step = 0; sleepers.length > 0; step++) {
		if (step > MAX_STEPS) throw new Error("The workers do not come to an end.");
		const next = sleepers.reduce((first, other) => (other.wakesAtMs < first.wakesAtMs ? other : first));
		nowMs = Math.max(nowMs, next.wakesAtMs);
		const { done, value } = next.steps.next();
		if (done) sleepers.splice(sleepers.indexOf(next), 1);
		else next.wakesAtMs = value;
	}
	return { ...outcome, endMs: nowMs };
}
