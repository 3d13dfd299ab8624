// What pi processes tell each other. Every time is a Unix time in milliseconds, and `sinceMs` is when a row was set.

import type { FailureClass } from "../failure/failure.ts";
import type { PlanWindow } from "../failure/rate-headers.ts";
import { keyOf, type Target } from "../target.ts";

/** How long a lease lasts unless its process renews it. */
export const LEASE_MS = 4000;
/** The longest that a repair holds before it is tested again. */
export const LONGEST_TTL_MS = 7 * 24 * 3_600_000;

export interface Cooldown {
	cause: FailureClass;
	/** Whether the provider gave `untilMs`, or we guessed it. */
	stated: boolean;
	sinceMs: number;
	untilMs: number;
	/** When one process may send a trial request, even if the cooldown has longer to run. */
	probeAtMs: number;
	/** Present on a quota that came with a 5xx status. */
	isServerFault?: true;
	/** Cooldowns in a row without a good reply. */
	strikes: number;
	/** The fingerprint of the credential that it is about. Another credential is not bound by it. */
	credential?: string;
}

/** The latest request under a limit that the user has stated. */
export interface StatedPace {
	sinceMs: number;
	nextAtMs: number;
	/** Absent from rows that version 0.1 wrote, whose `nextAtMs` may be several gaps ahead. */
	gapMs?: number;
}

/** The pace learned from a target's throttles. `sinceMs` is the latest throttle that changed it. */
export interface AdaptiveRate {
	sinceMs: number;
	/** When the next request may leave, and when the latest pause ends. */
	nextAtMs: number;
	resumeAtMs: number;
	gapMs: number;
	/** Requests sent, and good replies, since then. */
	booked: number;
	successes: number;
	/** Above 0, nothing is paced. Each request adds to it and each throttle takes off more. */
	tolerance: number;
	/** The first of the latest throttles in a row. */
	shutAtMs?: number;
	/** Present if the limit is a window: how long it is known to stay shut. */
	windowMs?: number;
	/** The gap at which full speed was last tested. */
	testedGapMs?: number;
}

/** What is known of how many requests a target takes at once. `sinceMs` is its first throttle. */
export interface ConcurrencyLimit {
	sinceMs: number;
	seenAtMs: number;
	/** 0 is no limit. */
	limit: number;
	/** The most that it has served at once. */
	served: number;
	/** Good replies since `limit` was set. */
	successes: number;
	/** A throttle came with fewer under way than it had served, so the limit is on the rate. */
	refuted: boolean;
	/** Throttles so far, while none has named the limit. A few may be strays, and hold nobody back. */
	unnamed?: number;
}

/** When the next trial request to a failing target is due. `sinceMs` is its first failure. */
export interface Outage {
	sinceMs: number;
	nextAtMs: number;
	strikes: number;
}

/** A request's place in the queue, and then its permit. It lapses unless its process renews it. */
export interface Lease {
	sinceMs: number;
	untilMs: number;
	key: string;
	isSent: boolean;
}

/** A change to requests that an answer has proved. */
export interface StoredRepair {
	repair: string;
	edit: unknown;
	/** `provider` or `provider/id`. */
	scope: string;
	/** The fingerprint of the address and protocol, and for a model of its listed limits too. Older entries have none. */
	endpoint?: string;
	sinceMs: number;
	/** Absent for text that a filter refused. */
	untilMs?: number;
	/** How many times in a row it was needed. 0 marks a repair that has ended. */
	strikes: number;
	/** The signature of the error that it answers. */
	sign?: string;
	/** Present on one that loses quality and is shared: the fingerprint of the credential that it holds for. */
	credential?: string;
	/** The same for the schemas of the tools that it changes. */
	schemas?: string;
}

type Table<Row> = Readonly<Record<string, Row>>;

/** Rows are keyed as `keyOf` says, except where noted. */
export interface Health {
	/** Also by `accountKeyOf`. */
	cooldowns: Table<Cooldown>;
	/** By the key of a cooldown that a good reply or the user has ended. A row that is merely missing proves nothing. */
	recoveries: Table<{ sinceMs: number; untilMs: number }>;
	/** By `limitKeyOf`, like `concurrencyLimits` and `outages`. */
	adaptiveRates: Table<AdaptiveRate>;
	/** By the key in the `pace` setting. */
	statedPaces: Table<StatedPace>;
	concurrencyLimits: Table<ConcurrencyLimit>;
	outages: Table<Outage>;
	/** By the request's id. */
	leases: Table<Lease>;
	/** By `accountKeyOf`. */
	planWindows: Table<PlanWindow & { sinceMs: number }>;
	/** Proven repairs that lose no content, by their id. The table has its name from the stored format. */
	cures: Table<StoredRepair>;
	/** By the same key: a repair that loses quality, whose cause only one session has met, and only once. */
	sightings: Table<{ sinceMs: number; untilMs: number }>;
	/** By model and endpoint: a rejection that a session took to the chain. */
	rejections: Table<{ sinceMs: number; untilMs: number; isDiagnosed: boolean }>;
}

export const HEALTHY: Health = {
	cooldowns: {},
	recoveries: {},
	adaptiveRates: {},
	statedPaces: {},
	concurrencyLimits: {},
	outages: {},
	leases: {},
	planWindows: {},
	cures: {},
	sightings: {},
	rejections: {},
};

/** Whether nothing is known that could hold or steer a request. Then one look serves a whole turn. */
export function isBlank({
	cooldowns,
	adaptiveRates,
	statedPaces,
	concurrencyLimits,
	outages,
	leases,
}: Health): boolean {
	return [cooldowns, adaptiveRates, statedPaces, concurrencyLimits, outages, leases].every(
		(table) => Object.keys(table).length === 0,
	);
}

/** Sets a row, or removes it. Returns `health` itself if that changes nothing. */
export function withRow<Name extends keyof Health>(
	health: Health,
	table: Name,
	key: string,
	row: Health[Name][string] | undefined,
): Health {
	const { [key]: earlier, ...others } = health[table];
	return row === earlier ? health : { ...health, [table]: row ? { ...others, [key]: row } : others };
}

/** The key of what is learned of a credential's limits. Older files keep a row by account, which counts too. */
export function limitKeyOf(health: Health, target: Target): string {
	const key = keyOf(target);
	const isKeptByAccount = key in health.adaptiveRates || key in health.concurrencyLimits || key in health.outages;
	return isKeptByAccount || !target.credential ? key : `${key}/#${target.credential}`;
}

/** Drops all that has been learned of the target's limits. */
export function withoutLimits(health: Health, target: Target): Health {
	const key = limitKeyOf(health, target);
	const tables = ["adaptiveRates", "concurrencyLimits", "outages"] as const;
	return tables.reduce((rest, table) => withRow(rest, table, key, undefined), health);
}
