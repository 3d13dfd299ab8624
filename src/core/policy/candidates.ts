import { isAboutAccount } from "../failure/failure.ts";
import type { Cooldown } from "../health/state.ts";
import type { Skip, Switch } from "../step.ts";
import { keyOf, nameOf, ownerOf, type Target } from "../target.ts";
import type { FailureHistory, TargetFailures } from "./failure-history.ts";
import type { Limits } from "./limits.ts";

/** The primary or a model of its chain, on one account, as it stands for the conversation at hand. */
export interface Candidate {
	/** For an entry that names no model, `provider` is the entry as written. */
	target: Target;
	contextWindow: number;
	/** Why it cannot be asked at all. */
	unusable?: string;
	/** What makes it unusable is a limit on spending. */
	isOverBudget?: boolean;
	/** What makes it unusable is a size that compaction could bring down. */
	mayFit?: boolean;
	/** Why it is taken only when nothing else can answer. */
	drawback?: string;
	/** A feature would have requests leave it for one with no drawback, or come back to it. */
	pull?: "away" | "back";
	/** Present while its circuit breaker is open. */
	cooldown?: Pick<Cooldown, "cause" | "stated" | "untilMs" | "probeAtMs" | "isServerFault">;
}

export interface Choices {
	active: Target;
	/** The `provider/id` that the user chose. */
	primary: string;
	/** False while the settings, or a request that an earlier model could not take, keep us where we are. */
	mayReturn: boolean;
	/** The primary first, then its chain in order; for each model, the account in use first. */
	candidates: readonly Candidate[];
}

/** All that the choice of a target goes by. */
export interface PolicyInput extends Choices {
	nowMs: number;
	history: FailureHistory;
	limits: Limits;
}

export function failuresOf({ target }: Pick<Candidate, "target">, history: FailureHistory): TargetFailures | undefined {
	return history[keyOf(target)];
}

export function isActive({ target }: Candidate, { active }: Choices): boolean {
	return keyOf(target) === keyOf(active);
}

/** `provider/id`, with the account if it is not pi's own. */
export function labelOf(target: Target): string {
	const name = target.model ? nameOf(target) : target.provider;
	return target.account === undefined ? name : `${name} (account ${target.account})`;
}

/** Why a switch to this candidate is ruled out, whatever its health. */
export function ruledOut(candidate: Candidate, { primary, history, limits }: PolicyInput): string | undefined {
	const { target, unusable } = candidate;
	if (unusable) return unusable;
	const tried = Object.values(history);
	if (
		tried.some((one) => one.last.trait === "key_rejected" && ownerOf(one.target) === ownerOf(target) && !one.readyAtMs)
	) {
		return "its provider rejected the key";
	}
	const own = failuresOf(candidate, history);
	if (own) return own.readyAtMs === undefined ? "already failed" : undefined;
	const sameModel = tried.filter((one) => nameOf(one.target) === nameOf(target));
	if (sameModel.some(({ last }) => !isAboutAccount(last.class))) return "the fault is not the account's";
	const fallbacks = new Set(tried.map((one) => nameOf(one.target)).filter((name) => name !== primary));
	const isWithinLimit = nameOf(target) === primary || sameModel.length > 0 || fallbacks.size < limits.maxFallbacks;
	return isWithinLimit ? undefined : `over the limit of ${limits.maxFallbacks} fallbacks in a row`;
}

/** The candidates, other than the active one, that a switch may go to. */
export function alternatives(input: PolicyInput): Candidate[] {
	return input.candidates.filter((other) => !isActive(other, input) && !ruledOut(other, input));
}

/** The first that has no cooldown and has not failed this request, one without a drawback if there is any. */
export function firstHealthy(candidates: readonly Candidate[], history: FailureHistory): Candidate | undefined {
	const healthy = candidates.filter((candidate) => !candidate.cooldown && !failuresOf(candidate, history));
	return healthy.find(({ drawback }) => !drawback) ?? healthy[0];
}

/** The item with the lowest time; of equals, the first. */
export function earliest<Item>(items: readonly Item[], timeMs: (item: Item) => number): Item | undefined {
	return items.toSorted((a, b) => timeMs(a) - timeMs(b))[0];
}

/** The candidates ahead of the chosen one that were passed over, or all of them if none was chosen. */
export function skips(input: PolicyInput, chosen: Candidate | undefined): Skip[] {
	const { candidates, history } = input;
	return candidates
		.slice(0, chosen ? Math.max(0, candidates.indexOf(chosen)) : undefined)
		.filter((candidate) => !failuresOf(candidate, history))
		.map((candidate) => ({
			model: labelOf(candidate.target),
			reason: ruledOut(candidate, input) ?? (candidate.cooldown ? "cooling down" : (candidate.drawback ?? "")),
		}));
}

export function switchTo({ target, drawback }: Candidate, atMs: number, reason: string, skipped: Skip[] = []): Switch {
	return { action: "switch", atMs, model: nameOf(target), account: target.account, skipped, drawback, reason };
}
