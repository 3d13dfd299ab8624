// The real core and repairs on a virtual clock, against a provider that is a function. No pi is needed.

import { classify } from "../src/core/failure/classify.ts";
import { gatherEvidence } from "../src/core/failure/evidence.ts";
import { HealthStore } from "../src/core/health/store.ts";
import type { Incident } from "../src/core/incident.ts";
import type { Message } from "../src/core/message.ts";
import { charsOf } from "../src/core/message.ts";
import type { Remedy } from "../src/core/ports.ts";
import { Recovery } from "../src/core/recovery.ts";
import type { Wait } from "../src/core/step.ts";
import { nameOf, type Target, targetOf } from "../src/core/target.ts";
import { ProvenRepairs } from "../src/features/repair/proven-repairs.ts";
import { RepairRemedy } from "../src/features/repair/remedy.ts";
import type { Change } from "../src/features/repair/repair.ts";
import type { Sent as Rejected } from "../src/features/repair/repair-search.ts";
import { editedEffort, editedHistory, editedPayload } from "../src/features/repair/repairs.ts";
import { MemoryBackend } from "../src/store/memory.ts";
import type { Sent } from "./hidden-causes.ts";
import { piReading } from "./pi-reading.ts";
import { portsWith } from "./ports.ts";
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
	explanation?: string;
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

/** What the repairs are told of an attempt. */
interface Attempt {
	history: readonly Message[];
	changes: readonly Change[];
	error?: string;
}

/** Stands in for the size feature: it offers to make room for an overflow that is proved. */
const MAKES_ROOM: Remedy<Attempt> = {
	propose: ({ failure, isUnproven }) =>
		failure.class === "context_overflow" && !isUnproven
			? [
					{
						kind: "change",
						loss: "content",
						name: "make-room",
						description: "",
						apply: async () => ({ kind: "resend" }),
					},
				]
			: [],
};

function rejectedIn({ history, changes, error }: Attempt): Rejected {
	const { text, words, status } = gatherEvidence({ errorMessage: error }, 0);
	const request = { provider: "a", api: "openai-completions", effort: "medium" as const, foreign: ["mask"] };
	const size = { counted: 0, uncounted: charsOf(history) / 4 };
	return { ...sentWith(history, changes), history, ...request, size, model: "1", isLargest: true, text, words, status };
}

/** One session, whose provider has answered before. */
export class Clinic {
	readonly proven: ProvenRepairs;
	readonly #machine: Machine;
	readonly #remedy: RepairRemedy<Attempt>;
	readonly #recovery: Recovery<Attempt>;
	#active: Target = targetOf("a/1");

	constructor(machine: Machine, chain: string[] = []) {
		const now = (): number => machine.nowMs;
		const store = new HealthStore(machine.backend, now);
		const candidates = ["a/1", ...chain].map((name) => ({ target: targetOf(name), contextWindow: 0 }));
		this.#machine = machine;
		this.proven = new ProvenRepairs({
			store,
			now,
			endpointOf: () => [machine.endpoint, ""],
			credentialOf: () => machine.credential,
			schemasOf: () => machine.schemas,
			save() {},
		});
		this.#remedy = new RepairRemedy(this.proven, {
			sentIn: rejectedIn,
			mayProbe: () => true,
			probe: (_attempt, history, changes) => this.#advance().then(() => this.#send(history, changes, true)),
			carriedBy: ({ history, changes }) => ({ changes, inputTokens: charsOf(history) / 4 }),
			announce() {},
		});
		const clock = { now, random: seededRandom(1), pollMs: 60_000 };
		const ports = portsWith({ clock, store, limits: () => DEFAULT_LIMITS }, () => ({
			active: this.#active,
			primary: "a/1",
			mayReturn: true,
			candidates,
		}));
		this.#recovery = new Recovery(ports, [this.#remedy, MAKES_ROOM]);
	}

	/** Takes one request to its end. */
	async ask(history: readonly Message[]): Promise<Result> {
		const machine = this.#machine;
		const recovery = this.#recovery;
		const from = machine.seen.length;
		for (;;) {
			await this.#advance();
			const target = this.#active;
			const changes = this.#remedy.changesFor(target, recovery.request);
			const failed = this.#send(history, changes, false);
			if (!failed) {
				await recovery.onAnswer({ target, sentAtMs: machine.nowMs, endedAtMs: machine.nowMs }, { history, changes });
				return { outcome: "answered", changes, requests: machine.seen.slice(from) };
			}
			const { step, proposal, incident } = await recovery.onFailure(failed, () => {}, {
				history,
				changes,
				error: failed.error,
			});
			if (step.action !== "stop" && proposal?.name !== "make-room") continue;
			await recovery.abandon();
			return {
				outcome: proposal ? "room" : "stopped",
				explanation: incident.explanation,
				changes,
				requests: machine.seen.slice(from),
			};
		}
	}

	#advance(): Promise<unknown> {
		return this.#recovery.advance("send", {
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
