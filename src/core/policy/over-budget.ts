import { mustWaitOut } from "../circuit-breaker.ts";
import type { Stop, Wait } from "../step.ts";
import { type Candidate, failuresOf, labelOf, type PolicyInput, skips } from "./candidates.ts";
import { deadlineMs } from "./decide.ts";
import { longestQuotaWaitMs } from "./retry-delay.ts";

/** At the limit on spending, a target that is known to be closed is waited for or given up, and is not asked. */
export function whenOverBudget(input: PolicyInput, current: Candidate, pollMs: number): Stop | Wait | undefined {
	const { candidates, limits, nowMs } = input;
	const { cooldown, target, isOverBudget } = current;
	const isClosed = cooldown?.stated === true && !mustWaitOut(cooldown);
	if (!isOverBudget && !(isClosed && candidates.some((candidate) => candidate.isOverBudget))) return undefined;
	const reopening = cooldown && isClosed ? { model: labelOf(target), atMs: cooldown.untilMs } : undefined;
	const longestMs = longestQuotaWaitMs(
		limits,
		cooldown?.isServerFault,
		failuresOf(current, input.history)?.failures.quota,
	);
	if (reopening && !isOverBudget && reopening.atMs <= (deadlineMs(input) ?? nowMs + longestMs)) {
		return {
			action: "wait",
			cause: "quota",
			untilMs: reopening.atMs,
			checkAtMs: Math.min(reopening.atMs, nowMs + pollMs),
		};
	}
	return {
		action: "stop",
		skipped: skips({ ...input, history: {} }, undefined),
		reason: "no more may be spent",
		reopening,
	};
}
