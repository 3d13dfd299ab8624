import { setImmediate as nextTick } from "node:timers/promises";
import { HEALTHY, type Health } from "../core/health/state.ts";
import type { HealthBackend, HealthChange } from "../core/health/store.ts";

/** A place that several processes can reach. Both methods give nothing, and never reject, while it is out of order. */
export interface Medium {
	load(): Promise<Health | undefined>;
	/** Applies the change atomically, and gives the result. */
	commit(change: HealthChange): Promise<Health | undefined>;
	close?(): void;
}

/** Health in the first medium that works, or else in memory. */
export class SharedBackend implements HealthBackend {
	readonly #media: readonly Medium[];
	readonly #unshared: HealthChange[] = [];
	#known: Health = HEALTHY;
	#sharing: Promise<void> = Promise.resolve();

	constructor(...media: Medium[]) {
		this.#media = media;
	}

	async read(): Promise<Health> {
		await this.#firstThatWorks((medium) => medium.load());
		return this.#unshared.reduce((health, change) => change(health), this.#known);
	}

	update(change: HealthChange): Promise<void> {
		this.#unshared.push(change);
		this.#sharing = this.#sharing.then(async () => {
			// A tick later, so that a request which is ready to go is sent first.
			await nextTick();
			if (!(await this.#firstThatWorks((medium) => medium.commit(change)))) this.#known = change(this.#known);
			this.#unshared.shift();
		});
		return this.#sharing;
	}

	/** Shares what is left to share first. */
	async close(): Promise<void> {
		await this.#sharing;
		for (const medium of this.#media) medium.close?.();
	}

	async #firstThatWorks(use: (medium: Medium) => Promise<Health | undefined>): Promise<boolean> {
		for (const medium of this.#media) {
			const health = await use(medium);
			this.#known = health ?? this.#known;
			if (health) return true;
		}
		return false;
	}
}
