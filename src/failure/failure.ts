export type ErrorClass =
	| "rate_limit"
	| "transient"
	| "quota"
	| "auth"
	| "model_unavailable"
	| "context_overflow"
	| "content_policy"
	| "invalid_request"
	| "unknown";

/** Errors, and the three ways in which a reply falls short without one. */
export type FailureClass = ErrorClass | "empty" | "truncated" | "stalled";

/** What the class alone does not tell the policy. */
export type Trait =
	/** The provider was never reached, so the fault may be this machine's network. */
	| "unreachable"
	/** The credential itself was refused, which covers every model of the provider. */
	| "key_rejected"
	/** The request exceeds a rate budget and not the context window, so any other model may take it. */
	| "over_budget";

export interface Failure {
	class: FailureClass;
	/** The name of the rule that decided the class. */
	rule: string;
	reason: string;
	trait?: Trait;
	status?: number;
	/** The wait that the provider stated. */
	waitMs?: number;
	/** The provider sent `x-should-retry: false`. */
	retryForbidden?: boolean;
}

export interface HttpResponse {
	status: number;
	headers: Record<string, string>;
}

/** Whether time alone is likely to cure the failure. */
export function passesWithTime(failureClass: FailureClass): boolean {
	return failureClass === "rate_limit" || failureClass === "transient";
}
