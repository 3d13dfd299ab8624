import { type Applicant, admit, isLimited, LEASE_MS, othersUnderWay } from "../../features/pace/queue.ts";
import type { Wait } from "../step.ts";
import { withRemembered } from "./cooldown.ts";
import { HEALTHY, type Health, isBlank, withRow } from "./state.ts";

/** While nothing is wrong, the looks at a reply and before the next request are one read. */
const BLANK_HOLDS_MS = 20;

/** Pure, since a backend may apply it more than once. It returns its argument if there is nothing to change. */
export type HealthChange = (health: Health) => Health;

/** Where health is kept. Neither method ever rejects. */
export interface HealthBackend {
	/** Includes the changes that have been asked for and are not shared yet. */
	read(): Promise<Health>;
	/** Applies the change atomically, and resolves once it is shared. */
	update(change: HealthChange): Promise<void>;
}

/** A request's place in a queue, and then its right to be under way. */
export interface Permit {
	/** Absent once the request may go. */
	wait?: Wait;
	/** How many other requests to the target were under way when it went. */
	others: number;
	/** Whether it must be renewed while the request is under way. */
	isLeased: boolean;
	renew(): void;
	giveBack(): void;
}

/** Health, with the atomic steps that requests take on it. */
export class HealthStore {
	readonly #backend: HealthBackend;
	readonly #now: () => number;
	#latest: Health = HEALTHY;
	#readAtMs = Number.NEGATIVE_INFINITY;

	constructor(backend: HealthBackend, now: () => number) {
		this.#backend = backend;
		this.#now = now;
	}

	/** As it was at the last look, with our changes since. */
	get latest(): Health {
		return this.#latest;
	}

	/** With the cooldowns that this process has seen, whatever has become of the store since. */
	async snapshot(): Promise<Health> {
		if (isBlank(this.#latest) && Math.abs(this.#now() - this.#readAtMs) < BLANK_HOLDS_MS) return this.#latest;
		this.#readAtMs = this.#now();
		return this.#remember(this.#restored(await this.#backend.read()));
	}

	/** Shows in `snapshot` at once, and never makes the run wait for a lock. */
	async report(change: HealthChange): Promise<void> {
		const known = await this.snapshot();
		if (this.#remember(change(known)) === known) return;
		const { cooldowns } = known;
		void this.#backend.update((health) => change(withRemembered(health, cooldowns, this.#now())));
	}

	/** Takes an atomic step and returns its result. One that would change nothing costs only a read. */
	async transact<Result>(step: (health: Health, nowMs: number) => [Health, Result]): Promise<Result> {
		const known = await this.snapshot();
		let [changed, result] = step(known, this.#now());
		if (changed === known) return result;
		await this.#backend.update((health) => {
			[changed, result] = step(this.#restored(health), this.#now());
			return changed;
		});
		return result;
	}

	#restored(health: Health): Health {
		return withRemembered(health, this.#latest.cooldowns, this.#now());
	}

	#remember(health: Health): Health {
		this.#latest = health;
		return health;
	}

	/** Joins the queue, or looks at it again. */
	reserve(applicant: Applicant): Promise<Permit> {
		const { id, key } = applicant;
		return this.transact((before, nowMs) => {
			const { health, wait } = isLimited(before, applicant)
				? admit(before, applicant, nowMs)
				: { health: withRow(before, "leases", id, undefined), wait: undefined };
			const lease = health.leases[id];
			const change = (row: () => typeof lease): void => {
				if (lease) void this.#backend.update((latest) => withRow(latest, "leases", id, row()));
			};
			const permit: Permit = {
				wait,
				others: othersUnderWay(health, key, id, nowMs),
				isLeased: lease?.isSent === true,
				renew: () => change(() => lease && { ...lease, untilMs: this.#now() + LEASE_MS }),
				giveBack: () => change(() => undefined),
			};
			return [health, permit];
		});
	}
}
