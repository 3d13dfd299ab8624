import { keyOf, type Target } from "../target.ts";

const RECENT_REQUESTS = 8;
const FLAKY_FAILURES = 4;
/** Longer than a first cooldown, since a flaky model passes the probe that ends one. */
export const FLAKY_COOLDOWN_MS = 5 * 60_000;

/** A longer spell of failures is an outage, and no limit that will shut again. */
const LONGEST_SPELL_MS = 10_000;

/** From a request's first failure to its last, and to the try that was answered. */
export interface Spell {
	shutMs: number;
	openMs: number;
}

/** How the latest requests of one session fared at their first attempt. */
export class FailureRate {
	readonly #failed = new Map<string, boolean[]>();
	readonly #spells = new Map<string, Spell>();

	readonly #erratic = new Set<string>();

	/** The target has answered the very request that it rejected, as a pool with a bad member does. */
	noteChance(target: Target): void {
		this.#erratic.add(keyOf(target));
	}

	isErratic(target: Target): boolean {
		return this.#erratic.has(keyOf(target));
	}

	add(target: Target, failed: boolean): void {
		this.#failed.set(keyOf(target), [...(this.#failed.get(keyOf(target)) ?? []), failed].slice(-RECENT_REQUESTS));
	}

	/** `next` is a first attempt that is not added yet. */
	isFlaky(target: Target, ...next: boolean[]): boolean {
		const recent = [...(this.#failed.get(keyOf(target)) ?? []), ...next].slice(-RECENT_REQUESTS);
		return recent.filter(Boolean).length >= FLAKY_FAILURES;
	}

	/** Notes how long the latest request was turned away for, or with nothing that it was not. */
	noteSpell(target: Target, spell: Spell | undefined): void {
		const earlierMs = this.#spells.get(keyOf(target))?.shutMs ?? 0;
		this.#spells.delete(keyOf(target));
		if (!spell || spell.openMs > LONGEST_SPELL_MS) return;
		this.#spells.set(keyOf(target), {
			...spell,
			shutMs: Math.max(spell.shutMs, earlierMs < spell.openMs ? earlierMs : 0),
		});
	}

	/** A limit that answers 503, as nginx's does, shuts after each reply for about as long as the last time. */
	expectedSpellMs(target: Target): number | undefined {
		const spell = this.#spells.get(keyOf(target));
		return spell && (spell.shutMs + spell.openMs) / 2;
	}

	forget(target: Target): void {
		this.#spells.delete(keyOf(target));
		this.#failed.delete(keyOf(target));
		this.#erratic.delete(keyOf(target));
	}
}
