import { type Failure, isUnexplained500, passesWithTime } from "../../../core/failure/failure.ts";

/** Below this, a failure that names another cause is not an overflow. */
const SMALLEST_DISGUISED_TOKENS = 4096;

export interface Circumstances {
	hasAnswered: boolean;
	/** The request ends in tool results, and not in the user's words. */
	endsInResults: boolean;
	/** Its size, if the model has answered no larger one. It takes time to find. */
	largestTokens(): number;
}

/** How far a diagnosis looks: for any cause, only for an overflow in disguise, or only whether a short request is answered. */
export type Depth = "whole" | "size" | "control";

/** What an experiment could show beyond the error, if anything. */
export function neededDiagnosis(failure: Failure, circumstances: Circumstances): Depth | undefined {
	if (failure.waitMs !== undefined) return undefined;
	if (mayHaveAnyCause(failure, circumstances)) return "whole";
	return mayBeOverflow(failure) && circumstances.largestTokens() >= SMALLEST_DISGUISED_TOKENS ? "size" : undefined;
}

function mayHaveAnyCause(failure: Failure, { hasAnswered, endsInResults }: Circumstances): boolean {
	switch (failure.class) {
		case "invalid_request":
		case "unknown":
		case "context_overflow":
			return true;
		case "auth":
		case "model_unavailable":
			// Gateways send these codes for their own faults too, which shows when the same key has just worked.
			return !failure.isLockedOut && (hasAnswered || failure.basis !== "code");
		case "quota":
			return failure.basis === "status";
		case "content_policy":
			return endsInResults && failure.trait === undefined;
		default:
			return isUnexplained500(failure);
	}
}

function mayBeOverflow({ class: failureClass, trait, basis }: Failure): boolean {
	if (failureClass === "quota") return basis !== "code";
	return ["transient", "rate_limit", "empty", "stalled"].includes(failureClass) && trait !== "slow";
}

/** Whether a probe's failure is an answer to the experiment. A throttle or a broken connection that is new is none. */
export function isRejection(failure: Failure, diagnosed: Failure): boolean {
	if (failure.waitMs !== undefined) return false;
	if (failure.class === diagnosed.class && failure.status === diagnosed.status) return true;
	return !passesWithTime(failure.class) && failure.class !== "quota" && failure.class !== "stalled";
}
