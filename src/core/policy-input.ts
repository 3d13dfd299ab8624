// Gathers what the policy goes by.
import { cooldownOf, dependsOnCredential, mustWaitOut } from "./circuit-breaker.ts";
import type { Health } from "./health/state.ts";
import type { Candidate, PolicyInput } from "./policy/candidates.ts";
import type { Ports } from "./ports.ts";
import type { RequestState } from "./request-state.ts";
import { keyOf, type Target } from "./target.ts";

export async function policyInput(
	ports: Ports,
	request: RequestState,
	isSized: boolean,
	known?: Health,
): Promise<PolicyInput> {
	const choices = await ports.targets.choices(isSized);
	const cooled = await withCooldowns(choices.candidates, known ?? (await ports.store.snapshot()), ports);
	// Taking the trial request opens the breaker to the others only. A wait that is stated meanwhile binds us too.
	const isOurTrial = ({ target, cooldown }: Candidate): boolean =>
		cooldown !== undefined && keyOf(target) === request.trialKey && !mustWaitOut(cooldown);
	const candidates = cooled.map((one) => (isOurTrial(one) ? { ...one, cooldown: undefined } : one));
	return { ...choices, candidates, nowMs: ports.clock.now(), history: request.history, limits: ports.limits() };
}

/** The candidates with the cooldowns that bind them. One that is about another credential does not. */
export async function withCooldowns(
	candidates: readonly Candidate[],
	health: Health,
	{ clock, targets }: Ports,
): Promise<readonly Candidate[]> {
	if (Object.keys(health.cooldowns).length === 0) return candidates;
	return Promise.all(
		candidates.map(async (candidate) => {
			const { target } = candidate;
			const credential = dependsOnCredential(health, target) ? await targets.credentialOf(target) : undefined;
			const cooldown = cooldownOf(health, { ...target, credential }, clock.now());
			return cooldown ? { ...candidate, cooldown } : candidate;
		}),
	);
}

/** Health belongs to a credential, and not to an account's name. */
export async function withCredential(target: Target, { targets }: Ports): Promise<Target> {
	return { ...target, credential: await targets.identityOf(target) };
}
