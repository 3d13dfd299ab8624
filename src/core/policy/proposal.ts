// What could be done about a failure other than to wait or to switch, and when that is allowed.
import { isUnexplained500, passesWithTime } from "../failure/failure.ts";
import type { Incident } from "../incident.ts";
import type { StepAfterFailure } from "../step.ts";
import { isPiStillTrying, type RetryInput, retryDelayMs } from "./retry-delay.ts";

/** What a change costs the user. `content` keeps something from the model, and `quality` is any other cost. */
export type Loss = "none" | "quality" | "content";

export const LOSSES: readonly Loss[] = ["none", "quality", "content"];

/** No more probes may go: the user has cancelled, another failure has led to `step`, or there is a reason `why`. */
export interface Halt {
	kind: "halt";
	step?: StepAfterFailure;
	why?: string;
}

export type Applied =
	| { kind: "resend" }
	/** Nothing was changed, but more is known now, so the policy decides again. */
	| { kind: "reconsider"; incident: Incident }
	| Halt;

export interface Proposal {
	/** A `resend` and a `diagnosis` change nothing, and only look for the cause. */
	kind: "change" | "resend" | "diagnosis";
	loss: Loss;
	/** For the transcript and the screen: what it is called, and what it does. */
	name?: string;
	description: string;
	delayMs?: number;
	/** It has answered this same failure before. */
	isProven?: boolean;
	/** It leaves the request as it is, so the failure need not be given time to pass first. */
	isImmediate?: boolean;
	/** The target has been left over such a rejection before, so this time it gets its chance. */
	isOverdue?: boolean;
	/** It is not worth coming back to the target for. */
	isLongShot?: boolean;
	/** Called only for the proposal that is chosen. */
	apply(): Promise<Applied>;
}

/** Whether the failure has to be given more time before anything is changed, whatever its words name. */
export function needsTime(input: RetryInput, isProven = false): boolean {
	const { failure, retry, limits } = input;
	if (retryDelayMs(input) === undefined) return false;
	const isPassing = passesWithTime(failure.class);
	if (failure.waitMs !== undefined) return isPassing;
	if ((isPassing || failure.doubtful) && isPiStillTrying(input)) return true;
	if (isProven) return false;
	// Under `keepTryingMs` the retries never run out, so the count still says when to look for another cause.
	if (failure.isOutage) return retry <= limits.maxRetries.transient;
	const spendsItsRetries = isPassing
		? !isUnexplained500(failure)
		: ["empty", "stalled", "unknown"].includes(failure.class);
	return spendsItsRetries && retry <= limits.maxRetries[failure.class];
}

/** Of those that are allowed now: the change that loses least, or else an experiment. Of equals, the first. */
export function bestProposal(proposals: readonly Proposal[], input: RetryInput): Proposal | undefined {
	const rankOf = ({ kind, loss }: Proposal): number => (kind === "change" ? LOSSES.indexOf(loss) : LOSSES.length);
	return proposals
		.filter(({ isImmediate, isProven }) => isImmediate || !needsTime(input, isProven))
		.toSorted((a, b) => rankOf(a) - rankOf(b))[0];
}
