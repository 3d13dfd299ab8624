import { mustWaitOut } from "../circuit-breaker.ts";
import { nameOf } from "../target.ts";
import { alternatives, type Candidate, earliest, firstHealthy, isActive, type PolicyInput } from "./candidates.ts";

/** The target to change to before a request is sent, going by what is already known. */
export function steer(input: PolicyInput): Candidate | undefined {
	const current = input.candidates.find((candidate) => isActive(candidate, input));
	const others = alternatives(input);
	const healthy = firstHealthy(others, input.history);
	// The user has taken the active model off the chain, or it may not be used any more.
	if (!current || current.unusable) return healthy ?? lastResort(others, input);
	if (healthy && isWayBack(healthy, current, input)) return healthy;

	const pulled = hasFailed(input) ? undefined : pulledTo(current, others, input);
	if (pulled) return pulled;

	const { cooldown } = current;
	if (!cooldown || isWorthWaitingOut(cooldown, healthy, input)) return undefined;
	// After a failure the policy has weighed the cooldowns that we guessed, so only a stated wait can be news.
	if (hasFailed(input)) return cooldown.stated ? healthy : undefined;
	const next = healthy ?? earliest([current, ...others], (other) => other.cooldown?.untilMs ?? 0);
	return next === current ? undefined : next;
}

function pulledTo(current: Candidate, others: readonly Candidate[], { history }: PolicyInput): Candidate | undefined {
	const isWanted = (other: Candidate): boolean => !other.drawback && (current.pull === "away" || other.pull === "back");
	return firstHealthy(others.filter(isWanted), history);
}

function hasFailed({ history }: PolicyInput): boolean {
	return Object.keys(history).length > 0;
}

/** One that is only throttled comes first, and the primary last. */
function lastResort(others: readonly Candidate[], { candidates, active, primary }: PolicyInput): Candidate | undefined {
	const soonest = earliest(others, ({ cooldown }) => (cooldown && mustWaitOut(cooldown) ? 0 : 1));
	return soonest ?? candidates.find(({ target }) => nameOf(target) === primary && nameOf(active) !== primary);
}

function isWayBack(healthy: Candidate, current: Candidate, input: PolicyInput): boolean {
	const { candidates, mayReturn } = input;
	const isAhead =
		nameOf(healthy.target) !== nameOf(current.target) && candidates.indexOf(healthy) < candidates.indexOf(current);
	return mayReturn && isAhead && !hasFailed(input) && (!healthy.drawback || current.drawback !== undefined);
}

function isWorthWaitingOut(
	cooldown: NonNullable<Candidate["cooldown"]>,
	healthy: Candidate | undefined,
	{ active, limits, nowMs }: PolicyInput,
): boolean {
	if (!cooldown.stated) return false;
	if (mustWaitOut(cooldown)) return cooldown.untilMs - nowMs <= limits.patienceMs;
	const hasOtherAccount = healthy !== undefined && nameOf(healthy.target) === nameOf(active);
	return cooldown.untilMs - nowMs <= (hasOtherAccount ? 0 : limits.quotaPatienceMs);
}
