import type { Failure } from "../../core/failure/failure.ts";
import { keyOf, type Target } from "../../core/target.ts";
import { signatureOf } from "./proven-repair.ts";

/** A pool with one bad member in four gets through this many requests cleanly about once in a hundred times. */
const CLEAN_ANSWERS = 16;

/** The errors that a target has given at random: it answered the very request that it had rejected. */
export class ChanceRejections {
	/** By target and then by the error's signature: the answers that it takes to forget it. */
	readonly #answersLeft = new Map<string, Map<string, number>>();

	add(target: Target, rejection: Failure): void {
		const own = this.#answersLeft.get(keyOf(target)) ?? new Map<string, number>();
		this.#answersLeft.set(keyOf(target), own.set(signatureOf(rejection), CLEAN_ANSWERS));
	}

	has(target: Target, rejection: Failure): boolean {
		return Number(this.#answersLeft.get(keyOf(target))?.get(signatureOf(rejection))) > 0;
	}

	onAnswer(target: Target): void {
		const own = this.#answersLeft.get(keyOf(target));
		for (const [signature, left] of own ?? []) own?.set(signature, left - 1);
	}
}
