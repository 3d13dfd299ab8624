import type { Failure } from "./failure/failure.ts";
import type { PlanWindow } from "./failure/rate-headers.ts";
import type { Target } from "./target.ts";

/** An attempt that is over. */
export interface Outcome {
	target: Target;
	sentAtMs: number;
	/** Waits count from here, and not from when we got round to it. */
	endedAtMs: number;
	planWindow?: PlanWindow;
}

/** A failure of one attempt. */
export interface Incident extends Outcome {
	failure: Failure;
	/** As it may be stored and shown. */
	error: string;
	/** The fingerprint of the credential, if the failure is about that one alone. */
	credential?: string;
	/** What the failure looked like, where an experiment has shown it to be an overflow. */
	disguise?: Failure;
	/** Why nothing can be done about it. */
	verdict?: string;
}
