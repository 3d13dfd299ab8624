// The real episode, policy and cures on a virtual clock, against a provider that is a function. No pi is needed.
import { Attempts } from "../src/core/attempts.ts";
import { Episode } from "../src/core/episode.ts";
import { classify } from "../src/core/failure/classify.ts";
import { gatherEvidence } from "../src/core/failure/evidence.ts";
import { HealthStore } from "../src/core/health/store.ts";
import type { Incident } from "../src/core/incident.ts";
import type { Message } from "../src/core/message.ts";
import { FailureRate } from "../src/core/policy/failure-rate.ts";
import type { Wait } from "../src/core/step.ts";
import { nameOf, type Target, targetOf } from "../src/core/target.ts";
import type { World } from "../src/core/world.ts";
import { charsOf } from "../src/features/repair/diagnosis/excerpts.ts";
import { ProvenRepairs } from "../src/features/repair/proven-repairs.ts";
import type { Change } from "../src/features/repair/repair.ts";
import { editedEffort, editedHistory, editedPayload } from "../src/features/repair/repairs.ts";
import { MemoryBackend } from "../src/store/memory.ts";
import type { Sent } from "./hidden-causes.ts";
import { piReading } from "./pi-reading.ts";
import { DEFAULT_LIMITS, seededRandom } from "./simulation.ts";

export interface Seen extends Sent {
	model: string;
	atMs: number;
	index: number;
	isProbe: boolean;
	error?: string;
}

/** Gives the error's text, if the request is rejected. */
export type Provider = (request: Seen) => string | false | undefined;

export interface Result {
	/** `room` is an overflow, which is the caller's to deal with. */
	outcome: "answered" | "stopped" | "room";
	verdict?: string;
	/** What the last request carried. */
	changes: Change[];
	requests: Seen[];
}

/** What the sessions of one agent folder share. */
export class Machine {
	nowMs = 1_000_000_000;
	endpoint = "first";
	credential = "first";
	schemas = "first";
	readonly seen: Seen[] = [];
	readonly backend = new MemoryBackend();
	readonly provider: Provider;

	constructor(provider: Provider) {
		this.provider = provider;
	}
}

export function sentWith(history: readonly Message[], changes: readonly Change[]): Sent {
	const effort = editedEffort(changes, "medium");
	const payload = {
		model: "1",
		store: false,
		service_tier: "auto",
		max_tokens: 64_000,
		reasoning_effort: effort,
		mask: true,
	};
	const size = (): { counted: number; uncounted: number } => ({ counted: 0, uncounted: charsOf(history) / 4 });
	return {
		history: editedHistory(changes, history),
		payload: editedPayload(changes, payload, { effort: "medium", size }, ["mask"]),
	};
}

export function billedTokens(requests: readonly Seen[]): number {
	return Math.round(requests.reduce((sum, one) => sum + (one.isProbe && !one.error ? charsOf(one.history) / 4 : 0), 0));
}

/** One session, whose provider has answered before. */
export class Clinic {
	readonly cures: ProvenRepairs;
	readonly #machine: Machine;
	readonly #world: World;
	readonly #attempts: Attempts;
	readonly #models: string[];
	#active: Target;

	constructor(machine: Machine, chain: string[] = []) {
		const now = (): number => machine.nowMs;
		const store = new HealthStore(machine.backend, now);
		this.#machine = machine;
		this.#models = ["a/1", ...chain];
		this.#active = targetOf("a/1");
		this.cures = new ProvenRepairs({
			store,
			now,
			endpointOf: () => [machine.endpoint, ""],
			credentialOf: () => machine.credential,
			schemasOf: () => machine.schemas,
			save() {},
		});
		const candidates = this.#models.map((name) => ({ target: targetOf(name), contextWindow: 0 }));
		this.#world = {
			...{ store, now, failureRate: new FailureRate(), pollMs: 60_000, random: seededRandom(1) },
			limits: () => DEFAULT_LIMITS,
			choices: () => ({ active: this.#active, primary: "a/1", mayReturn: true, candidates }),
			hasAnswered: () => true,
			credentialOf: async () => undefined,
			identityOf: async () => undefined,
			refresh: async () => {},
		};
		this.#attempts = new Attempts(this.#world);
	}

	/** Takes one request to its end. */
	async ask(history: readonly Message[]): Promise<Result> {
		const { seen } = this.#machine;
		const from = seen.length;
		const episode = new Episode(this.#attempts, this.cures, this.#world);
		for (;;) {
			await this.#advance();
			const target = this.#active;
			const changes = episode.changesFor(target);
			const incident = this.#send(history, changes, false);
			const result = (outcome: Result["outcome"], verdict?: string): Result => ({
				outcome,
				verdict,
				changes,
				requests: seen.slice(from),
			});
			if (!incident) {
				await this.#attempts.recordReply({ target, sentAtMs: this.#machine.nowMs, endedAtMs: this.#machine.nowMs });
				await episode.onAnswer(target, { changes, inputTokens: charsOf(history) / 4 });
				return result("answered");
			}
			const { text, words, status } = gatherEvidence({ errorMessage: incident.error }, 0);
			const request = {
				provider: target.provider,
				api: "openai-completions",
				effort: "medium" as const,
				foreign: ["mask"],
			};
			const size = { counted: 0, uncounted: charsOf(history) / 4 };
			const decision = await episode.onFailure(incident, {
				sent: { ...sentWith(history, changes), history, ...request, size, isLargest: true, text, words, status },
				probe: (probe, more) => this.#advance().then(() => this.#send(probe, more, true)),
				room: async () => ({ hasStep: true }),
				tell() {},
			});
			if (decision.step.action !== "stop" && decision.option?.kind !== "make_room") continue;
			await this.#attempts.close();
			return result(decision.option ? "room" : "stopped", decision.incident.verdict);
		}
	}

	#advance(): Promise<unknown> {
		return this.#attempts.advance("send", {
			move: async ({ model }) => {
				this.#active = targetOf(model);
				return true;
			},
			sleep: async ({ checkAtMs }: Wait) => {
				this.#machine.nowMs = Math.max(this.#machine.nowMs + 1, checkAtMs);
				return true;
			},
		});
	}

	#send(history: readonly Message[], changes: readonly Change[], isProbe: boolean): Incident | undefined {
		const machine = this.#machine;
		const { nowMs: atMs, seen } = machine;
		const request: Seen = {
			...sentWith(history, changes),
			model: nameOf(this.#active),
			atMs,
			index: seen.length,
			isProbe,
		};
		seen.push(request);
		const error = machine.provider(request);
		machine.nowMs += 100;
		if (!error) return undefined;
		request.error = error;
		const failure = classify({ errorMessage: error }, machine.nowMs, piReading);
		return { target: this.#active, failure, error, sentAtMs: atMs, endedAtMs: machine.nowMs };
	}
}
