// Puts a decision into effect: in the request's own state, and in the health that other processes read.
import { coolDown, endGuessedCooldowns, noteOutage } from "./circuit-breaker.ts";
import { passesWithTime } from "./failure/failure.ts";
import type { HealthChange } from "./health/store.ts";
import type { Incident } from "./incident.ts";
import type { Backoff } from "./policy/backoff.ts";
import type { Decision } from "./policy/decide.ts";
import { FLAKY_COOLDOWN_MS } from "./policy/failure-rate.ts";
import type { Limits } from "./policy/limits.ts";
import { backoffFor } from "./policy/retry-delay.ts";
import { withCredential } from "./policy-input.ts";
import type { Ports } from "./ports.ts";
import { type Delay, type Hold, NO_HOLD, type RequestState } from "./request-state.ts";
import { keyOf } from "./target.ts";

/** For a decision that takes no proposal. One that does uses up no retry, and is held against no target. */
export async function recordFailure(
	ports: Ports,
	request: RequestState,
	incident: Incident,
	decision: Decision,
): Promise<void> {
	const { target, failure, endedAtMs } = incident;
	if (!request.history[keyOf(target)]) ports.failureRate.add(target, failure.class === "transient");
	const trialBackoff = trialBackoffFor(incident, decision, ports.limits());
	if (decision.blame === "target") {
		const identified = { ...incident, target: await withCredential(target, ports) };
		await ports.store.report(lessonOf(identified, decision, trialBackoff, ports, request));
	} else if (decision.blame === "network") {
		const tried = Object.values(decision.history).map((one) => one.target);
		await ports.store.report((health) => endGuessedCooldowns(health, tried, endedAtMs));
	}
	request.history = decision.history;
	request.trialKey = undefined;
	request.isAtFault = decision.blame === "request";
	request.hold = holdAfter(incident, decision, trialBackoff);
}

/** A request with nowhere else to go, and no stated wait, takes turns with the others that wait. */
function trialBackoffFor(
	{ failure }: Incident,
	{ step, hasAlternative }: Decision,
	limits: Limits,
): Backoff | undefined {
	const takesTurns = passesWithTime(failure.class) && !failure.waitMs && !hasAlternative && "atMs" in step;
	// The turns count everybody's failures, so doubling would make six requests that failed once wait as if each had
	// failed six times. A request's own delay still doubles where the user has asked for that.
	return takesTurns ? { ...backoffFor(failure, limits), doubles: false } : undefined;
}

function lessonOf(
	incident: Incident,
	{ step }: Decision,
	trialBackoff: Backoff | undefined,
	{ failureRate, admissions, clock }: Ports,
	request: RequestState,
): HealthChange {
	const { target, failure, endedAtMs } = incident;
	const trip = { ...incident, nowMs: endedAtMs, atLeastMs: failureRate.isFlaky(target) ? FLAKY_COOLDOWN_MS : 0 };
	const changes = admissions.map((admission) => admission.learn(incident, request));
	if (trialBackoff) {
		const trial = { backoff: trialBackoff, random: clock.random(), wasTrial: request.trialKey === keyOf(target) };
		changes.unshift((health) => noteOutage(health, trip, trial));
	}
	if (step.action !== "retry" || failure.waitMs !== undefined) changes.unshift((health) => coolDown(health, trip));
	return (health) => changes.reduce((rest, change) => change(rest), health);
}

function holdAfter({ failure, endedAtMs }: Incident, decision: Decision, trialBackoff: Backoff | undefined): Hold {
	const { step, blame, hasAlternative } = decision;
	if (!("atMs" in step)) return NO_HOLD;
	const awaitsAnyTarget = !hasAlternative && blame === "target";
	const delay: Delay = { kind: "delay", untilMs: step.atMs, failedAtMs: endedAtMs, awaitsAnyTarget, trialBackoff };
	if (step.action === "switch") return { kind: "switch", step, delay };
	if (blame !== "target") return delay;
	if (failure.waitMs) return { ...delay, restsOn: "cooldown" };
	// Another's reply shows that an outage is over, but not that a rate limit has room for us too.
	return trialBackoff && failure.class === "transient" ? { ...delay, restsOn: "outage" } : delay;
}
