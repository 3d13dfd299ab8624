import { type Failure, isAboutAccount, passesWithTime } from "../failure/failure.ts";
import { accountKeyOf, keyOf, nameOf, type Target } from "../target.ts";
import { type Cooldown, type Health, withRow } from "./state.ts";

const FIRST_COOLDOWN_MS = 30_000;
export const PROBE_INTERVAL_MS = 30 * 60_000;
/** When a cooldown longer than this ends, one process probes while the others wait for the lease. */
const LONG_COOLDOWN_MS = 2 * 60_000;
const PROBE_LEASE_MS = 60_000;

export interface Setback {
	target: Target;
	failure: Failure;
	sentAtMs: number;
	nowMs: number;
	credential?: string;
	/** The least that a guessed cooldown lasts. */
	atLeastMs?: number;
}

/** The rows about a target. An outage is kept under the model's plain name, and closes it for every account. */
function rowsOf(health: Health, target: Target): [key: string, cooldown: Cooldown][] {
	return [...new Set([keyOf(target), accountKeyOf(target), nameOf(target)])].flatMap((key) => {
		const cooldown = health.cooldowns[key];
		const isAnotherAccounts =
			key !== keyOf(target) && key === nameOf(target) && cooldown && isAboutAccount(cooldown.cause);
		return cooldown && !isAnotherAccounts ? [[key, cooldown]] : [];
	});
}

function guessMs(strikes: number): number {
	return Math.min(FIRST_COOLDOWN_MS * 2 ** (strikes - 1), PROBE_INTERVAL_MS);
}

/** The cooldown that is in force for the target. */
export function cooldownOf(health: Health, target: Target, nowMs: number): Cooldown | undefined {
	return rowsOf(health, target).find(([, { probeAtMs }]) => nowMs < probeAtMs)?.[1];
}

export function hasCooldownRow(health: Health, target: Target): boolean {
	return rowsOf(health, target).length > 0;
}

/** Only a short wait that the provider stated holds a request back. Anything else just steers. */
export function mustWaitOut({ stated, cause }: Pick<Cooldown, "stated" | "cause">): boolean {
	return stated && passesWithTime(cause);
}

export function coolDown(health: Health, setback: Setback): Health {
	const { target, failure, sentAtMs, nowMs, credential, atLeastMs = 0 } = setback;
	const modelKey = isAboutAccount(failure.class) ? keyOf(target) : nameOf(target);
	const key = failure.trait === "key_rejected" ? accountKeyOf(target) : modelKey;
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
		.reduce((rest, [key]) => withRow(rest, "cooldowns", key, undefined), health);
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
