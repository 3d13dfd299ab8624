import { type Failure, passesWithTime } from "../failure/failure.ts";
import { providerOf } from "../policy/chain.ts";
import { type Cooldown, type Health, without } from "./state.ts";

const FIRST_COOLDOWN_MS = 30_000;
export const PROBE_INTERVAL_MS = 30 * 60_000;

/** When a cooldown longer than this ends, one process probes while the others wait for the lease. */
const LONG_COOLDOWN_MS = 2 * 60_000;
const PROBE_LEASE_MS = 60_000;

/** A cooldown that is in force. */
export type Closure = Pick<Cooldown, "cause" | "stated" | "untilMs" | "probeAtMs">;

/** The keys that can close a model: its own, and its provider's. */
function keysOf(model: string): [string, string] {
	return [model, `${providerOf(model)}/*`];
}

function guessMs(strikes: number): number {
	return Math.min(FIRST_COOLDOWN_MS * 2 ** (strikes - 1), PROBE_INTERVAL_MS);
}

export function closureOf(health: Health, model: string, nowMs: number): Closure | undefined {
	return keysOf(model)
		.map((key) => health.cooldowns[key])
		.find((cooldown) => cooldown !== undefined && nowMs < cooldown.probeAtMs);
}

/** Only a short wait that the provider stated holds a request back. Anything else just steers. */
export function mustWaitOut({ stated, cause }: Pick<Closure, "stated" | "cause">): boolean {
	return stated && passesWithTime(cause);
}

export function coolDown(health: Health, model: string, failure: Failure, nowMs: number, sentAtMs = nowMs): Health {
	const key = keysOf(model)[failure.trait === "key_rejected" ? 1 : 0];
	const earlier = health.cooldowns[key];
	const stated = failure.waitMs !== undefined;
	// A stated wait is shortened only by another, in answer to a request that was sent after it.
	const mayShorten = stated && sentAtMs >= (earlier?.sinceMs ?? 0);
	if (earlier?.stated && !mayShorten && nowMs + (failure.waitMs ?? 0) < earlier.untilMs) return health;

	// Many processes meet one outage at once; only a failure after the cooldown has run is a new strike.
	const served = earlier && !earlier.stated && nowMs >= earlier.sinceMs + guessMs(earlier.strikes);
	const strikes = failure.trait === "unreachable" || !earlier ? 1 : earlier.strikes + Number(served);
	const untilMs = nowMs + (failure.waitMs ?? guessMs(strikes));
	const probeAtMs = Math.min(untilMs, nowMs + PROBE_INTERVAL_MS);
	const cooldown = { cause: failure.class, stated, sinceMs: nowMs, untilMs, probeAtMs, strikes };
	return { ...health, cooldowns: { ...health.cooldowns, [key]: cooldown } };
}

/** Ends the model's cooldowns, except one that began after `knownAtMs` and so is newer than what we know. */
export function reopen(health: Health, model: string, knownAtMs: number): Health {
	const over = keysOf(model).filter((key) => (health.cooldowns[key]?.sinceMs ?? Number.NaN) <= knownAtMs);
	return over.length > 0 ? { ...health, cooldowns: without(health.cooldowns, ...over) } : health;
}

/** Takes the probe of a long cooldown that is due, which closes the model to the others again. Else no change. */
export function claimProbe(health: Health, model: string, nowMs: number): Health {
	for (const key of keysOf(model)) {
		const cooldown = health.cooldowns[key];
		if (!cooldown || nowMs < cooldown.probeAtMs || mustWaitOut(cooldown)) continue;
		if (cooldown.untilMs - cooldown.sinceMs <= LONG_COOLDOWN_MS) continue;
		const untilMs = Math.max(cooldown.untilMs, nowMs + PROBE_LEASE_MS);
		const claimed = { ...cooldown, untilMs, probeAtMs: Math.min(untilMs, nowMs + PROBE_INTERVAL_MS) };
		return { ...health, cooldowns: { ...health.cooldowns, [key]: claimed } };
	}
	return health;
}
