import { type Failure, type FailureClass, passesWithTime } from "../failure/failure.ts";
import type { Incident } from "../incident.ts";
import type { Retry, StepAfterFailure, Stop, Switch } from "../step.ts";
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
import type { Proposal } from "./proposal.ts";
import { bestProposal } from "./proposal.ts";
import {
	isLoading,
	isPiStillTrying,
	longestQuotaWaitMs,
	type RetryInput,
	retryDelayMs,
	timeLeftMs,
	whyNoRetry,
} from "./retry-delay.ts";

export interface DecisionInput extends PolicyInput, Pick<Incident, "mayCompact" | "windowTokens"> {
	proposals?: readonly Proposal[];
	/** From 0 up to 1. */
	random: number;
	/** The active target's provider has answered in this session. */
	hasAnswered: boolean;
	/** The active target has failed so many of its recent requests that a retry is not worth the wait. */
	isFlaky: boolean;
}

export interface Decision {
	step: StepAfterFailure;
	/** All that were made, and the one that the step takes. The failure then uses up no retry. */
	proposals: readonly Proposal[];
	proposal?: Proposal;
	history: FailureHistory;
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

/** Chooses among the proposals, a retry, a switch and a stop, for a failure of the active target. */
export function decide(failure: Failure, before: DecisionInput): Decision {
	const { proposals = [], nowMs } = before;
	const blame = blameFor(failure, before);
	const retrying = retryInputOf(failure, before);
	const proposal = bestProposal(proposals, retrying);
	const own = {
		...failuresAfter(retrying, before, blame === "network"),
		hasProposal: proposal && !proposal.isLongShot,
	};
	const input = {
		...before,
		history: { ...before.history, [keyOf(before.active)]: own },
		candidates: rankForOverflow(failure, before),
	};
	const healthy = firstHealthy(alternatives(input), input.history);
	const known = { proposals, hasAlternative: healthy !== undefined };
	if (proposal && beatsSwitching(proposal, retrying, input, healthy)) {
		const { delayMs = 0, description: reason, name: repair } = proposal;
		const { retry } = retrying;
		const step: Retry = {
			action: "retry",
			atMs: nowMs + delayMs,
			retry,
			maxRetries: retry,
			nudge: false,
			reason,
			repair,
		};
		return { ...known, step, proposal, history: before.history, blame: "request" };
	}
	const step = retrySwitchOrStop(retrying, input, blame === "network" ? undefined : own, healthy);
	return { ...known, step, history: input.history, blame };
}

/** If several targets have been tried and none could be reached, it is this machine that is offline. */
function blameFor(failure: Failure, { history, active }: DecisionInput): Decision["blame"] {
	const others = Object.entries(history).flatMap(([key, { last }]) => (key === keyOf(active) ? [] : last));
	if (others.length > 0 && [failure, ...others].every(({ trait }) => trait === "unreachable")) return "network";
	return TARGET_FAULTS.includes(failure.class) && failure.trait !== "long_context" ? "target" : "request";
}

/** The order is: a change that loses nothing; a healthy fallback; waiting for another model; the smallest loss. */
function beatsSwitching(
	{ kind, loss, isProven, isOverdue }: Proposal,
	retrying: RetryInput,
	input: DecisionInput,
	healthy: Candidate | undefined,
): boolean {
	const { failure, limits } = retrying;
	if (kind === "change" && loss === "none") return true;
	if (loss !== "content" && (isProven || isOverdue)) return true;
	if (failure.trait === "outgrown" || !mayLeave(retrying)) return true;
	if (isForPi(retrying, input)) return false;
	if (healthy) return healthy.drawback !== undefined;
	if (kind !== "change") return true;
	const next = firstAvailable(
		input,
		alternatives(input).filter(({ drawback }) => !drawback),
	);
	return !next || (loss === "quality" && next.atMs - input.nowMs > limits.patienceMs);
}

/** pi compacts once for an overflow. A change that a remedy proposes loses less, and an experiment can wait. */
function isForPi({ failure, retry }: RetryInput, { mayCompact = false, proposals = [] }: DecisionInput): boolean {
	const hasChange = proposals.some(({ kind }) => kind === "change");
	return failure.class === "context_overflow" && mayCompact && retry === 1 && !hasChange;
}

function isRefusal({ failure, limits }: RetryInput): boolean {
	return failure.class === "content_policy" && !limits.leavesOnRefusal && !failure.isOutage;
}

function mayLeave(retrying: RetryInput): boolean {
	return !isRefusal(retrying) && retrying.failure.class !== "truncated";
}

/** When the user's time for trying ends, counted from the first failure. */
export function deadlineMs({
	history,
	limits,
	nowMs,
}: Pick<PolicyInput, "history" | "limits" | "nowMs">): number | undefined {
	if (limits.keepTryingMs === 0) return undefined;
	return Math.min(nowMs, ...Object.values(history).map(({ firstAtMs }) => firstAtMs)) + limits.keepTryingMs;
}

export function retryInputOf(
	failure: Failure,
	input: Pick<DecisionInput, "history" | "active" | "nowMs" | "hasAnswered" | "random" | "limits">,
): RetryInput {
	const { history, active, nowMs, hasAnswered, random, limits } = input;
	const { failures = {}, firstAtMs = nowMs, delayedMs = 0 }: Partial<TargetFailures> = history[keyOf(active)] ?? {};
	const endMs = deadlineMs(input);
	const leftMs = endMs === undefined ? undefined : endMs - nowMs;
	const retry = (failures[failure.class] ?? 0) + 1;
	return {
		failure,
		retry,
		failedMs: nowMs - firstAtMs,
		delayedMs,
		leftMs,
		hasAnswered,
		random,
		limits,
	};
}

function failuresAfter(
	retrying: RetryInput,
	{ history, active, primary, nowMs }: DecisionInput,
	isOffline: boolean,
): TargetFailures {
	const { failure, retry, failedMs, delayedMs } = retrying;
	// Asking a server that is loading uses up no retry.
	const count = isLoading(retrying) ? Math.min(retry, 4) : retry;
	const failures = { ...history[keyOf(active)]?.failures, [failure.class]: count };
	const counted = { target: active, failures, firstAtMs: nowMs - failedMs, lastAtMs: nowMs, last: failure };
	const delayMs = retryDelayMs(retrying);
	if (delayMs === undefined) return { ...counted, delayedMs };
	// Offline, each round starts with the primary, so that it is the first to see the network return.
	const leader = Object.values(history).find(({ target }) => nameOf(target) === primary);
	const roundAtMs = isOffline && nameOf(active) !== primary ? leader?.readyAtMs : undefined;
	return { ...counted, delayedMs: delayedMs + delayMs, readyAtMs: roundAtMs ?? nowMs + delayMs };
}

function retrySwitchOrStop(
	retrying: RetryInput,
	input: DecisionInput,
	own: TargetFailures | undefined,
	healthy: Candidate | undefined,
): StepAfterFailure {
	const { nowMs } = input;
	if (isForPi(retrying, input))
		return { action: "hand_over", to: "compaction", reason: "pi compacts the conversation and tries again" };
	if (own?.readyAtMs !== undefined && (!mayLeave(retrying) || isWorthStaying(retrying, input, own, healthy)))
		return retryStep(retrying, own.readyAtMs, "this model is worth another try", nowMs);
	const reason = isRefusal(retrying) ? "a refusal is not retried or taken to another model" : whyNoRetry(retrying);
	if (!mayLeave(retrying)) return { action: "stop", skipped: [], reason };
	if (healthy) return switchTo(healthy, nowMs, "it is the next that is ready", skips(input, healthy));
	const next = firstAvailable(input, contenders(input));
	if (!next) return lastResort(input) ?? stop(input, reason);
	if (isActive(next.candidate, input)) return retryStep(retrying, next.atMs, "no other model is ready sooner", nowMs);
	return switchTo(next.candidate, next.atMs, "it is the first to reopen", skips(input, next.candidate));
}

/** The active target and the alternatives, in the chain's order. */
function contenders(input: DecisionInput): Candidate[] {
	const others = alternatives(input);
	const listed = input.candidates.filter((one) => isActive(one, input) || others.includes(one));
	return listed.length > others.length ? listed : [...listed, { target: input.active, contextWindow: 0 }];
}

/** A target that was left before a proposal was tried on it, or one that could answer after a compaction. */
function lastResort(input: DecisionInput): Switch | undefined {
	const { candidates, history, nowMs } = input;
	const others = candidates.filter((one) => !isActive(one, input));
	const repairable = others.find((one) => !one.unusable && failuresOf(one, history)?.hasProposal);
	if (repairable) return switchTo(repairable, nowMs, "it may yet be repaired");
	const small = others.find(
		(one) =>
			one.mayFit &&
			!one.cooldown?.stated &&
			!failuresOf(one, history) &&
			!ruledOut({ ...one, unusable: undefined }, input),
	);
	return small && switchTo({ ...small, drawback: "has to compact the conversation" }, nowMs, "it is the only one left");
}

function stop(input: DecisionInput, reason: string): Stop {
	const resets = input.candidates.flatMap((one) =>
		one.cooldown?.stated && !one.unusable && !isActive(one, input)
			? { model: labelOf(one.target), atMs: one.cooldown.untilMs }
			: [],
	);
	return { action: "stop", skipped: skips(input, undefined), reason, reopening: earliest(resets, ({ atMs }) => atMs) };
}

function retryStep(retrying: RetryInput, atMs: number, reason: string, nowMs: number): Retry {
	const { failure, retry, limits } = retrying;
	const isGraceOnly = failure.class === "quota" && limits.quotaMaxWaitMs === 0;
	const ownBudget = isGraceOnly ? 0 : limits.maxRetries[failure.class];
	const maxRetries = Math.max(retry, failure.doubtful ? limits.piRetries : ownBudget);
	// One empty reply is mostly chance, and so are the errors that pi alone would sit out.
	const isChance =
		failure.class === "transient" ? retry === 1 || isPiStillTrying(retrying) : failure.class === "empty" && retry === 1;
	const nudge = failure.nudge !== undefined && !isChance;
	const leftMs = timeLeftMs(retrying);
	const deadline = leftMs === undefined ? {} : { deadlineMs: nowMs + leftMs };
	return { action: "retry", atMs, retry, maxRetries, nudge, reason, ...deadline };
}

/** A switch loses the prompt cache, so a short wait beats one. */
function isWorthStaying(
	retrying: RetryInput,
	input: DecisionInput,
	own: TargetFailures,
	healthy: Candidate | undefined,
): boolean {
	const { failure, retry, limits } = retrying;
	if (failure.trait === "slow") return false;
	if (input.proposals?.some(({ isOverdue }) => isOverdue) && isPiStillTrying(retrying)) return true;
	switch (failure.class) {
		case "rate_limit":
			return own.delayedMs <= limits.patienceMs;
		case "quota": {
			const hasOtherAccount = healthy !== undefined && nameOf(healthy.target) === nameOf(input.active);
			return failure.waitMs !== undefined && own.delayedMs <= limits.quotaPatienceMs && !hasOtherAccount;
		}
		case "transient":
		case "unknown":
			if (isLoading(retrying)) return retrying.failedMs + (failure.waitMs ?? 0) <= limits.patienceMs;
			return retry === 1 && (failure.waitMs ?? 0) <= limits.patienceMs && !input.isFlaky;
		default:
			return retry <= limits.maxRetries[failure.class];
	}
}

/** Declared windows can be wrong, so a model that seems no larger is tried last and not ruled out. */
function rankForOverflow(failure: Failure, input: DecisionInput): readonly Candidate[] {
	const { candidates } = input;
	if (failure.class !== "context_overflow" || failure.trait === "over_budget") return candidates;
	const overflowed =
		input.windowTokens ?? candidates.find((candidate) => isActive(candidate, input))?.contextWindow ?? 0;
	return candidates.map((candidate) =>
		candidate.contextWindow > overflowed
			? candidate
			: { ...candidate, drawback: candidate.drawback ?? "has no larger context window" },
	);
}

function firstAvailable(
	input: DecisionInput,
	among: readonly Candidate[],
): { candidate: Candidate; atMs: number } | undefined {
	const { history, nowMs } = input;
	const times = among.flatMap((candidate) => {
		const atMs = isActive(candidate, input)
			? failuresOf(candidate, history)?.readyAtMs
			: availableAtMs(candidate, input);
		return atMs === undefined ? [] : [{ candidate, atMs: Math.max(nowMs, atMs) }];
	});
	// A cooldown that we guessed steers, but keeps no target from its turn once the others have failed.
	const unasked = among.find((other) => other.cooldown?.stated === false && !failuresOf(other, history));
	if (unasked) return { candidate: unasked, atMs: nowMs };
	const endMs = deadlineMs(input) ?? Number.POSITIVE_INFINITY;
	return earliest(
		times.filter(({ atMs }) => atMs <= Math.max(nowMs, endMs)),
		({ atMs }) => atMs,
	);
}

function availableAtMs(candidate: Candidate, { history, limits, nowMs }: DecisionInput): number | undefined {
	const { cooldown } = candidate;
	const readyAtMs = failuresOf(candidate, history)?.readyAtMs;
	if (!cooldown) return readyAtMs;
	if (!cooldown.stated) return readyAtMs ?? cooldown.probeAtMs;
	const longestMs =
		limits.keepTryingMs ||
		longestQuotaWaitMs(limits, cooldown.isServerFault, failuresOf(candidate, history)?.failures.quota);
	const mayWait = passesWithTime(cooldown.cause) || cooldown.untilMs - nowMs <= longestMs;
	return mayWait ? Math.max(readyAtMs ?? 0, cooldown.untilMs) : undefined;
}
