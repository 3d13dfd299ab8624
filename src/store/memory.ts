import { HEALTHY, type Health } from "../core/health/state.ts";
import type { HealthBackend, HealthChange } from "../core/health/store.ts";

/** Health that nobody else sees. */
export class MemoryBackend implements HealthBackend {
	#health: Health = HEALTHY;

	async read(): Promise<Health> {
		return this.#health;
	}

	async update(change: HealthChange): Promise<void> {
		this.#health = change(this.#health);
	}
}
