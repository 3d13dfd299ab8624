import { type Failure, passesWithTime } from "../../../core/failure/failure.ts";
import { isDocumented, isPlainFault } from "../../../core/failure/rules.ts";

/** Below this, a failure that names another cause is not an overflow. */
const SMALLEST_DISGUISED_TOKENS = 4096;

export interface Circumstances {
	hasAnswered: boolean;
	/** The request ends in tool results, and not in the user's words. */
	endsInResults: boolean;
	/** Its size, if the model has answered no larger one. */
	largestTokens: number;
}

/** What an experiment could show beyond the error: any cause, only an overflow in disguise, or nothing. */
export function neededDiagnosis(
	failure: Failure,
	{ hasAnswered, endsInResults, largestTokens }: Circumstances,
): "whole" | "size" | undefined {
	const { rule, trait, waitMs } = failure;
	const size = largestTokens >= SMALLEST_DISGUISED_TOKENS ? "size" : undefined;
	if (waitMs !== undefined) return undefined;
	switch (failure.class) {
		case "invalid_request":
		case "unknown":
		case "context_overflow":
			return "whole";
		case "auth":
		case "model_unavailable":
			// A gateway gives these codes for its own faults too, which shows when the same key has just worked.
			return !/blocked|^login-/.test(rule) && (hasAnswered || !isDocumented(failure)) ? "whole" : undefined;
		case "quota":
			return rule === "status-402" ? "whole" : trait === "long_context" || !isDocumented(failure) ? size : undefined;
		case "content_policy":
			return endsInResults && trait === undefined ? "whole" : undefined;
		case "transient":
			return isPlainFault(failure) ? "whole" : size;
		case "rate_limit":
		case "empty":
			return size;
		case "stalled":
			return trait === "slow" ? undefined : size;
		default:
			return undefined;
	}
}

/** Whether a probe's failure is an answer to the experiment. A throttle or a broken connection that is new is none. */
export function isRejection(failure: Failure, diagnosed: Failure): boolean {
	if (failure.waitMs !== undefined) return false;
	if (failure.class === diagnosed.class && failure.status === diagnosed.status) return true;
	return !passesWithTime(failure.class) && failure.class !== "quota" && failure.class !== "stalled";
}
