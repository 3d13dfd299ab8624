import type { PlanWindow } from "../../core/failure/rate-headers.ts";
import type { Candidate } from "../../core/policy/candidates.ts";
import { accountKeyOf, keyOf, nameOf, type Target } from "../../core/target.ts";

export function isInReserve(window: PlanWindow | undefined, reservePercent: number, nowMs: number): boolean {
	return window !== undefined && window.resetAtMs > nowMs && 100 - window.usedPercent < reservePercent;
}

/** Keeps the last part of a plan's window for the user, as long as something else can answer. */
export class Reserve {
	/** By `accountKeyOf`: those that were in use when they reached their reserve. */
	readonly #left = new Set<string>();

	revise(candidate: Candidate, active: Target, isReached: boolean): Candidate {
		const { target, drawback } = candidate;
		const isActive = keyOf(target) === keyOf(active);
		if (isActive && isReached) this.#left.add(accountKeyOf(target));
		if (isActive && !isReached) this.#left.delete(accountKeyOf(target));
		if (isReached) return { ...candidate, drawback: drawback ?? "is down to its reserve", pull: "away" };
		// The chain's own order brings a session back to an earlier model, but not to another account of the same one.
		const isDueBack = this.#left.has(accountKeyOf(target)) && nameOf(target) === nameOf(active);
		return isDueBack ? { ...candidate, pull: "back" } : candidate;
	}
}
