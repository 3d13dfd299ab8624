// The real `Recovery`, policy, health and queue on a virtual clock. Only pi and the providers are simulated.

import { limitsFrom } from "../src/config/limits.ts";
import { DEFAULT_SETTINGS } from "../src/config/settings.ts";
import type { Failure } from "../src/core/failure/failure.ts";
import { LEASE_MS } from "../src/core/health/state.ts";
import { type HealthBackend, HealthStore } from "../src/core/health/store.ts";
import type { Candidate } from "../src/core/policy/candidates.ts";
import type { Limits } from "../src/core/policy/limits.ts";
import { Recovery, releaseAll } from "../src/core/recovery.ts";
import type { StepAfterFailure } from "../src/core/step.ts";
import { keyOf, nameOf, type Target, targetOf } from "../src/core/target.ts";
import { MemoryBackend } from "../src/store/memory.ts";
import { portsWith } from "./ports.ts";

/** Answers a request that arrives while `underWay` others are being served: nothing is a good reply. */
export type SimulatedModel = (nowMs: number, underWay: number, worker: number) => Failure | undefined;

export interface Scenario {
	/** By `provider/id` or `provider@account/id`, the primary first. */
	models: Record<string, SimulatedModel>;
	workers: number;
	repliesEach: number;
	/** How long a good reply takes. */
	workMs: (worker: number, turn: number) => number;
	limits: Limits;
	random: () => number;
	pollMs?: number;
}

export interface SimulatedRequest {
	worker: number;
	/** Good replies that the worker had before; requests that share it are one burst. */
	turn: number;
	/** The target's key. */
	model: string;
	atMs: number;
	failure?: Failure;
	step?: StepAfterFailure;
}

export interface Outcome {
	requests: SimulatedRequest[];
	finished: number;
	endMs: number;
}

export const DEFAULT_LIMITS: Limits = limitsFrom({
	settings: DEFAULT_SETTINGS,
	host: {},
	piRetries: false,
	isSet: () => false,
});
export const FAILURE_LATENCY_MS = 30;
const MAX_STEPS = 5_000_000;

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

/** Runs one worker at a time, and moves on to the next that is due whenever that one sleeps or ends. */
class Clock {
	nowMs = 0;
	readonly #sleepers: { atMs: number; wake: () => void }[] = [];
	#steps = 0;

	sleepUntil(atMs: number): Promise<void> {
		if (++this.#steps > MAX_STEPS) throw new Error("The workers do not come to an end.");
		const sleeping = this.enlist(atMs);
		this.wakeNext();
		return sleeping;
	}

	enlist(atMs: number): Promise<void> {
		const place = this.#sleepers.findLastIndex((other) => other.atMs <= atMs) + 1;
		return new Promise((wake) => this.#sleepers.splice(place, 0, { atMs, wake }));
	}

	wakeNext(): void {
		const next = this.#sleepers.shift();
		this.nowMs = Math.max(this.nowMs, next?.atMs ?? 0);
		next?.wake();
	}
}

/** The target with this key. */
export function targetAt(key: string): Target {
	const { provider: owner, model } = targetOf(key);
	const [provider, account] = owner.split("@");
	return targetOf(`${provider}/${model}`, account);
}

/** Throws if the workers do not come to an end. */
export async function simulate(scenario: Scenario, backend: HealthBackend = new MemoryBackend()): Promise<Outcome> {
	const { models, limits, random, pollMs = 200 } = scenario;
	const clock = new Clock();
	const store = new HealthStore(backend, () => clock.nowMs);
	const candidates = Object.keys(models).map((key): Candidate => ({ target: targetAt(key), contextWindow: 1 }));
	const [{ target: primary }] = candidates as [Candidate];
	const outcome: Outcome = { requests: [], finished: 0, endMs: 0 };
	const underWay = new Map<string, number>();

	async function work(worker: number): Promise<void> {
		let [target, mayReturn] = [primary, true];
		const answered = new Set<string>();
		const ports = portsWith(
			{ clock: { now: () => clock.nowMs, random, pollMs }, store, limits: () => limits },
			() => ({ active: target, primary: nameOf(primary), mayReturn, candidates }),
			{ hasAnswered: (provider) => answered.has(provider) },
		);
		const recovery = new Recovery(ports);
		for (let turn = 0; turn < scenario.repliesEach; ) {
			const ready = await recovery.advance("send", {
				async move({ model, account }, isRequestAtFault) {
					[target, mayReturn] = [targetOf(model, account), mayReturn && !isRequestAtFault];
					return true;
				},
				sleep: ({ checkAtMs }) => clock.sleepUntil(Math.max(checkAtMs, clock.nowMs + 1)).then(() => true),
			});
			if (ready?.action !== "send") return;
			const [model, sentAtMs] = [keyOf(target), clock.nowMs];
			const failure = models[model]?.(sentAtMs, underWay.get(model) ?? 0, worker);
			const request: SimulatedRequest = { worker, turn, model, atMs: sentAtMs, failure };
			outcome.requests.push(request);
			if (failure) {
				await clock.sleepUntil(sentAtMs + FAILURE_LATENCY_MS);
				releaseAll(ready.permits);
				const incident = { target, sentAtMs, endedAtMs: clock.nowMs, failure, error: "" };
				request.step = (await recovery.onFailure(incident, () => {})).step;
				if (request.step.action === "stop") return recovery.abandon();
				continue;
			}
			underWay.set(model, (underWay.get(model) ?? 0) + 1);
			const renew = ready.permits[0]?.renew;
			for (const endMs = sentAtMs + scenario.workMs(worker, turn); clock.nowMs < endMs; renew?.()) {
				await clock.sleepUntil(renew ? Math.min(endMs, clock.nowMs + LEASE_MS / 4) : endMs);
			}
			underWay.set(model, (underWay.get(model) ?? 0) - 1);
			releaseAll(ready.permits);
			await recovery.onAnswer({ target, sentAtMs, endedAtMs: clock.nowMs });
			answered.add(target.provider);
			turn++;
		}
		outcome.finished++;
	}

	const workers = Array.from({ length: scenario.workers }, async (_, worker) => {
		await clock.enlist(random() * 20);
		await work(worker).finally(() => clock.wakeNext());
	});
	clock.wakeNext();
	await Promise.all(workers);
	return { ...outcome, endMs: clock.nowMs };
}
