import type { FailureClass } from "../failure/failure.ts";

/** Times are Unix times in milliseconds. */
export interface Cooldown {
	cause: FailureClass;
	/** Whether the provider gave `untilMs`, or we guessed it. */
	stated: boolean;
	sinceMs: number;
	untilMs: number;
	/** When one process may try the model again, even if the cooldown has longer to run. */
	probeAtMs: number;
	/** Cooldowns in a row without a good reply. */
	strikes: number;
}

/** The queue for a limit that the user has stated. */
export interface Queue {
	sinceMs: number;
	nextAtMs: number;
}

/** The queue for a model that has throttled us, and the pace learned from that. `sinceMs` is the latest throttle. */
export interface Lane extends Queue {
	gapMs: number;
	resumeAtMs: number;
	/** Throttles in a row with no good reply between them. */
	strikes: number;
	/** Slots handed out, and good replies, since `gapMs` was set. */
	booked: number;
	successes: number;
	/** The shortest gap that the limit has sustained from one throttle to the next. */
	provenGapMs: number;
	/** Above 0, pacing has proved useless and is suspended; each throttle takes 1 off. */
	tolerance: number;
	/** Whether the limit has shown itself to be real; until then the pace is given up quickly. */
	confirmed: boolean;
}

/** Keyed by `provider/id`. A cooldown may also be keyed `provider/*`, and a queue by a key of `pace`. */
export interface Health {
	cooldowns: Readonly<Record<string, Cooldown>>;
	lanes: Readonly<Record<string, Lane>>;
	queues: Readonly<Record<string, Queue>>;
}

export type HealthChange = (health: Health) => Health;

export interface HealthStore {
	read(): Health;
	/** Shows in `read` at once. Resolves when the change is shared, or could not be; never rejects. */
	update(change: HealthChange): Promise<void>;
	/** Resolves when no change is left to share. */
	flush(): Promise<void>;
}

export const HEALTHY: Health = { cooldowns: {}, lanes: {}, queues: {} };

export function without<Value>(table: Readonly<Record<string, Value>>, ...keys: string[]): Record<string, Value> {
	return Object.fromEntries(Object.entries(table).filter(([key]) => !keys.includes(key)));
}
