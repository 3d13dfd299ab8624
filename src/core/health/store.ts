import { HEALTHY, type Health, isBlank, withRow } from "./state.ts";

/** While nothing is wrong, the looks at a reply and before the next request are one read. */
const BLANK_HOLDS_MS = 20;
/** A server's times come to us shifted by up to this. */
const CLOCK_STEP_MS = 200;

/** Pure, since a backend may apply it more than once. It returns its argument if there is nothing to change. */
export type HealthChange = (health: Health) => Health;

/** Where health is kept. Neither method ever rejects. */
export interface HealthBackend {
	/** Includes the changes that have been asked for and are not shared yet. */
	read(): Promise<Health>;
	/** Applies the change atomically, and resolves once it is shared. */
	update(change: HealthChange): Promise<void>;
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

	/** Shares a change without looking at the store first. */
	post(change: HealthChange): void {
		void this.#backend.update(change);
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
}

/** Puts back the cooldowns that a process has seen and the store has lost. */
function withRemembered(health: Health, seen: Health["cooldowns"], nowMs: number): Health {
	return Object.entries(seen).reduce((rest, [key, cooldown]) => {
		const { sinceMs, probeAtMs } = cooldown;
		const newsMs = Math.max(
			rest.cooldowns[key]?.sinceMs ?? Number.NEGATIVE_INFINITY,
			rest.recoveries[key]?.sinceMs ?? Number.NEGATIVE_INFINITY,
		);
		// One that began after now is from before the clock was set back.
		const isLost = sinceMs <= nowMs && nowMs < probeAtMs && newsMs < sinceMs - CLOCK_STEP_MS;
		return isLost ? withRow(rest, "cooldowns", key, cooldown) : rest;
	}, health);
}
