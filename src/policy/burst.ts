import type { Failure, FailureClass } from "../failure/failure.ts";

/** How one model has fared in a burst. */
export interface Standing {
	failures: Partial<Record<FailureClass, number>>;
	/** The delays that its failures have called for, added up. */
	delayedMs: number;
	last: Failure;
	/** When it may be asked again; absent once it is out of retries. */
	readyAtMs?: number;
}

/** All that has happened since the last good reply. Every budget lives here, so a good reply resets them all. */
export interface Burst {
	standings: Readonly<Record<string, Standing>>;
	/** The different fallbacks switched to. */
	fallbacks: readonly string[];
}

export const NO_BURST: Burst = { standings: {}, fallbacks: [] };

export function failuresOf(burst: Burst, model: string, failureClass: FailureClass): number {
	return burst.standings[model]?.failures[failureClass] ?? 0;
}

export function withStanding(burst: Burst, model: string, standing: Standing): Burst {
	return { ...burst, standings: { ...burst.standings, [model]: standing } };
}

export function withFallback(burst: Burst, model: string): Burst {
	return burst.fallbacks.includes(model) ? burst : { ...burst, fallbacks: [...burst.fallbacks, model] };
}
