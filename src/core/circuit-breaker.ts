// One circuit breaker for each target, shared by all processes through the health store.
//
//   closed     The target is healthy, as far as anybody knows.
//   open       It has failed. Requests go elsewhere if they can. With nothing else ready they still go, unless the
//              provider has stated a short wait.
//   half-open  The time is up. One process sends a trial request, which opens the breaker for the others again.
//
// An open breaker is stored in two ways. A cooldown steers requests to other targets. An outage spaces the trial
// requests of those that have no other target.
import { type Failure, isAboutAccount, isServerFault, passesWithTime } from "./failure/failure.ts";
import { type Cooldown, type Health, limitKeyOf, withRow } from "./health/state.ts";
import { type Backoff, backoffMs } from "./policy/backoff.ts";
import { accountKeyOf, keyOf, nameOf, type Target } from "./target.ts";

const FIRST_COOLDOWN_MS = 30_000;
/** However far off a stated reset is, the target gets a trial request this often. */
export const TRIAL_INTERVAL_MS = 30 * 60_000;
/** A shorter cooldown closes at its end, since a few needless requests cost less than making everyone wait for one. */
const LONG_COOLDOWN_MS = 2 * 60_000;
/** How long the others wait for a trial request's result. */
const TRIAL_MS = 60_000;
/** Processes that fail together record it in any order. */
const CLOCK_SLACK_MS = 150;

export type Circuit =
	| { state: "closed" }
	| { state: "open"; trialAtMs: number; cooldown?: Cooldown }
	| { state: "half-open"; withTrialTaken: Health };

/** A request that waits for a failing target, having no other. */
export interface Waiting {
	failedAtMs: number;
	backoff: Backoff;
}

export interface Trip {
	target: Target;
	failure: Failure;
	sentAtMs: number;
	nowMs: number;
	/** The fingerprint of the credential, if the failure is about that one alone. */
	credential?: string;
	/** The least that a cooldown lasts if the provider has stated no wait. */
	atLeastMs?: number;
}

const CLOSED: Circuit = { state: "closed" };

/** The target's breaker, as a request that is choosing a target sees it, or as one that is `waiting` does. */
export function circuitOf(health: Health, target: Target, nowMs: number, waiting?: Waiting): Circuit {
	return waiting ? byOutage(health, target, nowMs, waiting) : byCooldown(health, target, nowMs);
}

function byCooldown(health: Health, target: Target, nowMs: number): Circuit {
	const rows = cooldownsOf(health, target);
	const inForce = rows.find(([, { probeAtMs }]) => nowMs < probeAtMs)?.[1];
	if (inForce) return { state: "open", trialAtMs: inForce.probeAtMs, cooldown: inForce };
	const due = rows.find(([, row]) => !mustWaitOut(row) && row.untilMs - row.sinceMs > LONG_COOLDOWN_MS);
	if (!due) return CLOSED;
	const [key, cooldown] = due;
	const untilMs = Math.max(cooldown.untilMs, nowMs + TRIAL_MS);
	const probeAtMs = Math.min(untilMs, nowMs + TRIAL_INTERVAL_MS);
	return { state: "half-open", withTrialTaken: withRow(health, "cooldowns", key, { ...cooldown, untilMs, probeAtMs }) };
}

function byOutage(health: Health, target: Target, nowMs: number, { failedAtMs, backoff }: Waiting): Circuit {
	const key = limitKeyOf(health, target);
	const outage = health.outages[key];
	// An outage that began after the request failed is a new one, so a good reply came between them.
	if (!outage || outage.sinceMs > failedAtMs + CLOCK_SLACK_MS) return CLOSED;
	// A time beyond the backoff's cap was written before the clock was set back.
	if (nowMs < outage.nextAtMs && outage.nextAtMs <= nowMs + backoff.capMs)
		return { state: "open", trialAtMs: outage.nextAtMs };
	const nextAtMs = nowMs + backoffMs(backoff, outage.strikes);
	return { state: "half-open", withTrialTaken: withRow(health, "outages", key, { ...outage, nextAtMs }) };
}

/** The cooldown that is in force for the target. */
export function cooldownOf(health: Health, target: Target, nowMs: number): Cooldown | undefined {
	const circuit = circuitOf(health, target, nowMs);
	return circuit.state === "open" ? circuit.cooldown : undefined;
}

/** Only a short wait that the provider stated holds a request back. Any other cooldown just steers. */
export function mustWaitOut({ stated, cause }: Pick<Cooldown, "stated" | "cause">): boolean {
	return stated && passesWithTime(cause);
}

/** Opens the breaker with a cooldown. */
export function coolDown(health: Health, trip: Trip): Health {
	const { failure, sentAtMs, nowMs, atLeastMs = 0 } = trip;
	const credential = isAboutAccount(failure.class) ? (trip.credential ?? trip.target.credential) : undefined;
	const key = cooldownKeyFor(health, trip, credential);
	const earlier = health.cooldowns[key];
	const stated = failure.waitMs !== undefined;
	// A stated wait is shortened only by another, in answer to a request that was sent after it.
	const mayShorten = stated && sentAtMs >= (earlier?.sinceMs ?? 0);
	if (earlier?.stated && !mayShorten && nowMs + (failure.waitMs ?? 0) < earlier.untilMs) return health;

	const strikes = strikesAfter(earlier, trip);
	const untilMs = nowMs + (failure.waitMs ?? Math.max(guessedCooldownMs(strikes), atLeastMs));
	const probeAtMs = Math.min(untilMs, nowMs + TRIAL_INTERVAL_MS);
	const cooldown: Cooldown = { cause: failure.class, stated, sinceMs: nowMs, untilMs, probeAtMs, strikes };
	if (failure.class === "quota" && isServerFault(failure)) cooldown.isServerFault = true;
	return withRow(health, "cooldowns", key, credential ? { ...cooldown, credential } : cooldown);
}

/** Opens the breaker for those who wait. Only the failure of a trial request lengthens the time to the next one. */
export function noteOutage(
	health: Health,
	{ target, sentAtMs, nowMs }: Trip,
	{ backoff, random, wasTrial }: { backoff: Backoff; random: number; wasTrial: boolean },
): Health {
	const key = limitKeyOf(health, target);
	const stored = health.outages[key];
	// Nobody is waiting on an outage whose trial is long overdue.
	const outage = stored && sentAtMs < stored.nextAtMs + TRIAL_MS ? stored : undefined;
	if (outage && !(wasTrial && sentAtMs >= outage.sinceMs)) return health;
	const strikes = (outage?.strikes ?? 0) + 1;
	const nextAtMs = nowMs + backoffMs(backoff, strikes, random);
	return withRow(health, "outages", key, { sinceMs: outage?.sinceMs ?? nowMs, nextAtMs, strikes });
}

/** Closes the breaker. What opened it after `knownAtMs` is newer than what we know, and stays. */
export function closeCircuit(health: Health, target: Target, knownAtMs: number): Health {
	const key = limitKeyOf(health, target);
	const isOutageOver = Number(health.outages[key]?.sinceMs) <= knownAtMs;
	return endCooldowns(isOutageOver ? withRow(health, "outages", key, undefined) : health, target, knownAtMs);
}

/** No target could be reached, so the fault is this machine's, and the cooldowns that we guessed were wrong. */
export function endGuessedCooldowns(health: Health, targets: readonly Target[], nowMs: number): Health {
	return targets
		.filter((target) => !cooldownOf(health, target, nowMs)?.stated)
		.reduce((rest, target) => endCooldowns(rest, target, nowMs), health);
}

/** Whether somebody has had a good reply from the target since then. */
export function hasRecovered(health: Health, target: Target, sinceMs: number): boolean {
	const isMarked = keysOf(target).some((key) => Number(health.recoveries[key]?.sinceMs) >= sinceMs);
	return isMarked && cooldownsOf(health, target).length === 0;
}

/** Whether it takes the target's credential to tell which cooldowns bind it. */
export function dependsOnCredential({ cooldowns }: Health, target: Target): boolean {
	const keys = [keyOf(target), accountKeyOf(target)];
	return Object.entries(cooldowns).some(
		([key, { credential }]) => credential && keys.includes(key.replace(`#${credential}`, "")),
	);
}

function endCooldowns(health: Health, target: Target, knownAtMs: number): Health {
	return cooldownsOf(health, target)
		.filter(([, { sinceMs }]) => sinceMs <= knownAtMs)
		.reduce((rest, [key, { probeAtMs }]) => {
			const mark = { sinceMs: knownAtMs, untilMs: Math.max(probeAtMs, knownAtMs + TRIAL_MS) };
			return withRow(withRow(rest, "cooldowns", key, undefined), "recoveries", key, mark);
		}, health);
}

/** Many processes meet one outage at once, so only a failure after the cooldown has run its time makes the next longer. */
function strikesAfter(earlier: Cooldown | undefined, { failure, nowMs }: Trip): number {
	if (!earlier || failure.trait === "unreachable") return 1;
	const hasRun = !earlier.stated && nowMs >= earlier.sinceMs + guessedCooldownMs(earlier.strikes);
	return earlier.strikes + Number(hasRun);
}

function guessedCooldownMs(strikes: number): number {
	return Math.min(FIRST_COOLDOWN_MS * 2 ** (strikes - 1), TRIAL_INTERVAL_MS);
}

/** Where another credential's cooldown has the plain key, this one's fingerprint goes after it. */
function cooldownKeyFor({ cooldowns }: Health, { target, failure }: Trip, credential: string | undefined): string {
	const modelKey = isAboutAccount(failure.class) ? keyOf(target) : nameOf(target);
	const plainKey = failure.trait === "key_rejected" ? accountKeyOf(target) : modelKey;
	const holder = cooldowns[plainKey];
	const isTaken = (holder && isForAnother(holder, credential)) || `${plainKey}#${credential}` in cooldowns;
	return isTaken ? `${plainKey}#${credential}` : plainKey;
}

function keysOf(target: Target): string[] {
	const plain = [...new Set([keyOf(target), accountKeyOf(target), nameOf(target)])];
	return target.credential ? plain.flatMap((key) => [key, `${key}#${target.credential}`]) : plain;
}

function isForAnother({ credential }: Cooldown, own: string | undefined): boolean {
	return credential !== undefined && own !== undefined && credential !== own;
}

/** A server's fault is kept under the model's plain name, and binds every account. */
function cooldownsOf(health: Health, target: Target): [key: string, cooldown: Cooldown][] {
	return keysOf(target).flatMap((key) => {
		const cooldown = health.cooldowns[key];
		if (!cooldown || isForAnother(cooldown, target.credential)) return [];
		const isAnotherAccounts = key !== keyOf(target) && key === nameOf(target) && isAboutAccount(cooldown.cause);
		return isAnotherAccounts ? [] : [[key, cooldown]];
	});
}
