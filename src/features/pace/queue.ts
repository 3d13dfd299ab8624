// The queue in which requests wait for a rate limit or a concurrency limit. Nothing is booked ahead: a request takes its slot at
// the moment that it leaves, so one that is cancelled or killed while it waits holds nobody up.

import type { AdaptiveRate } from "../../core/health/state.ts";
import { type Health, LEASE_MS, type Lease, withRow } from "../../core/health/state.ts";
import type { PaceSettings } from "../../core/policy/limits.ts";
import type { Wait } from "../../core/step.ts";
import type { Target } from "../../core/target.ts";
import { ownerOf } from "../../core/target.ts";
import { afterDeparture, currentGapMs } from "./adaptive-rate.ts";
import { limitOf } from "./concurrency-limit.ts";

const FRONT_POLL_MS = 20;

/** A row of the `pace` setting, as it applies to one account. */
export interface StatedLimit {
	/** `provider` or `provider/id`, in lower case, with any account after the provider. */
	scope: string;
	gapMs: number;
	maxInFlight: number;
}

export interface Applicant {
	id: string;
	key: string;
	stated: readonly StatedLimit[];
	/** No learned pace holds it later than this. */
	guessEndsAtMs: number;
	/** No learned gap or pause is longer than this. */
	longestGuessMs: number;
	/** The longest that it goes without looking at the queue. */
	pollMs: number;
}

export interface Place {
	health: Health;
	wait?: Wait;
}

/** Whether anything limits the request. If not, it needs no lease. */
export function isLimited(health: Health, { key, stated }: Pick<Applicant, "key" | "stated">): boolean {
	return stated.length > 0 || key in health.adaptiveRates || limitOf(health.concurrencyLimits[key]) > 0;
}

export function othersUnderWay(health: Health, scope: string, ownId: string, nowMs: number): number {
	const isInScope = ({ key }: Lease): boolean => `${key}/`.toLowerCase().startsWith(`${scope.toLowerCase()}/`);
	return liveLeases(health, ownId, nowMs).filter((lease) => lease.isSent && isInScope(lease)).length;
}

function liveLeases(health: Health, ownId: string, nowMs: number): Lease[] {
	return Object.entries(health.leases).flatMap(([id, lease]) => (id !== ownId && lease.untilMs > nowMs ? lease : []));
}

/** Goes by today's gap, and not by the one in force when the row was written. */
function statedSlotMs(health: Health, scope: string, gapMs: number): number {
	const row = health.statedPaces[scope];
	if (!row) return 0;
	return Math.min(row.gapMs === undefined ? row.nextAtMs : row.nextAtMs - row.gapMs + gapMs, row.sinceMs + 2 * gapMs);
}

function withStatedSlot(health: Health, scope: string, slotAtMs: number, gapMs: number, nowMs: number): Health {
	return gapMs > 0
		? withRow(health, "statedPaces", scope, { sinceMs: nowMs, nextAtMs: slotAtMs + gapMs, gapMs })
		: health;
}

export function admit(health: Health, applicant: Applicant, nowMs: number): Place {
	const { id, key, pollMs } = applicant;
	const own = health.leases[id];
	const sinceMs = own?.sinceMs ?? nowMs;
	const waiting = liveLeases(health, id, nowMs).filter((lease) => !lease.isSent && lease.key === key);
	const ahead = waiting.filter((lease) => lease.sinceMs < sinceMs).length;
	const leaseMs = Math.max(LEASE_MS, 4 * pollMs);
	const lease = { sinceMs, untilMs: nowMs + leaseMs, key, isSent: false };
	const wait = paceWait(health, applicant, ahead, nowMs) ?? concurrencyWait(health, applicant, ahead, nowMs);
	if (!wait) return { health: withSlotTaken(health, applicant, lease, nowMs) };
	const isFresh = own !== undefined && own.untilMs - nowMs > leaseMs / 2;
	return { health: isFresh ? health : withRow(health, "leases", id, lease), wait };
}

/** The learned pace rests while a limit on concurrency explains the throttles. */
function learnedPace(health: Health, key: string): AdaptiveRate | undefined {
	return limitOf(health.concurrencyLimits[key]) > 0 ? undefined : health.adaptiveRates[key];
}

function paceWait(health: Health, applicant: Applicant, ahead: number, nowMs: number): Wait | undefined {
	const { key, stated, guessEndsAtMs, longestGuessMs, pollMs } = applicant;
	const learned = learnedPace(health, key);
	const isBelievable = learned !== undefined && learned.nextAtMs <= nowMs + longestGuessMs;
	const untilMs = Math.max(
		...stated.map(({ scope, gapMs }) =>
			gapMs > 0 ? Math.max(nowMs, statedSlotMs(health, scope, gapMs)) + ahead * gapMs : 0,
		),
		isBelievable ? Math.min(guessEndsAtMs, Math.max(nowMs, learned.nextAtMs) + ahead * currentGapMs(learned)) : 0,
	);
	if (untilMs <= nowMs) return undefined;
	// Those ahead may leave the queue at any time, so nobody sleeps for all of the estimate.
	const sleepMs = ahead === 0 ? untilMs - nowMs : Math.max(FRONT_POLL_MS, (untilMs - nowMs) / 2);
	return { action: "wait", cause: "pace", untilMs, checkAtMs: nowMs + Math.min(pollMs, sleepMs) };
}

function concurrencyWait(
	health: Health,
	{ id, key, stated, pollMs }: Applicant,
	ahead: number,
	nowMs: number,
): Wait | undefined {
	const learned = { scope: key, maxInFlight: limitOf(health.concurrencyLimits[key]) || Number.POSITIVE_INFINITY };
	const excess = Math.max(
		...[...stated, learned].map(
			({ scope, maxInFlight }) => othersUnderWay(health, scope, id, nowMs) + ahead + 1 - maxInFlight,
		),
	);
	if (excess <= 0) return undefined;
	// The further back a request is, the less often it looks.
	const sleepMs = FRONT_POLL_MS * Math.ceil(excess ** 2 / 4);
	return { action: "wait", cause: "concurrency", untilMs: nowMs, checkAtMs: nowMs + Math.min(pollMs, sleepMs) };
}

function withSlotTaken(health: Health, { id, key, stated }: Applicant, lease: Lease, nowMs: number): Health {
	const isCounted =
		stated.some(({ maxInFlight }) => Number.isFinite(maxInFlight)) || health.concurrencyLimits[key]?.refuted === false;
	let taken = withRow(health, "leases", id, isCounted ? { ...lease, isSent: true } : undefined);
	for (const { scope, gapMs } of stated) taken = withStatedSlot(taken, scope, nowMs, gapMs, nowMs);
	const learned = learnedPace(health, key);
	return learned ? withRow(taken, "adaptiveRates", key, afterDeparture(learned, nowMs)) : taken;
}

/**
 * A request can leave well after its slot, as when pi first loads a provider's SDK. This second look at the stated
 * pace, as it goes out, keeps the next one from catching up with it.
 */
export function keepDistance(
	health: Health,
	stated: readonly StatedLimit[],
	nowMs: number,
): [Health, leaveAtMs: number] {
	const leaveAtMs = Math.max(
		nowMs,
		...stated.map(({ scope, gapMs }) => statedSlotMs(health, `leaving ${scope}`, gapMs)),
	);
	const booked = stated.reduce(
		(rest, { scope, gapMs }) => withStatedSlot(rest, `leaving ${scope}`, leaveAtMs, gapMs, nowMs),
		health,
	);
	return [booked, leaveAtMs];
}

/** The rows of the `pace` setting that cover the target. Each account has them to itself. */
export function statedLimits(pace: PaceSettings, target: Target): StatedLimit[] {
	return Object.entries(pace).flatMap(([key, { requestsPerMinute, maxInFlight = Number.POSITIVE_INFINITY }]) => {
		const rest = ["", "/*", `/${target.model}`].find(
			(end) => key.toLowerCase() === (target.provider + end).toLowerCase(),
		);
		if (rest === undefined) return [];
		const scope = (ownerOf(target) + rest.replace("/*", "")).toLowerCase();
		return { scope, gapMs: requestsPerMinute ? 60_000 / requestsPerMinute : 0, maxInFlight };
	});
}
