import type { Closure } from "../health/cooldown.ts";
import type { Burst } from "./burst.ts";
import { providerOf } from "./chain.ts";

/** The primary, or a model of its chain, as it stands for the conversation at hand. */
export interface Candidate {
	/** `provider/id`, or the entry as written if it names no model. */
	model: string;
	contextWindow: number;
	/** Why it cannot take the conversation at all. */
	unusable?: string;
	/** Why it is taken only when nothing else can answer. */
	drawback?: string;
	closure?: Closure;
}

/** The choice of models for one request. */
export interface Field {
	nowMs: number;
	active: string;
	primary: string;
	/** The primary first, then its chain in order. */
	candidates: readonly Candidate[];
	burst: Burst;
}

/** Why a switch to this model is ruled out, whatever its health. */
export function ruledOut(candidate: Candidate, { primary, burst }: Field, maxFallbacks: number): string | undefined {
	const { model, unusable } = candidate;
	if (unusable) return unusable;
	const standing = burst.standings[model];
	const sharesRejectedKey = Object.entries(burst.standings).some(
		([other, { last }]) => last.trait === "key_rejected" && providerOf(other) === providerOf(model),
	);
	if (sharesRejectedKey) return "its provider rejected the key";
	if (standing) return standing.readyAtMs === undefined ? "already failed" : undefined;
	if (model === primary || burst.fallbacks.includes(model) || burst.fallbacks.length < maxFallbacks) return undefined;
	return `over the limit of ${maxFallbacks} fallbacks in a row`;
}

/** The first that is open and has not failed in this burst, one without a drawback if there is any. */
export function firstHealthy(candidates: readonly Candidate[], burst: Burst): Candidate | undefined {
	const healthy = candidates.filter(({ model, closure }) => !closure && !burst.standings[model]);
	return healthy.find(({ drawback }) => !drawback) ?? healthy[0];
}

/** The item with the lowest time; of equals, the first. */
export function earliest<Item>(items: readonly Item[], timeMs: (item: Item) => number): Item | undefined {
	return items.toSorted((a, b) => timeMs(a) - timeMs(b))[0];
}
