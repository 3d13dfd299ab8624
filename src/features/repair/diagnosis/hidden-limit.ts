// A request that is too large may always meet a 408, a reset or a stream that closes, and so look like an outage. A
// control request tells them apart in about a minute, where the retries would take eleven.

import { type Failure, isServerFault } from "../../../core/failure/failure.ts";

const CONTROL_EVERY_MS = 60_000;
/** How long the real request must go on failing after a short one has been answered. */
const PROOF_MS = 60_000;

/** A busy server sheds large requests first, so a throttle, an overload and a 5xx show nothing about a limit. */
export function mayHideLimit(failure: Failure): boolean {
	const isBusy = isServerFault(failure) || failure.trait === "overloaded" || failure.trait === "loading";
	// A stream that breaks in a long reply has a remedy of its own.
	return failure.class === "transient" && !isBusy && failure.nudge === undefined;
}

/** The control requests beside one request to one model. */
export class Controls {
	#latest: { atMs: number; wasAnswered: boolean } | undefined;

	record(atMs: number, wasAnswered: boolean): void {
		this.#latest = { atMs, wasAnswered };
	}

	/** How much longer the real request has to fail before it is diagnosed. Nothing until a control is answered. */
	proofLeftMs(nowMs: number): number | undefined {
		return this.#latest?.wasAnswered ? Math.max(0, this.#latest.atMs + PROOF_MS - nowMs) : undefined;
	}

	isDue(nowMs: number): boolean {
		return !this.#latest || (!this.#latest.wasAnswered && nowMs - this.#latest.atMs >= CONTROL_EVERY_MS);
	}
}
