import { mustWaitOut } from "../health/cooldown.ts";
import { nameOf } from "../target.ts";
import { alternatives, type Candidate, earliest, firstHealthy, isActive, type PolicyInput } from "./candidates.ts";

/** The target to change to before a request is sent, going by what is already known. */
export function steer(field: PolicyInput): Candidate | undefined {
	const { active, primary, candidates, burst, limits, nowMs } = field;
	const current = candidates.find((candidate) => isActive(candidate, field));
	const others = alternatives(field);
	const healthy = firstHealthy(others, burst);
	// The user has taken the active model off the chain, or it may not be used any more.
	if (!current || current.unusable) {
		const soonest = earliest(others, ({ cooldown }) => (cooldown && mustWaitOut(cooldown) ? 0 : 1));
		return (
			healthy ?? soonest ?? candidates.find(({ target }) => nameOf(target) === primary && nameOf(active) !== primary)
		);
	}

	const isFresh = Object.keys(burst).length === 0;
	const isOtherModel = healthy !== undefined && nameOf(healthy.target) !== nameOf(active);
	const isAhead = isOtherModel && candidates.indexOf(healthy) < candidates.indexOf(current);
	if (isFresh && field.mayReturn && isAhead && (!healthy.drawback || current.drawback)) return healthy;

	const { cooldown } = current;
	if (!cooldown) return undefined;
	const patienceMs = mustWaitOut(cooldown) ? limits.patienceMs : healthy && !isOtherModel ? 0 : limits.quotaPatienceMs;
	if (cooldown.stated && cooldown.untilMs - nowMs <= patienceMs) return undefined;
	// A burst has weighed our guesses already; only a wait stated since then is news.
	if (!isFresh) return cooldown.stated ? healthy : undefined;
	const next = healthy ?? earliest([current, ...others], (other) => other.cooldown?.untilMs ?? 0);
	return next === current ? undefined : next;
}
