// Whether a target that has failed may be asked again, and after how long.
import {
	type Failure,
	type FailureClass,
	isServerFault,
	LONGEST_THROTTLE_MS,
	passesWithTime,
} from "../failure/failure.ts";
import { type Backoff, backoffMs } from "./backoff.ts";
import type { Limits } from "./limits.ts";

/** A server that is loading is local, and cheap to ask. */
const LOADING_POLL_MS = 1000;
/** An allowance with no stated reset is asked about this often, while there is a deadline to do it until. */
const QUOTA_POLL: Backoff = { baseMs: 60_000, capMs: 10 * 60_000, share: 0.4, doubles: false };
const LONGEST_DISGUISED_OUTAGE_MS = 10 * 60_000;
/** However short the user has made pi's backoff. */
const FEWEST_OUTAGE_RETRIES = 6;
/** With the first attempt, its resend and the control request, that makes six requests. */
const REFUSED_KEY_RETRIES = 3;
const REFUSED_KEY_POLL_MS = 60_000;
const MAX_NUDGED_RETRIES = 4;
const TIMED_CLASSES: readonly FailureClass[] = ["rate_limit", "transient", "quota", "stalled", "empty", "unknown"];

export interface RetryInput {
	failure: Failure;
	/** The number that this retry would have, among the target's failures of the class. */
	retry: number;
	/** Since the target's first failure, and the delays in that time. */
	failedMs: number;
	delayedMs: number;
	/** Until the deadline, if there is one. */
	leftMs?: number;
	/** The provider has answered in this session. */
	hasAnswered: boolean;
	random: number;
	limits: Limits;
}

export function backoffFor({ class: failureClass, trait }: Failure, limits: Limits): Backoff {
	if (failureClass === "rate_limit") return limits.rateLimitBackoff;
	const { transientBackoff } = limits;
	return trait === "loading"
		? { ...transientBackoff, capMs: Math.min(transientBackoff.capMs, LOADING_POLL_MS) }
		: transientBackoff;
}

export function isLoading({ failure, failedMs, limits }: RetryInput): boolean {
	return failure.trait === "loading" && failedMs + (failure.waitMs ?? 0) < limits.loadingMs;
}

/** The error sounds final, but a control request meets it too. */
function isDisguisedOutage({ failure, limits }: RetryInput): boolean {
	return failure.isOutage === true && !passesWithTime(failure.class) && limits.piRetries > 0;
}

/** How long pi alone goes on for, over its first so many retries. */
function piPatienceMs({ piBackoff, piRetries }: Limits, retries = piRetries): number {
	return Array.from({ length: retries }, (_, earlier) => backoffMs(piBackoff, earlier + 1)).reduce((a, b) => a + b, 0);
}

/** Whether pi alone, had it met the same failures, would have a try left. */
export function isPiStillTrying({ retry, delayedMs, limits }: RetryInput): boolean {
	return retry <= limits.piRetries || delayedMs < piPatienceMs(limits);
}

/** The delay that keeps to pi's own times. */
function piDelayMs({ retry, delayedMs, limits }: RetryInput): number {
	return Math.min(
		limits.piBackoff.capMs,
		Math.max(backoffMs(limits.piBackoff, retry), piPatienceMs(limits, retry) - delayedMs),
	);
}

/** How much longer time, in place of a count, allows retries; nothing where the count decides. */
export function timeLeftMs(input: RetryInput): number | undefined {
	const { failure, retry, failedMs, leftMs, hasAnswered, limits } = input;
	const mayPass = TIMED_CLASSES.includes(failure.class) && (failure.trait !== "no_credit" || failure.waitMs);
	if (leftMs !== undefined && mayPass) return leftMs;
	if (isLoading(input)) return limits.loadingMs - failedMs;
	if (isDisguisedOutage(input) && hasAnswered) {
		const outageMs =
			limits.keepTryingMs > 0 ? Math.min(limits.keepTryingMs, LONGEST_DISGUISED_OUTAGE_MS) : piPatienceMs(limits);
		const isTooFew = retry <= FEWEST_OUTAGE_RETRIES && limits.keepTryingMs === 0;
		return Math.max(outageMs - failedMs, isTooFew ? backoffMs(limits.transientBackoff, retry) : 0);
	}
	const isOffline = failure.trait === "unreachable" && hasAnswered && limits.offlineMs > 0;
	return isOffline ? limits.offlineMs - failedMs : undefined;
}

export function retryDelayMs(input: RetryInput): number | undefined {
	const { failure, retry, limits } = input;
	if (failure.retryForbidden) return undefined;
	if (isDisguisedOutage(input) && failure.trait === "key_rejected") return refusedKeyDelayMs(input);
	const isOwed = failure.doubtful && retry <= limits.piRetries;
	const ownMs = ownDelayMs(input);
	const leftMs = timeLeftMs(input);
	if (!isOwed || Number(leftMs) <= 0) return ownMs;
	return leftMs === undefined ? piDelayMs(input) : Math.min(piDelayMs(input), ownMs ?? leftMs);
}

/**
 * Gateways refuse a good key during their outages, but providers block an account that keeps sending a bad one. So a
 * key that has worked gets a few retries at pi's own times, and under `keepTryingMs` then one a minute.
 */
function refusedKeyDelayMs(input: RetryInput): number | undefined {
	const { retry, hasAnswered, failedMs, leftMs = 0, limits } = input;
	if (input.failure.doubtful && retry <= limits.piRetries) return piDelayMs(input);
	if (!hasAnswered) return undefined;
	if (retry <= Math.min(limits.piRetries, REFUSED_KEY_RETRIES)) return piDelayMs(input);
	const hasTime = failedMs < LONGEST_DISGUISED_OUTAGE_MS && leftMs >= REFUSED_KEY_POLL_MS;
	return hasTime ? REFUSED_KEY_POLL_MS : undefined;
}

function ownDelayMs(input: RetryInput): number | undefined {
	const { failure, retry, delayedMs, limits } = input;
	const delayMs = failure.waitMs ?? Math.min(guessedDelayMs(input), failure.retryWithinMs ?? Number.POSITIVE_INFINITY);
	const leftMs = timeLeftMs(input);
	// The last try comes at the limit, but a stated wait cannot be cut short.
	if (leftMs !== undefined) return leftMs > (failure.waitMs ?? 0) ? Math.min(delayMs, leftMs) : undefined;
	if (retry > limits.maxRetries[failure.class]) return undefined;
	if (failure.class === "transient" && failure.nudge && retry > limits.piRetries + MAX_NUDGED_RETRIES) return undefined;
	if (failure.class !== "quota") return delayMs;
	return failure.waitMs && failure.waitMs <= longestQuotaWaitMs(limits, isServerFault(failure), retry, delayedMs)
		? failure.waitMs
		: undefined;
}

/** For a target whose quota has failed this request so many times. */
export function longestQuotaWaitMs(limits: Limits, isServerFault = false, failures = 0, delayedMs = 0): number {
	// A server that is down has no plan that resets, however long it says that it will take.
	const graceMs = isServerFault ? Math.min(limits.quotaGraceMs, LONGEST_THROTTLE_MS) : limits.quotaGraceMs;
	return Math.max(limits.quotaMaxWaitMs - delayedMs, failures <= 1 ? graceMs : 0);
}

function guessedDelayMs(input: RetryInput): number {
	const { failure, retry, random, limits } = input;
	// Each such attempt is a long reply that is paid for, so there are no more of them than pi would make.
	if (failure.class === "transient" && failure.nudge && limits.piRetries > 0) return piDelayMs(input);
	if (failure.isOutage) return backoffMs(limits.transientBackoff, retry, random);
	if (failure.class === "quota")
		return backoffMs(limits.transientBackoff.doubles ? limits.piBackoff : QUOTA_POLL, retry, random);
	if (passesWithTime(failure.class) || failure.class === "unknown")
		return backoffMs(backoffFor(failure, limits), retry, random);
	return failure.class === "empty" && retry > 1 ? backoffMs(limits.transientBackoff, retry - 1, random) : 0;
}

export function whyNoRetry(input: RetryInput): string {
	const { failure, limits } = input;
	if (failure.retryForbidden) return "the provider forbids a retry";
	if (failure.class === "context_overflow") return "compaction cannot make room";
	if (isDisguisedOutage(input)) return "a short request fails the same way";
	if (timeLeftMs(input) !== undefined) {
		return failure.waitMs
			? "the stated wait ends after the time allowed for trying"
			: "the time allowed for trying is up";
	}
	if (failure.class === "quota") return whyQuotaEnds(failure);
	const maxRetries = limits.maxRetries[failure.class];
	if (maxRetries > 0) return maxRetries === 1 ? "its one retry is used up" : `all ${maxRetries} retries are used up`;
	const neverRetried: readonly FailureClass[] = ["auth", "model_unavailable", "invalid_request"];
	return neverRetried.includes(failure.class) ? "a retry would fail the same way" : "retries are off";
}

function whyQuotaEnds({ trait, waitMs }: Failure): string {
	if (waitMs !== undefined) return "the quota does not return soon enough";
	return trait === "no_credit" ? "the account has no credit left" : "the provider does not say when the quota returns";
}
