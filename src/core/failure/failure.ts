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

/** Errors, and the ways in which a reply falls short without one. */
export type FailureClass = ErrorClass | "empty" | "truncated" | "stalled" | "false_finish" | "loop";

/** What the class alone does not tell the policy. */
export type Trait =
	/** The provider was never reached, so the fault may be this machine's network. */
	| "unreachable"
	/** The credential itself was refused, which covers every model of the account. */
	| "key_rejected"
	/** The request exceeds a rate budget and not the context window, so any other model may take it. */
	| "over_budget"
	/** The limit is on long conversations, so the model is open to every other. */
	| "long_context"
	/** We held the request, since it is over a window that we have learned. */
	| "outgrown"
	/** The provider says that it is short of capacity. */
	| "overloaded"
	/** The server is loading the model. */
	| "loading"
	/** The limit counts requests that are under way, and not their rate. */
	| "concurrency"
	/** The money is gone, and no reset brings it back. */
	| "no_credit"
	/** The model is too slow to wait for, so any other comes before a retry. */
	| "slow"
	/** The model itself has declined. */
	| "declined"
	/** A filter has stopped what the model wrote, and it may write something else next time. */
	| "by_chance";

/** The kind of evidence that decided a class. A `code` is one that the provider documents, and a `pattern` the user's. */
export type Basis = "code" | "wait" | "wording" | "status" | "keyword" | "pattern";

export interface Failure {
	class: FailureClass;
	/** The name of the rule that decided the class. It is for people, and no policy reads it. */
	rule: string;
	reason: string;
	basis?: Basis;
	/** The account is blocked or its login is refused, so neither a new token nor another request can help. */
	isLockedOut?: boolean;
	trait?: Trait;
	status?: number;
	/** The wait that the provider stated. */
	waitMs?: number;
	/** The provider sent `x-should-retry: false`. */
	retryForbidden?: boolean;
	/** pi alone would retry, and no documented code or stated wait says that it is useless. */
	doubtful?: boolean;
	/** The window, where we have measured it. */
	limit?: { tokens: number; scale: number; isStated: boolean };
	/** A control request has failed too, so the request is not at fault. */
	isOutage?: boolean;
	/** An experiment needs the next attempt within this time, however far the backoff has grown. */
	retryWithinMs?: number;
	/** What to tell the model before it is asked again. */
	nudge?: string;
	/** The part of the reply that the model has to see beside the nudge. */
	keeps?: "all" | "text";
}

export interface HttpResponse {
	status: number;
	headers: Record<string, string>;
}

/** A limit that reopens later than this is a quota, and one that reopens sooner a throttle. */
export const LONGEST_THROTTLE_MS = 15 * 60_000;

/** Whether time alone is likely to end the failure. */
export function passesWithTime(failureClass: FailureClass): boolean {
	return failureClass === "rate_limit" || failureClass === "transient";
}

/** Whether another account of the same provider may fare better. */
export function isAboutAccount(failureClass: FailureClass): boolean {
	return failureClass === "rate_limit" || failureClass === "quota" || failureClass === "auth";
}

/** A 500 that speaks of no overload may be how the server rejects this one request. */
export function isUnexplained500({ class: failureClass, status, trait, basis, nudge }: Failure): boolean {
	const isExplained = trait !== undefined || basis === "pattern" || nudge !== undefined;
	return failureClass === "transient" && status === 500 && !isExplained;
}

export function isServerFault({ status = 0 }: Failure): boolean {
	return status >= 500;
}
