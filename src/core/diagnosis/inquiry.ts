import { type Failure, passesWithTime } from "../failure/failure.ts";
import { isDocumented } from "../failure/rules.ts";
import { type Case, type Cause, type Experiment, type Findings, ladder, trialOf } from "./ladder.ts";

export const MAX_EXPERIMENTS = 24;
/** One 500 is a blip, and two may be. */
const FAULTS_BEFORE_DOUBT = 2;
const OVERLOADS = ["overload", "overload-code", "loading", "user-pattern"];

export interface Circumstances {
	/** The target's earlier failures of this class, for this request. */
	repeats: number;
	hasAnswered: boolean;
	/** The request ends in tool results, and not in the user's words. */
	endsInResults: boolean;
}

/** Whether an experiment could show more than the error does. Throttles, overload and network faults need none. */
export function needsDiagnosis(failure: Failure, { repeats, hasAnswered, endsInResults }: Circumstances): boolean {
	const { rule, status, trait, waitMs, retryForbidden, nudge } = failure;
	if (waitMs !== undefined) return false;
	switch (failure.class) {
		case "invalid_request":
			return true;
		case "unknown":
			return repeats > 0 || retryForbidden === true;
		case "auth":
		case "model_unavailable":
			// A gateway gives these codes for its own faults too, which shows when the same key has just worked.
			return !/blocked|^login-/.test(rule) && (hasAnswered || !isDocumented(failure));
		case "quota":
			return rule === "status-402";
		case "content_policy":
			return endsInResults && trait === undefined;
		case "transient":
			return status === 500 && repeats >= FAULTS_BEFORE_DOUBT && !OVERLOADS.includes(rule) && !nudge;
		default:
			return false;
	}
}

/** One diagnosis: it names the next experiment, and is told how that went. */
export class Inquiry {
	/** Absent once there is a `cause`. */
	next: Experiment | undefined;
	cause: Cause | undefined;
	readonly findings: Findings = { cleared: [], kept: [], mended: [] };
	/** Those of an outage are retries, and do not count. */
	experiments = 0;
	readonly #failure: Failure;
	readonly #steps: Generator<Experiment, Cause, boolean>;

	constructor(request: Case, failure: Failure) {
		this.#failure = failure;
		this.#steps = ladder(request, this.findings);
		this.#take(this.#steps.next());
	}

	/** Whether the failure is an answer to the experiment. A throttle or a broken connection is none. */
	isRejection(failure: Failure): boolean {
		if (failure.waitMs !== undefined || failure.class === "stalled" || failure.class === "rate_limit") return false;
		const isAsBefore = failure.class === this.#failure.class && failure.status === this.#failure.status;
		return isAsBefore || !(passesWithTime(failure.class) || failure.class === "quota");
	}

	record(isAnswered: boolean): void {
		const kind = this.next?.kind;
		if (kind !== "retry" && (kind !== "control" || isAnswered)) this.experiments++;
		this.#take(this.experiments < MAX_EXPERIMENTS ? this.#steps.next(isAnswered) : this.#steps.return("unknown"));
		// The last is the real request, whose error is the one to show.
		if (this.next?.kind === "probe" && this.experiments === MAX_EXPERIMENTS - 1) this.next = trialOf(this.findings);
	}

	#take(step: IteratorResult<Experiment, Cause>): void {
		[this.next, this.cause] = step.done ? [undefined, step.value] : [step.value, undefined];
	}
}
