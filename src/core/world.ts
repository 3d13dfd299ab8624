import { cooldownOf, dependsOnCredential } from "./health/cooldown.ts";
import type { Health } from "./health/state.ts";
import type { HealthStore } from "./health/store.ts";
import type { Candidate, Choices } from "./policy/candidates.ts";
import type { FailureRate } from "./policy/failure-rate.ts";
import type { Limits } from "./policy/limits.ts";
import type { Target } from "./target.ts";

/** What the attempts at a request need from outside. pi gives one, and so does the simulation. */
export interface World {
	store: HealthStore;
	failureRate: FailureRate;
	/** How often a long wait looks for news from other processes. */
	pollMs: number;
	now(): number;
	/** From 0 up to 1. */
	random(): number;
	limits(): Limits;
	/** Sizing the conversation takes time, so it is done only when a switch is in question. */
	choices(isSized: boolean): Choices;
	hasAnswered(provider: string): boolean;
	/** The fingerprint of the credential that a request to the target would carry now. */
	credentialOf(target: Target): Promise<string | undefined>;
	/** The same, unless it changes by itself, as a key from a command may. */
	identityOf(target: Target): Promise<string | undefined>;
	/** Takes note of what others have spent, on which the choices depend. */
	refresh(): Promise<void>;
}

/** The candidates with the cooldowns that bind them. One that is about another credential does not. */
export function withCooldowns(
	candidates: readonly Candidate[],
	health: Health,
	world: Pick<World, "now" | "credentialOf">,
): Promise<Candidate[]> {
	return Promise.all(
		candidates.map(async (candidate) => {
			const { target } = candidate;
			const credential = dependsOnCredential(health, target) ? await world.credentialOf(target) : undefined;
			const cooldown = cooldownOf(health, { ...target, credential }, world.now());
			return cooldown ? { ...candidate, cooldown } : candidate;
		}),
	);
}
