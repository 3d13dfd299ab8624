import { keyOf, type Target } from "../target.ts";

const RECENT_REQUESTS = 8;
const FLAKY_FAILURES = 4;
/** Longer than a first cooldown, since a flaky model passes the trial request that ends one. */
export const FLAKY_COOLDOWN_MS = 5 * 60_000;

/** How many of a session's latest requests to each target met a transient error at their first attempt. */
export class FailureRate {
	readonly #recent = new Map<string, boolean[]>();

	add(target: Target, hasFailed: boolean): void {
		this.#recent.set(keyOf(target), this.#with(target, [hasFailed]));
	}

	/** `next` is a first attempt that is not added yet. */
	isFlaky(target: Target, ...next: boolean[]): boolean {
		return this.#with(target, next).filter(Boolean).length >= FLAKY_FAILURES;
	}

	forget(target: Target): void {
		this.#recent.delete(keyOf(target));
	}

	#with(target: Target, next: boolean[]): boolean[] {
		return [...(this.#recent.get(keyOf(target)) ?? []), ...next].slice(-RECENT_REQUESTS);
	}
}
