import { type Success, slowDown, speedUp } from "../../features/pace/adaptive-rate.ts";
import { concurrencyAfterReply, concurrencyAfterThrottle, limitOf } from "../../features/pace/concurrency-limit.ts";
import type { PlanWindow } from "../failure/rate-headers.ts";
import { type Backoff, backoffMs } from "../policy/backoff.ts";
import { accountKeyOf, type Target } from "../target.ts";
import { coolDown, cooldownOf, reopen, type Strike } from "./cooldown.ts";
import { type Health, limitKeyOf, withRow } from "./state.ts";

/** A probe that is this late has nobody waiting for it any more. */
const ABANDONED_PROBE_MS = 60_000;

export interface FailureReport extends Strike {
	planWindow?: PlanWindow;
	/** Whether later requests should avoid the target. */
	cools: boolean;
	/** Other requests to the target that were under way. */
	others: number;
	/** Absent where the user has stated the target's rate, so that there is none to learn. */
	paceBackoff?: Backoff;
	/** Present where the request has nowhere else to go, and so shares a probe with the others that wait. */
	probe?: { backoff: Backoff; random: number; wasOurs: boolean };
}

export interface ReplyReport extends Success {
	target: Target;
	nowMs: number;
	others: number;
	planWindow?: PlanWindow;
}

/** What a failure tells other requests and other processes. Returns `health` itself if nothing. */
export function learnFromFailure(before: Health, report: FailureReport): Health {
	const { target, failure, sentAtMs, nowMs, others, paceBackoff, probe } = report;
	const key = limitKeyOf(before, target);
	let health = withPlanWindow(report.cools ? coolDown(before, report) : before, report);
	const outage = health.outages[key];
	const isLive = outage !== undefined && sentAtMs < outage.nextAtMs + ABANDONED_PROBE_MS;
	if (probe && (!isLive || (probe.wasOurs && sentAtMs >= outage.sinceMs))) {
		const [sinceMs, strikes] = isLive ? [outage.sinceMs, outage.strikes + 1] : [nowMs, 1];
		const nextAtMs = nowMs + backoffMs(probe.backoff, strikes, probe.random);
		health = withRow(health, "outages", key, { sinceMs, nextAtMs, strikes });
	}
	if (failure.class !== "rate_limit") return health;
	const isNamed = failure.trait === "concurrency";
	health = withRow(
		health,
		"concurrencyLimits",
		key,
		concurrencyAfterThrottle(health.concurrencyLimits[key], { sentAtMs, nowMs, others, isNamed }),
	);
	if (!paceBackoff || limitOf(health.concurrencyLimits[key])) return health;
	const throttle = {
		sentAtMs,
		nowMs,
		statesWait: failure.waitMs !== undefined,
		backoff: paceBackoff,
	};
	return withRow(health, "adaptiveRates", key, slowDown(health.adaptiveRates[key], throttle));
}

export function learnFromReply(before: Health, report: ReplyReport): Health {
	const { target, sentAtMs } = report;
	const key = limitKeyOf(before, target);
	const { [key]: outage } = before.outages;
	const { [key]: crowd } = before.concurrencyLimits;
	const { [key]: pace } = before.adaptiveRates;
	const nextCrowd = crowd && concurrencyAfterReply(crowd, report);
	// A crowd explains the throttles so far, so no probe is called for.
	const isExplained = crowd?.limit === 0 && (nextCrowd?.limit ?? 0) > 0;
	const nextPace = pace && speedUp(pace, report);
	let health = reopen(before, target, sentAtMs);
	if (outage && (outage.sinceMs <= sentAtMs || isExplained)) health = withRow(health, "outages", key, undefined);
	health = withRow(health, "adaptiveRates", key, nextPace);
	health = withRow(health, "concurrencyLimits", key, nextPace || nextCrowd?.limit ? nextCrowd : undefined);
	return withPlanWindow(health, report);
}

function withPlanWindow(health: Health, { target, planWindow, nowMs }: FailureReport | ReplyReport): Health {
	return planWindow ? withRow(health, "planWindows", accountKeyOf(target), { ...planWindow, sinceMs: nowMs }) : health;
}

/** No target could be reached, so the fault is this machine's and our guesses about them were wrong. */
export function forgive(health: Health, targets: readonly Target[], nowMs: number): Health {
	return targets
		.filter((target) => !cooldownOf(health, target, nowMs)?.stated)
		.reduce((rest, target) => reopen(rest, target, nowMs), health);
}

/** The user knows better. */
export function forget(health: Health, target: Target, nowMs: number): Health {
	const tables = ["adaptiveRates", "concurrencyLimits", "outages"] as const;
	const reopened = reopen(health, target, nowMs);
	return tables.reduce((rest, table) => withRow(rest, table, limitKeyOf(health, target), undefined), reopened);
}
