// What could be done about a failure other than to wait or to leave, and when that is open.

import { type Change, LOSSES, type Loss } from "../../features/repair/repair.ts";
import { isUnexplained500, passesWithTime } from "../failure/failure.ts";
import { isPiStillTrying, type RetryInput, retryDelayMs } from "./retry-delay.ts";

export interface Option {
	/** `resend` and `diagnose` only look for the cause. */
	kind: "cure" | "renew" | "make_room" | "resend" | "diagnose";
	loss: Loss;
	/** For the step: the repair's name, and what it does. */
	name?: string;
	description: string;
	changes?: Change[];
	delayMs?: number;
	/** It has cured this same failure before. */
	isProven?: boolean;
	/** It is not worth coming back to the target for. */
	isLongShot?: boolean;
}

/** Whether the failure has to be given more time before anything is changed, whatever its words name. */
export function needsTime(input: RetryInput, isProven = false): boolean {
	const { failure, retry, limits } = input;
	if (retryDelayMs(input) === undefined) return false;
	if (failure.waitMs !== undefined) return passesWithTime(failure.class);
	const isPassing = passesWithTime(failure.class);
	if ((isPassing || failure.doubtful) && isPiStillTrying(input)) return true;
	if (isProven) return false;
	// Under `keepTryingMs` the retries never run out, so the count still says when to look for another cause.
	if (failure.isOutage) return retry <= limits.maxRetries.transient;
	const spendsItsRetries = isPassing
		? !isUnexplained500(failure)
		: ["empty", "stalled", "unknown"].includes(failure.class);
	return spendsItsRetries && retry <= limits.maxRetries[failure.class];
}

/** Of those that are open, the one that loses least; of equals, the first. A new credential changes no request. */
export function bestOption(options: readonly Option[], input: RetryInput): Option | undefined {
	return options
		.filter(({ kind, isProven }) => kind === "renew" || !needsTime(input, isProven))
		.toSorted((a, b) => LOSSES.indexOf(a.loss) - LOSSES.indexOf(b.loss))[0];
}
