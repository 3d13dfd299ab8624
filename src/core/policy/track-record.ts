import { keyOf, type Target } from "../target.ts";

const RECENT_REQUESTS = 8;
const FLAKY_FAILURES = 4;
/** Longer than a first cooldown, since a flaky model passes the probe that ends one. */
export const FLAKY_COOLDOWN_MS = 5 * 60_000;

/** How the latest requests of one session fared at their first attempt. */
export class TrackRecord {
	readonly #failed = new Map<string, boolean[]>();

	add(target: Target, failed: boolean): void {
		this.#failed.set(keyOf(target), [...(this.#failed.get(keyOf(target)) ?? []), failed].slice(-RECENT_REQUESTS));
	}

	isFlaky(target: Target): boolean {
		return (this.#failed.get(keyOf(target)) ?? []).filter(Boolean).length >= FLAKY_FAILURES;
	}

	forget(target: Target): void {
		this.#failed.delete(keyOf(target));
	}
}
