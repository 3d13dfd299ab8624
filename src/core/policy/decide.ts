import { type Failure, type FailureClass, passesWithTime } from "../failure/failure.ts";
import type { Retry, StepAfterFailure } from "../step.ts";
import { keyOf, nameOf } from "../target.ts";
import { backoffMs } from "./backoff.ts";
import type { Burst, Tries } from "./burst.ts";
import {
	alternatives,
	type Candidate,
	earliest,
	type Field,
	firstHealthy,
	isActive,
	labelOf,
	skips,
	switchTo,
	triesOf,
} from "./candidates.ts";
import { isLoading, longestQuotaWaitMs, type RetryCase, retryDelayMs, timeLeftMs, whyNoRetry } from "./retry-delay.ts";

export interface Situation extends Field {
	/** From 0 up to 1. */
	random: number;
	/** Whether pi can still compact for an overflow. */
	mayCompact: boolean;
	/** The active target's provider has answered in this session. */
	hasAnswered: boolean;
	/** The active target has failed so many of its recent requests that a retry is not worth the wait. */
	isFlaky: boolean;
	/** How long the active target is likely to fail for, going by the request before. */
	expectedSpellMs?: number;
}

export interface Verdict {
	step: StepAfterFailure;
	burst: Burst;
	/** Whose fault the failure is taken to be. Only a target's own fault is held against it beyond this prompt. */
	blame: "target" | "request" | "network";
	/** Some other target could be asked right now. */
	hasAlternative: boolean;
}

const TARGET_FAULTS: readonly FailureClass[] = [
	"rate_limit",
	"transient",
	"quota",
	"auth",
	"model_unavailable",
	"stalled",
];

/** What to do about a failure of the active target. */
export function decide(failure: Failure, before: Situation): Verdict {
	const key = keyOf(before.active);
	const others = Object.entries(before.burst).flatMap(([other, { last }]) => (other === key ? [] : last));
	const isOffline = others.length > 0 && [failure, ...others].every(({ trait }) => trait === "unreachable");
	const retryCase = retryCaseOf(failure, before);
	const tries = triesAfter(retryCase, before, isOffline);
	const situation = {
		...before,
		burst: { ...before.burst, [key]: tries },
		candidates: rankForOverflow(failure, before),
	};
	const healthy = firstHealthy(alternatives(situation), situation.burst);
	return {
		step: choose(retryCase, situation, isOffline ? undefined : tries, healthy),
		burst: situation.burst,
		blame: isOffline ? "network" : TARGET_FAULTS.includes(failure.class) ? "target" : "request",
		hasAlternative: healthy !== undefined,
	};
}

/** When the user's time for trying ends, counted from the first failure. */
export function deadlineMs({ burst, limits, nowMs }: Pick<Field, "burst" | "limits" | "nowMs">): number | undefined {
	if (limits.keepTryingMs === 0) return undefined;
	return Math.min(nowMs, ...Object.values(burst).map(({ firstAtMs }) => firstAtMs)) + limits.keepTryingMs;
}

function retryCaseOf(failure: Failure, situation: Situation): RetryCase {
	const { burst, active, nowMs, hasAnswered, expectedSpellMs, random, limits } = situation;
	const { failures = {}, firstAtMs = nowMs, delayedMs = 0 }: Partial<Tries> = burst[keyOf(active)] ?? {};
	const endMs = deadlineMs(situation);
	const leftMs = endMs === undefined ? undefined : endMs - nowMs;
	const retry = (failures[failure.class] ?? 0) + 1;
	return {
		failure,
		retry,
		failedMs: nowMs - firstAtMs,
		delayedMs,
		leftMs,
		hasAnswered,
		expectedSpellMs,
		random,
		limits,
	};
}

function triesAfter(retryCase: RetryCase, { burst, active, primary, nowMs }: Situation, isOffline: boolean): Tries {
	const { failure, retry, failedMs, delayedMs } = retryCase;
	// Asking a server that is loading uses up no retry.
	const count = isLoading(retryCase) ? Math.min(retry, 4) : retry;
	const failures = { ...burst[keyOf(active)]?.failures, [failure.class]: count };
	const counted = { target: active, failures, firstAtMs: nowMs - failedMs, lastAtMs: nowMs, last: failure };
	const delayMs = retryDelayMs(retryCase);
	if (delayMs === undefined) return { ...counted, delayedMs };
	// Offline, each round starts with the primary, so that it is the first to see the network return.
	const leader = Object.values(burst).find(({ target }) => nameOf(target) === primary);
	const roundAtMs = isOffline && nameOf(active) !== primary ? leader?.readyAtMs : undefined;
	return { ...counted, delayedMs: delayedMs + delayMs, readyAtMs: roundAtMs ?? nowMs + delayMs };
}

function choose(
	retryCase: RetryCase,
	situation: Situation,
	tries: Tries | undefined,
	healthy: Candidate | undefined,
): StepAfterFailure {
	const { failure, retry, limits, random } = retryCase;
	const { nowMs } = situation;
	if (failure.class === "context_overflow" && situation.mayCompact && retry === 1) {
		return { action: "hand_over", to: "compaction", reason: "pi compacts the conversation and tries again" };
	}
	if (tries?.readyAtMs !== undefined && isWorthStaying(retryCase, situation, tries, healthy)) {
		return retryStep(retryCase, tries.readyAtMs, "this model is worth another try", nowMs);
	}
	const isRefusal = failure.class === "content_policy" && !limits.leavesOnRefusal && !failure.isOutage;
	const mayLeave = !isRefusal && failure.class !== "truncated";
	const next = healthy ? { candidate: healthy, atMs: nowMs } : firstToReopen(situation);
	if (mayLeave && next) {
		if (isActive(next.candidate, situation))
			return retryStep(retryCase, next.atMs, "no other model is ready sooner", nowMs);
		const reason = healthy ? "it is the next that is ready" : "it is the first to reopen";
		return switchTo(next.candidate, next.atMs, reason, skips(situation, next.candidate));
	}
	if (failure.doubtful && !failure.isOutage && !failure.retryForbidden && retry <= limits.piRetries) {
		const atMs = nowMs + backoffMs(limits.piBackoff, retry, random);
		const reason = "pi alone would retry it";
		return { action: "retry", atMs, retry, maxRetries: limits.piRetries, nudge: false, reason };
	}
	const reason = isRefusal ? "a refusal is not retried or taken to another model" : whyNoRetry(retryCase);
	if (!mayLeave) return { action: "stop", skipped: [], reason };
	const resets = situation.candidates.flatMap((one) =>
		one.cooldown?.stated && !one.unusable && !isActive(one, situation)
			? { model: labelOf(one.target), atMs: one.cooldown.untilMs }
			: [],
	);
	return {
		action: "stop",
		skipped: skips(situation, undefined),
		reason,
		reopening: earliest(resets, ({ atMs }) => atMs),
	};
}

function retryStep(retryCase: RetryCase, atMs: number, reason: string, nowMs: number): Retry {
	const { failure, retry, limits } = retryCase;
	const isGraceOnly = failure.class === "quota" && limits.quotaMaxWaitMs === 0;
	const maxRetries = isGraceOnly ? retry : Math.max(retry, limits.maxRetries[failure.class]);
	// One empty or broken reply is mostly chance, and needs no word.
	const nudge = failure.nudge !== undefined && (!["empty", "transient"].includes(failure.class) || retry > 1);
	const leftMs = timeLeftMs(retryCase);
	const deadline = leftMs === undefined ? {} : { deadlineMs: nowMs + leftMs };
	return { action: "retry", atMs, retry, maxRetries, nudge, reason, ...deadline };
}

/** A switch loses the prompt cache, so a short wait beats one. */
function isWorthStaying(
	retryCase: RetryCase,
	situation: Situation,
	tries: Tries,
	healthy: Candidate | undefined,
): boolean {
	const { failure, retry, limits } = retryCase;
	if (failure.trait === "slow") return false;
	switch (failure.class) {
		case "rate_limit":
			return tries.delayedMs <= limits.patienceMs;
		case "quota": {
			const hasOtherAccount = healthy !== undefined && nameOf(healthy.target) === nameOf(situation.active);
			return failure.waitMs !== undefined && tries.delayedMs <= limits.quotaPatienceMs && !hasOtherAccount;
		}
		case "transient":
		case "unknown":
			if (isLoading(retryCase)) return retryCase.failedMs + (failure.waitMs ?? 0) <= limits.patienceMs;
			return retry === 1 && (failure.waitMs ?? 0) <= limits.patienceMs && !situation.isFlaky;
		default:
			return retry <= limits.maxRetries[failure.class];
	}
}

/** Declared windows can be wrong, so a model that seems no larger is tried last and not ruled out. */
function rankForOverflow(failure: Failure, situation: Situation): readonly Candidate[] {
	const { candidates } = situation;
	if (failure.class !== "context_overflow" || failure.trait === "over_budget") return candidates;
	const overflowed = candidates.find((candidate) => isActive(candidate, situation))?.contextWindow ?? 0;
	return candidates.map((candidate) =>
		candidate.contextWindow > overflowed
			? candidate
			: { ...candidate, drawback: candidate.drawback ?? "has no larger context window" },
	);
}

function firstToReopen(situation: Situation): { candidate: Candidate; atMs: number } | undefined {
	const { active, candidates, burst, nowMs } = situation;
	const others = alternatives(situation);
	const contenders = candidates.filter((candidate) => isActive(candidate, situation) || others.includes(candidate));
	if (contenders.length === others.length) contenders.push({ target: active, contextWindow: 0 });
	const options = contenders.flatMap((candidate) => {
		const atMs = isActive(candidate, situation)
			? triesOf(candidate, burst)?.readyAtMs
			: reopensAtMs(candidate, situation);
		return atMs === undefined ? [] : [{ candidate, atMs: Math.max(nowMs, atMs) }];
	});
	// A cooldown that we guessed steers, but keeps no target from its turn once the others have failed.
	const unasked = others.find((other) => other.cooldown?.stated === false && !triesOf(other, burst));
	if (unasked) return { candidate: unasked, atMs: nowMs };
	const endMs = deadlineMs(situation) ?? Number.POSITIVE_INFINITY;
	return earliest(
		options.filter(({ atMs }) => atMs <= Math.max(nowMs, endMs)),
		({ atMs }) => atMs,
	);
}

function reopensAtMs(candidate: Candidate, { burst, limits, nowMs }: Situation): number | undefined {
	const { cooldown } = candidate;
	const readyAtMs = triesOf(candidate, burst)?.readyAtMs;
	if (!cooldown) return readyAtMs;
	if (!cooldown.stated) return readyAtMs ?? cooldown.probeAtMs;
	const longestMs = limits.keepTryingMs || longestQuotaWaitMs(limits, triesOf(candidate, burst)?.failures.quota);
	const mayWait = passesWithTime(cooldown.cause) || cooldown.untilMs - nowMs <= longestMs;
	return mayWait ? Math.max(readyAtMs ?? 0, cooldown.untilMs) : undefined;
}
