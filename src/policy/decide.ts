import { type Failure, type FailureClass, passesWithTime } from "../failure/failure.ts";
import { type Burst, failuresOf, type Standing, withFallback, withStanding } from "./burst.ts";
import { type Candidate, earliest, type Field, firstHealthy, ruledOut } from "./candidates.ts";
import type { Decision, Skip } from "./decision.ts";
import { backoffMs, type Limits } from "./limits.ts";

export interface Situation extends Field {
	/** From 0 up to 1. */
	random: number;
	limits: Limits;
	/** Whether pi can still compact for an overflow, or a summary is waiting to be applied. */
	compaction: "possible" | "ready" | "spent";
}

export interface Verdict {
	decision: Decision;
	burst: Burst;
	/** Whose fault the failure is taken to be. Only a model's own fault is held against it beyond this prompt. */
	blame: "model" | "request" | "network";
}

interface Option {
	candidate: Candidate;
	atMs: number;
}

const MODEL_FAULTS: readonly FailureClass[] = [
	"rate_limit",
	"transient",
	"quota",
	"auth",
	"model_unavailable",
	"stalled",
];

export function decide(failure: Failure, before: Situation): Verdict {
	const offline = isOffline(failure, before);
	const standing = standingAfter(failure, before, offline);
	const situation = { ...before, burst: withStanding(before.burst, before.active, standing) };
	const decision = choose(failure, situation, standing, offline);
	const toFallback = decision.action === "switch" && decision.model !== before.primary;
	return {
		decision,
		burst: toFallback ? withFallback(situation.burst, decision.model) : situation.burst,
		blame: offline ? "network" : MODEL_FAULTS.includes(failure.class) ? "model" : "request",
	};
}

/** Several models were tried and none could be reached. */
function isOffline(failure: Failure, { burst, active }: Situation): boolean {
	const others = Object.entries(burst.standings).filter(([model]) => model !== active);
	const lastFailures = [failure, ...others.map(([, { last }]) => last)];
	return others.length > 0 && lastFailures.every(({ trait }) => trait === "unreachable");
}

function standingAfter(failure: Failure, situation: Situation, offline: boolean): Standing {
	const { burst, active, primary, nowMs } = situation;
	const earlier = burst.standings[active];
	const retry = failuresOf(burst, active, failure.class) + 1;
	const counted = { failures: { ...earlier?.failures, [failure.class]: retry }, last: failure };
	const delayedMs = earlier?.delayedMs ?? 0;
	const delayMs = retryDelayMs(failure, retry, delayedMs, situation);
	if (delayMs === undefined) return { ...counted, delayedMs };
	// Offline, each round starts with the primary, so that it is the first to see the network return.
	const roundAtMs = offline && active !== primary ? burst.standings[primary]?.readyAtMs : undefined;
	return { ...counted, delayedMs: delayedMs + delayMs, readyAtMs: roundAtMs ?? nowMs + delayMs };
}

/** The delay before the same model may be asked again, if it may. */
function retryDelayMs(failure: Failure, retry: number, delayedMs: number, situation: Situation): number | undefined {
	const { limits, random } = situation;
	if (failure.class === "context_overflow" && situation.compaction === "ready") return 0;
	if (failure.retryForbidden || retry > limits.maxRetries[failure.class]) return undefined;
	switch (failure.class) {
		case "quota":
			return failure.waitMs && delayedMs + failure.waitMs <= limits.quotaMaxWaitMs ? failure.waitMs : undefined;
		case "rate_limit":
			return failure.waitMs ?? backoffMs(limits.rateLimitBackoff, retry, random);
		case "empty":
			return retry === 1 ? 0 : backoffMs(limits.transientBackoff, retry - 1, random);
		case "stalled":
		case "truncated":
			return 0;
		default:
			return failure.waitMs ?? backoffMs(limits.transientBackoff, retry, random);
	}
}

function choose(failure: Failure, situation: Situation, standing: Standing, offline: boolean): Decision {
	const { active, limits, burst, nowMs } = situation;
	const retry = failuresOf(burst, active, failure.class);
	const retryAt = (atMs: number, reason: string): Decision => ({
		action: "retry",
		atMs,
		retry,
		maxRetries: Math.max(retry, limits.maxRetries[failure.class]),
		nudge: failure.class === "truncated" || (failure.class === "empty" && retry > 1),
		reason,
	});

	if (failure.class === "content_policy") {
		return { action: "stop", skipped: [], reason: "a refusal is not retried or taken to another model" };
	}
	if (failure.class === "context_overflow" && situation.compaction === "possible" && retry === 1) {
		return { action: "hand_over", to: "compaction", reason: "pi compacts the conversation and tries again" };
	}
	if (standing.readyAtMs !== undefined && !offline && isWorthStaying(failure, standing, retry, limits)) {
		return retryAt(standing.readyAtMs, "this model is worth another try");
	}
	if (failure.class === "truncated") return { action: "stop", skipped: [], reason: whyNoRetry(failure, limits) };

	const field = { ...situation, candidates: rankForOverflow(failure, situation) };
	const others = field.candidates.filter(
		(other) => other.model !== active && !ruledOut(other, field, limits.maxFallbacks),
	);
	const healthy = firstHealthy(others, burst);
	const next = healthy ? { candidate: healthy, atMs: nowMs } : firstToReopen(others, field, standing);
	const skipped = skips(field, next?.candidate);
	if (!next) return { action: "stop", skipped, reason: whyNoRetry(failure, limits) };
	const { model, drawback } = next.candidate;
	if (model === active) return retryAt(next.atMs, "no other model is ready sooner");
	const reason = healthy ? "it is the next model that is ready" : "it is the first model to reopen";
	return { action: "switch", atMs: next.atMs, model, skipped, drawback, reason };
}

/** A switch loses the prompt cache, so a short wait beats one. */
function isWorthStaying(failure: Failure, standing: Standing, retry: number, limits: Limits): boolean {
	switch (failure.class) {
		case "rate_limit":
			return standing.delayedMs <= limits.patienceMs;
		case "transient":
		case "unknown":
			return retry === 1 && (failure.waitMs ?? 0) <= limits.patienceMs;
		default:
			return failure.class !== "quota";
	}
}

/** Declared windows can be wrong, so a model that seems no larger is tried last and not ruled out. */
function rankForOverflow(failure: Failure, { candidates, active }: Situation): readonly Candidate[] {
	if (failure.class !== "context_overflow" || failure.trait === "over_budget") return candidates;
	const overflowed = candidates.find(({ model }) => model === active)?.contextWindow ?? 0;
	return candidates.map((candidate) =>
		candidate.contextWindow > overflowed ? candidate : { drawback: "has no larger context window", ...candidate },
	);
}

function firstToReopen(others: readonly Candidate[], situation: Situation, standing: Standing): Option | undefined {
	const { active, candidates, nowMs } = situation;
	const contenders = candidates.filter((candidate) => candidate.model === active || others.includes(candidate));
	if (!contenders.some(({ model }) => model === active)) contenders.push({ model: active, contextWindow: 0 });
	const options = contenders.flatMap((candidate) => {
		const atMs = candidate.model === active ? standing.readyAtMs : reopensAtMs(candidate, situation);
		return atMs === undefined ? [] : [{ candidate, atMs: Math.max(nowMs, atMs) }];
	});
	// A cooldown that we guessed steers, but does not end a run while the model has not been asked.
	const unasked = others.find(({ model, closure }) => closure && !closure.stated && !situation.burst.standings[model]);
	const withRetries = options.some(
		({ candidate }) => candidate.closure?.stated || situation.burst.standings[candidate.model],
	);
	if (unasked && !withRetries) return { candidate: unasked, atMs: nowMs };
	return earliest(options, ({ atMs }) => atMs);
}

function reopensAtMs({ model, closure }: Candidate, { burst, limits, nowMs }: Situation): number | undefined {
	const readyAtMs = burst.standings[model]?.readyAtMs;
	if (!closure) return readyAtMs;
	if (!closure.stated) return readyAtMs ?? closure.probeAtMs;
	const mayWait = passesWithTime(closure.cause) || closure.untilMs - nowMs <= limits.quotaMaxWaitMs;
	return mayWait ? Math.max(readyAtMs ?? 0, closure.untilMs) : undefined;
}

/** The models ahead of the chosen one that were passed over, or all of them if none was chosen. */
function skips(situation: Situation, chosen: Candidate | undefined): Skip[] {
	const { candidates, burst, limits } = situation;
	const position = candidates.findIndex(({ model }) => model === chosen?.model);
	return candidates
		.slice(0, position < 0 ? undefined : position)
		.filter(({ model }) => !burst.standings[model])
		.map((candidate) => ({
			model: candidate.model,
			reason:
				ruledOut(candidate, situation, limits.maxFallbacks) ??
				(candidate.closure ? "cooling down" : (candidate.drawback ?? "")),
		}));
}

function whyNoRetry(failure: Failure, limits: Limits): string {
	if (failure.retryForbidden) return "the provider forbids a retry";
	if (failure.class === "context_overflow") return "compaction cannot make room";
	if (failure.class === "quota") return "the quota does not return soon enough";
	const maxRetries = limits.maxRetries[failure.class];
	if (maxRetries > 0) return maxRetries === 1 ? "its one retry is used up" : `all ${maxRetries} retries are used up`;
	const neverRetried: readonly FailureClass[] = ["auth", "model_unavailable", "invalid_request"];
	return neverRetried.includes(failure.class) ? "a retry would fail the same way" : "retries are off";
}
