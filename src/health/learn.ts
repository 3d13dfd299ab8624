import type { Failure } from "../failure/failure.ts";
import type { Verdict } from "../policy/decide.ts";
import type { Backoff } from "../policy/limits.ts";
import { closureOf, coolDown, reopen } from "./cooldown.ts";
import { type Success, slowDown, speedUp, type Tuning } from "./pace.ts";
import { type Health, without } from "./state.ts";

export interface Setback {
	model: string;
	failure: Failure;
	verdict: Verdict;
	sentAtMs: number;
	nowMs: number;
	/** Absent where the user has stated the model's limit, so that there is none to learn. */
	backoff?: Backoff;
}

/** What a failure tells other requests and other processes. Returns `health` itself if nothing. */
export function learnFromFailure(health: Health, setback: Setback, tuning?: Tuning): Health {
	const { model, failure, verdict, sentAtMs, nowMs, backoff } = setback;
	if (verdict.blame === "request") return health;
	if (verdict.blame === "network") {
		const guessed = Object.keys(verdict.burst.standings).filter((tried) => !closureOf(health, tried, nowMs)?.stated);
		return guessed.reduce((rest, tried) => reopen(rest, tried, nowMs), health);
	}
	const stays = verdict.decision.action === "retry" && failure.waitMs === undefined;
	const cooled = stays ? health : coolDown(health, model, failure, nowMs, sentAtMs);
	if (failure.class !== "rate_limit" || !backoff) return cooled;
	return slowDown(cooled, model, { sentAtMs, nowMs, waitMs: failure.waitMs, backoff }, tuning);
}

export function learnFromSuccess(health: Health, model: string, success: Success, tuning?: Tuning): Health {
	return speedUp(reopen(health, model, success.sentAtMs), model, success, tuning);
}

/** The user knows better. */
export function forget(health: Health, model: string): Health {
	const reopened = reopen(health, model, Number.POSITIVE_INFINITY);
	return health.lanes[model] ? { ...reopened, lanes: without(health.lanes, model) } : reopened;
}
