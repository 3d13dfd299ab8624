import { mustWaitOut } from "../health/cooldown.ts";
import { type Candidate, earliest, type Field, firstHealthy, ruledOut } from "./candidates.ts";
import type { Limits } from "./limits.ts";

export interface Outlook extends Field {
	limits: Pick<Limits, "patienceMs" | "maxFallbacks">;
	/** False while the settings, or a request that the primary could not take, keep us on a fallback. */
	mayReturn: boolean;
}

/** The model to change to before a request is sent, going by what is already known. */
export function steer(outlook: Outlook): Candidate | undefined {
	const { active, primary, candidates, burst, limits, nowMs } = outlook;
	const current = candidates.find(({ model }) => model === active);
	const others = candidates.filter((other) => other !== current && !ruledOut(other, outlook, limits.maxFallbacks));
	const home = others.find(({ model }) => model === primary);
	// The user has taken the active model off the chain.
	if (!current) return firstHealthy(others, burst) ?? home;
	if (outlook.mayReturn && home && firstHealthy([home], burst)) return home;

	const { closure } = current;
	if (!closure || (mustWaitOut(closure) && closure.untilMs - nowMs <= limits.patienceMs)) return undefined;
	// A burst has weighed our guesses already; only a wait stated since then is news.
	if (Object.keys(burst.standings).length > 0) return closure.stated ? firstHealthy(others, burst) : undefined;
	const next = firstHealthy(others, burst) ?? earliest([current, ...others], (other) => other.closure?.untilMs ?? 0);
	return next === current ? undefined : next;
}
