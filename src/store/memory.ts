import { HEALTHY, type Health } from "../core/health/state.ts";
import type { HealthBackend, HealthChange } from "../core/health/store.ts";
import { parseHealth, serializeHealth } from "./format.ts";
import type { Medium } from "./shared.ts";

/** Health that no other process sees. */
export class MemoryBackend implements HealthBackend, Medium {
	#health: Health = HEALTHY;

	async read(): Promise<Health> {
		return this.#health;
	}

	async update(change: HealthChange): Promise<void> {
		this.#health = change(this.#health);
	}

	/** As from a file, so that rows which are over go. */
	async load(): Promise<Health> {
		if (this.#health !== HEALTHY) this.#health = parseHealth(serializeHealth(this.#health), Date.now()).health;
		return this.#health;
	}

	async commit(change: HealthChange): Promise<Health> {
		await this.update(change);
		return this.#health;
	}
}
