import type { Failure } from "../core/failure/failure.ts";
import type { StepAfterFailure } from "../core/step.ts";

export const DECISION_CHANNEL = "resilience:decision";

/** Published on `pi.events` for each failure, before anything is done about it. */
export interface DecisionEvent {
	version: 1;
	/** The model that failed, as `provider/id`. */
	model: string;
	/** Its account, if not pi's own. */
	account?: string;
	failure: Failure;
	/** The provider's error without credentials, cut to 2 KB. */
	error: string;
	decision: StepAfterFailure;
}
