import { type Failure, isAboutAccount, passesWithTime } from "../failure/failure.ts";
import { accountKeyOf, keyOf, nameOf, type Target } from "../target.ts";
import { type Cooldown, type Health, withRow } from "./state.ts";

const FIRST_COOLDOWN_MS = 30_000;
export const PROBE_INTERVAL_MS = 30 * 60_000;
/** When a cooldown longer than this ends, one process probes while the others wait for the lease. */
const LONG_COOLDOWN_MS = 2 * 60_000;
/** A server's times come to us shifted by up to this. */
const CLOCK_STEP_MS = 200;
const PROBE_LEASE_MS = 60_000;

export interface Strike {
	target: Target;
	failure: Failure;
	sentAtMs: number;
	nowMs: number;
	credential?: string;
	/** The least that a guessed cooldown lasts. */
	atLeastMs?: number;
}

/** The keys that a target's cooldowns may have. A second credential's row has its fingerprint after the key. */
function keysOf(target: Target): string[] {
	const plain = [...new Set([keyOf(target), accountKeyOf(target), nameOf(target)])];
	return target.credential ? plain.flatMap((key) => [key, `${key}#${target.credential}`]) : plain;
}

function isAnothers({ credential }: Cooldown, own: string | undefined): boolean {
	return credential !== undefined && own !== undefined && credential !== own;
}

/** The rows about a target. An outage is kept under the model's plain name, and closes it for every account. */
function rowsOf(health: Health, target: Target): [key: string, cooldown: Cooldown][] {
	return keysOf(target).flatMap((key) => {
		const cooldown = health.cooldowns[key];
		if (!cooldown || isAnothers(cooldown, target.credential)) return [];
		const isAnotherAccounts = key !== keyOf(target) && key === nameOf(target) && isAboutAccount(cooldown.cause);
		return isAnotherAccounts ? [] : [[key, cooldown]];
	});
}

/** Whether it takes the target's credential to tell which cooldowns bind it. */
export function dependsOnCredential({ cooldowns }: Health, target: Target): boolean {
	const keys = [keyOf(target), accountKeyOf(target)];
	return Object.entries(cooldowns).some(
		([key, { credential }]) => credential && keys.includes(key.replace(`#${credential}`, "")),
	);
}

function guessMs(strikes: number): number {
	return Math.min(FIRST_COOLDOWN_MS * 2 ** (strikes - 1), PROBE_INTERVAL_MS);
}

/** The cooldown that is in force for the target. */
export function cooldownOf(health: Health, target: Target, nowMs: number): Cooldown | undefined {
	return rowsOf(health, target).find(([, { probeAtMs }]) => nowMs < probeAtMs)?.[1];
}

/** Whether somebody has had a good reply from the target since then. */
export function hasReopened(health: Health, target: Target, sinceMs: number): boolean {
	return (
		rowsOf(health, target).length === 0 &&
		keysOf(target).some((key) => Number(health.recoveries[key]?.sinceMs) >= sinceMs)
	);
}

/** Puts back the cooldowns that a process has seen and the store has lost. */
export function withRemembered(health: Health, seen: Health["cooldowns"], nowMs: number): Health {
	return Object.entries(seen).reduce((rest, [key, cooldown]) => {
		const { sinceMs, probeAtMs } = cooldown;
		const newsMs = Math.max(
			rest.cooldowns[key]?.sinceMs ?? Number.NEGATIVE_INFINITY,
			rest.recoveries[key]?.sinceMs ?? Number.NEGATIVE_INFINITY,
		);
		// One that began after now is from before the clock was set back.
		const isLost = sinceMs <= nowMs && nowMs < probeAtMs && newsMs < sinceMs - CLOCK_STEP_MS;
		return isLost ? withRow(rest, "cooldowns", key, cooldown) : rest;
	}, health);
}

/** Only a short wait that the provider stated holds a request back. Anything else just steers. */
export function mustWaitOut({ stated, cause }: Pick<Cooldown, "stated" | "cause">): boolean {
	return stated && passesWithTime(cause);
}

export function coolDown(health: Health, strike: Strike): Health {
	const { target, failure, sentAtMs, nowMs, atLeastMs = 0 } = strike;
	const credential = isAboutAccount(failure.class) ? (strike.credential ?? target.credential) : undefined;
	const modelKey = isAboutAccount(failure.class) ? keyOf(target) : nameOf(target);
	const plainKey = failure.trait === "key_rejected" ? accountKeyOf(target) : modelKey;
	const holder = health.cooldowns[plainKey];
	const isTaken = (holder && isAnothers(holder, credential)) || `${plainKey}#${credential}` in health.cooldowns;
	const key = isTaken ? `${plainKey}#${credential}` : plainKey;
	const earlier = health.cooldowns[key];
	const stated = failure.waitMs !== undefined;
	// A stated wait is shortened only by another, in answer to a request that was sent after it.
	const mayShorten = stated && sentAtMs >= (earlier?.sinceMs ?? 0);
	if (earlier?.stated && !mayShorten && nowMs + (failure.waitMs ?? 0) < earlier.untilMs) return health;

	// Many processes meet one outage at once; only a failure after the cooldown has run is a new strike.
	const served = earlier && !earlier.stated && nowMs >= earlier.sinceMs + guessMs(earlier.strikes);
	const strikes = failure.trait === "unreachable" || !earlier ? 1 : earlier.strikes + Number(Boolean(served));
	const untilMs = nowMs + (failure.waitMs ?? Math.max(guessMs(strikes), atLeastMs));
	const probeAtMs = Math.min(untilMs, nowMs + PROBE_INTERVAL_MS);
	const cooldown = { cause: failure.class, stated, sinceMs: nowMs, untilMs, probeAtMs, strikes };
	return withRow(health, "cooldowns", key, credential ? { ...cooldown, credential } : cooldown);
}

/** Ends the target's cooldowns, except one that began after `knownAtMs` and so is newer than what we know. */
export function reopen(health: Health, target: Target, knownAtMs: number): Health {
	return rowsOf(health, target)
		.filter(([, { sinceMs }]) => sinceMs <= knownAtMs)
		.reduce((rest, [key, { probeAtMs }]) => {
			const mark = { sinceMs: knownAtMs, untilMs: Math.max(probeAtMs, knownAtMs + PROBE_LEASE_MS) };
			return withRow(withRow(rest, "cooldowns", key, undefined), "recoveries", key, mark);
		}, health);
}

/** Takes the probe of a long cooldown that is due, which closes the target to the others again. Else no change. */
export function claimProbe(health: Health, target: Target, nowMs: number): Health {
	for (const [key, cooldown] of rowsOf(health, target)) {
		if (nowMs < cooldown.probeAtMs || mustWaitOut(cooldown)) continue;
		if (cooldown.untilMs - cooldown.sinceMs <= LONG_COOLDOWN_MS) continue;
		const untilMs = Math.max(cooldown.untilMs, nowMs + PROBE_LEASE_MS);
		const probeAtMs = Math.min(untilMs, nowMs + PROBE_INTERVAL_MS);
		return withRow(health, "cooldowns", key, { ...cooldown, untilMs, probeAtMs });
	}
	return health;
}
