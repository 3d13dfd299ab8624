import { type Failure, type FailureClass, passesWithTime } from "../failure/failure.ts";
import type { Retry, StepAfterFailure } from "../step.ts";
import { keyOf, nameOf } from "../target.ts";
import {
	alternatives,
	type Candidate,
	earliest,
	failuresOf,
	firstHealthy,
	isActive,
	labelOf,
	type PolicyInput,
	ruledOut,
	skips,
	switchTo,
} from "./candidates.ts";
import type { FailureHistory, TargetFailures } from "./failure-history.ts";
import { bestOption, type Option } from "./options.ts";
import {
	isLoading,
	isPiStillTrying,
	longestQuotaWaitMs,
	type RetryInput,
	retryDelayMs,
	timeLeftMs,
	whyNoRetry,
} from "./retry-delay.ts";

/** What is open for a failure, apart from waiting and leaving. */
export interface Prospects {
	/** Whether pi can still compact for an overflow. */
	mayCompact: boolean;
	options?: readonly Option[];
	/** The target has been left over a rejection before, so this time it gets its chance. */
	isSecondRejection?: boolean;
}

export interface Situation extends PolicyInput, Prospects {
	/** From 0 up to 1. */
	random: number;
	/** The active target's provider has answered in this session. */
	hasAnswered: boolean;
	/** The active target has failed so many of its recent requests that a retry is not worth the wait. */
	isFlaky: boolean;
	/** How long the active target is likely to fail for, going by the request before. */
	expectedSpellMs?: number;
}

export interface Verdict {
	step: StepAfterFailure;
	/** Present if the step takes it. The failure then uses up no retry. */
	option?: Option;
	burst: FailureHistory;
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
	const input = retryInputOf(failure, before);
	const option = bestOption(before.options ?? [], input);
	const tries = { ...triesAfter(input, before, isOffline), hasOption: option && !option.isLongShot };
	const situation = {
		...before,
		burst: { ...before.burst, [key]: tries },
		candidates: rankForOverflow(failure, before),
	};
	const healthy = firstHealthy(alternatives(situation), situation.burst);
	const hasAlternative = healthy !== undefined;
	if (option && isBest(option, input, situation, healthy)) {
		const { delayMs = 0, description: reason, name: repair } = option;
		const { retry } = input;
		const step: Retry = {
			action: "retry",
			atMs: before.nowMs + delayMs,
			retry,
			maxRetries: retry,
			nudge: false,
			reason,
			repair,
		};
		return { step, option, burst: before.burst, blame: "request", hasAlternative };
	}
	const isTargets = TARGET_FAULTS.includes(failure.class) && failure.trait !== "long_context";
	return {
		step: choose(input, situation, isOffline ? undefined : tries, healthy),
		burst: situation.burst,
		blame: isOffline ? "network" : isTargets ? "target" : "request",
		hasAlternative,
	};
}

/** The order is: a change that loses nothing; a healthy fallback; waiting for another model; the smallest loss. */
function isBest(
	{ kind, loss, isProven }: Option,
	input: RetryInput,
	situation: Situation,
	healthy: Candidate | undefined,
): boolean {
	const { failure, limits } = input;
	const isLooking = kind === "resend" || kind === "diagnose";
	if (loss === "none" && !isLooking) return true;
	if (loss !== "content" && (isProven || situation.isSecondRejection)) return true;
	if (failure.trait === "outgrown" || !mayLeave(input)) return true;
	if (isLooking && isForPi(input, situation)) return false;
	if (healthy) return healthy.drawback !== undefined;
	const next = isLooking
		? undefined
		: firstToReopen(
				situation,
				alternatives(situation).filter(({ drawback }) => !drawback),
			);
	return !next || (loss === "quality" && next.atMs - situation.nowMs > limits.patienceMs);
}

function isForPi({ failure, retry }: RetryInput, { mayCompact }: Situation): boolean {
	return failure.class === "context_overflow" && mayCompact && retry === 1;
}

function isRefusal({ failure, limits }: RetryInput): boolean {
	return failure.class === "content_policy" && !limits.leavesOnRefusal && !failure.isOutage;
}

function mayLeave(input: RetryInput): boolean {
	return !isRefusal(input) && input.failure.class !== "truncated";
}

/** When the user's time for trying ends, counted from the first failure. */
export function deadlineMs({
	burst,
	limits,
	nowMs,
}: Pick<PolicyInput, "burst" | "limits" | "nowMs">): number | undefined {
	if (limits.keepTryingMs === 0) return undefined;
	return Math.min(nowMs, ...Object.values(burst).map(({ firstAtMs }) => firstAtMs)) + limits.keepTryingMs;
}

export function retryInputOf(
	failure: Failure,
	situation: Pick<Situation, "burst" | "active" | "nowMs" | "hasAnswered" | "expectedSpellMs" | "random" | "limits">,
): RetryInput {
	const { burst, active, nowMs, hasAnswered, expectedSpellMs, random, limits } = situation;
	const { failures = {}, firstAtMs = nowMs, delayedMs = 0 }: Partial<TargetFailures> = burst[keyOf(active)] ?? {};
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

function triesAfter(
	input: RetryInput,
	{ burst, active, primary, nowMs }: Situation,
	isOffline: boolean,
): TargetFailures {
	const { failure, retry, failedMs, delayedMs } = input;
	// Asking a server that is loading uses up no retry.
	const count = isLoading(input) ? Math.min(retry, 4) : retry;
	const failures = { ...burst[keyOf(active)]?.failures, [failure.class]: count };
	const counted = { target: active, failures, firstAtMs: nowMs - failedMs, lastAtMs: nowMs, last: failure };
	const delayMs = retryDelayMs(input);
	if (delayMs === undefined) return { ...counted, delayedMs };
	// Offline, each round starts with the primary, so that it is the first to see the network return.
	const leader = Object.values(burst).find(({ target }) => nameOf(target) === primary);
	const roundAtMs = isOffline && nameOf(active) !== primary ? leader?.readyAtMs : undefined;
	return { ...counted, delayedMs: delayedMs + delayMs, readyAtMs: roundAtMs ?? nowMs + delayMs };
}

function choose(
	input: RetryInput,
	situation: Situation,
	tries: TargetFailures | undefined,
	healthy: Candidate | undefined,
): StepAfterFailure {
	const { nowMs, candidates, burst } = situation;
	if (isForPi(input, situation)) {
		return { action: "hand_over", to: "compaction", reason: "pi compacts the conversation and tries again" };
	}
	if (tries?.readyAtMs !== undefined && (!mayLeave(input) || isWorthStaying(input, situation, tries, healthy))) {
		return retryStep(input, tries.readyAtMs, "this model is worth another try", nowMs);
	}
	const reason = isRefusal(input) ? "a refusal is not retried or taken to another model" : whyNoRetry(input);
	if (!mayLeave(input)) return { action: "stop", skipped: [], reason };
	const open = alternatives(situation);
	const contenders = candidates.filter((one) => isActive(one, situation) || open.includes(one));
	if (contenders.length === open.length) contenders.push({ target: situation.active, contextWindow: 0 });
	const next = healthy ? { candidate: healthy, atMs: nowMs } : firstToReopen(situation, contenders);
	if (next) {
		if (isActive(next.candidate, situation))
			return retryStep(input, next.atMs, "no other model is ready sooner", nowMs);
		const why = healthy ? "it is the next that is ready" : "it is the first to reopen";
		return switchTo(next.candidate, next.atMs, why, skips(situation, next.candidate));
	}
	const others = candidates.filter((one) => !isActive(one, situation));
	const curable = others.find((one) => !one.unusable && failuresOf(one, burst)?.hasOption);
	if (curable) return switchTo(curable, nowMs, "it may yet be repaired");
	const small = others.find(
		(one) =>
			one.mayFit &&
			!one.cooldown?.stated &&
			!failuresOf(one, burst) &&
			!ruledOut({ ...one, unusable: undefined }, situation),
	);
	if (small)
		return switchTo({ ...small, drawback: "has to compact the conversation" }, nowMs, "it is the only one left");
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

function retryStep(input: RetryInput, atMs: number, reason: string, nowMs: number): Retry {
	const { failure, retry, limits } = input;
	const isGraceOnly = failure.class === "quota" && limits.quotaMaxWaitMs === 0;
	const budget = failure.doubtful ? limits.piRetries : isGraceOnly ? 0 : limits.maxRetries[failure.class];
	const maxRetries = Math.max(retry, budget);
	// One empty reply is mostly chance, and so are the errors that pi alone would sit out.
	const isChance =
		failure.class === "transient" ? retry === 1 || isPiStillTrying(input) : failure.class === "empty" && retry === 1;
	const nudge = failure.nudge !== undefined && !isChance;
	const leftMs = timeLeftMs(input);
	const deadline = leftMs === undefined ? {} : { deadlineMs: nowMs + leftMs };
	return { action: "retry", atMs, retry, maxRetries, nudge, reason, ...deadline };
}

/** A switch loses the prompt cache, so a short wait beats one. */
function isWorthStaying(
	input: RetryInput,
	situation: Situation,
	tries: TargetFailures,
	healthy: Candidate | undefined,
): boolean {
	const { failure, retry, limits } = input;
	if (failure.trait === "slow") return false;
	if (failure.isAwaited || (situation.isSecondRejection && isPiStillTrying(input))) return true;
	switch (failure.class) {
		case "rate_limit":
			return tries.delayedMs <= limits.patienceMs;
		case "quota": {
			const hasOtherAccount = healthy !== undefined && nameOf(healthy.target) === nameOf(situation.active);
			return failure.waitMs !== undefined && tries.delayedMs <= limits.quotaPatienceMs && !hasOtherAccount;
		}
		case "transient":
		case "unknown":
			if (isLoading(input)) return input.failedMs + (failure.waitMs ?? 0) <= limits.patienceMs;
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

function firstToReopen(
	situation: Situation,
	contenders: readonly Candidate[],
): { candidate: Candidate; atMs: number } | undefined {
	const { burst, nowMs } = situation;
	const options = contenders.flatMap((candidate) => {
		const atMs = isActive(candidate, situation)
			? failuresOf(candidate, burst)?.readyAtMs
			: reopensAtMs(candidate, situation);
		return atMs === undefined ? [] : [{ candidate, atMs: Math.max(nowMs, atMs) }];
	});
	// A cooldown that we guessed steers, but keeps no target from its turn once the others have failed.
	const unasked = contenders.find((other) => other.cooldown?.stated === false && !failuresOf(other, burst));
	if (unasked) return { candidate: unasked, atMs: nowMs };
	const endMs = deadlineMs(situation) ?? Number.POSITIVE_INFINITY;
	return earliest(
		options.filter(({ atMs }) => atMs <= Math.max(nowMs, endMs)),
		({ atMs }) => atMs,
	);
}

function reopensAtMs(candidate: Candidate, { burst, limits, nowMs }: Situation): number | undefined {
	const { cooldown } = candidate;
	const readyAtMs = failuresOf(candidate, burst)?.readyAtMs;
	if (!cooldown) return readyAtMs;
	if (!cooldown.stated) return readyAtMs ?? cooldown.probeAtMs;
	const longestMs = limits.keepTryingMs || longestQuotaWaitMs(limits, failuresOf(candidate, burst)?.failures.quota);
	const mayWait = passesWithTime(cooldown.cause) || cooldown.untilMs - nowMs <= longestMs;
	return mayWait ? Math.max(readyAtMs ?? 0, cooldown.untilMs) : undefined;
}
