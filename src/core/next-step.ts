// What comes before an attempt, in order: the switch or delay that the last failure called for, a better target, the
// limit on spending, and the circuit breaker.

import { type Circuit, circuitOf, hasRecovered, mustWaitOut, type Waiting } from "./circuit-breaker.ts";
import type { Health } from "./health/state.ts";
import {
	alternatives,
	type Candidate,
	firstHealthy,
	isActive,
	labelOf,
	type PolicyInput,
	switchTo,
} from "./policy/candidates.ts";
import { deadlineMs } from "./policy/decide.ts";
import { whenOverBudget } from "./policy/over-budget.ts";
import { steer } from "./policy/steer.ts";
import { policyInput, withCredential } from "./policy-input.ts";
import type { Clock, Ports } from "./ports.ts";
import { type Delay, NO_HOLD, type RequestState } from "./request-state.ts";
import type { Stop, Switch, Wait } from "./step.ts";
import { keyOf, nameOf, type Target } from "./target.ts";

/** Nothing means that the request may go on. With `choosesOnly`, that is as soon as it has its target. */
export async function nextStep(
	ports: Ports,
	request: RequestState,
	{ choosesOnly, switches }: { choosesOnly: boolean; switches: number },
): Promise<Switch | Wait | Stop | undefined> {
	const { hold } = request;
	if (hold.kind === "switch") {
		request.hold = hold.delay ?? NO_HOLD;
		return hold.step;
	}
	if (hold.kind === "now" || (choosesOnly && hold.kind === "delay")) return undefined;

	const health = await ports.store.snapshot();
	const input = await policyInput(ports, request, false, health);
	const active = await withCredential(input.active, ports);
	const delay = remainingDelay(request, health, active, input.nowMs);
	if (delay)
		return (await switchToNewTarget(ports, request, delay, input)) ?? wait("delay", delay.untilMs, ports.clock);
	// Whatever the choices say, they cannot pass a request round for ever.
	const better = switches > input.candidates.length ? undefined : await betterTarget(ports, request, input, health);
	if (better || choosesOnly) return better;

	const current = input.candidates.find((one) => isActive(one, input)) ?? { target: input.active, contextWindow: 0 };
	return (
		whenOverBudget(input, current, ports.clock.pollMs) ??
		statedWait(current, input, ports.clock) ??
		waitForTrial(ports, request, active, input)
	);
}

/** The request's delay, unless it has run out or another process has had a good reply. */
function remainingDelay(request: RequestState, health: Health, target: Target, nowMs: number): Delay | undefined {
	const delay = request.hold;
	if (delay.kind !== "delay") return undefined;
	// A clock that is set back must not lengthen the wait.
	delay.untilMs -= Math.max(0, (delay.checkedAtMs ?? nowMs) - nowMs);
	delay.checkedAtMs = nowMs;
	if (nowMs >= delay.untilMs) return undefined;
	// Only once, or others' replies would use up the retries of a request that always fails.
	const mayWake = delay.restsOn === "outage" && !request.wasWoken;
	const isOutageOver = mayWake && circuitOf(health, target, nowMs, waitingIn(delay)).state === "closed";
	const isCooldownOver = delay.restsOn === "cooldown" && hasRecovered(health, target, delay.failedAtMs ?? 0);
	if (!isOutageOver && !isCooldownOver) return delay;
	request.wasWoken ||= isOutageOver;
	request.hold = NO_HOLD;
	return undefined;
}

/** A target that has become possible during a long wait, as when the user saves a chain. */
async function switchToNewTarget(
	ports: Ports,
	request: RequestState,
	delay: Delay,
	unsized: PolicyInput,
): Promise<Switch | undefined> {
	const { history, active, limits, nowMs } = unsized;
	const isLong = (history[keyOf(active)]?.delayedMs ?? 0) > limits.patienceMs;
	if (!delay.awaitsAnyTarget || !isLong || !firstHealthy(alternatives(unsized), history)) return undefined;
	const next = firstHealthy(alternatives(await policyInput(ports, request, true)), history);
	delay.awaitsAnyTarget = false;
	if (!next) return undefined;
	request.hold = NO_HOLD;
	return switchTo(next, nowMs, "it is the next that is ready");
}

async function betterTarget(
	ports: Ports,
	request: RequestState,
	unsized: PolicyInput,
	health: Health,
): Promise<Switch | undefined> {
	let input = steer(unsized) ? await policyInput(ports, request, true, health) : unsized;
	const wanted = await withCredential(steer(input)?.target ?? input.active, ports);
	const isDue = circuitOf(health, wanted, input.nowMs).state === "half-open";
	if (isDue && (await takeTrial(ports, request, wanted)).state !== "half-open")
		input = await policyInput(ports, request, true);
	const next = steer(input);
	if (!next) return undefined;
	const current = input.candidates.find((one) => isActive(one, input));
	const reason = whyLeave(current, input);
	const step = switchTo(next, input.nowMs, reason ?? "an earlier model may answer again");
	return { ...step, cause: current?.cooldown?.cause, isReturn: reason === undefined };
}

function whyLeave(current: Candidate | undefined, { candidates, primary }: PolicyInput): string | undefined {
	const hasChain = candidates.some(({ target }) => nameOf(target) !== primary);
	if (!current) return hasChain ? "it left the chain" : "no fallback is in use now";
	if (current.unusable || current.cooldown) return current.unusable ?? "it is cooling down";
	return current.pull === "away" ? `${labelOf(current.target)} ${current.drawback}` : undefined;
}

/** The wait that the provider has stated, to this process or to another. */
function statedWait({ cooldown }: Candidate, input: PolicyInput, clock: Clock): Wait | Stop | undefined {
	if (!cooldown?.stated) return undefined;
	const { cause, untilMs } = cooldown;
	if (!mustWaitOut(cooldown) && untilMs - input.nowMs > input.limits.quotaPatienceMs) return undefined;
	if (untilMs <= (deadlineMs(input) ?? untilMs)) return wait(cause, untilMs, clock);
	const reopening = { model: nameOf(input.active), atMs: untilMs };
	return { action: "stop", skipped: [], reason: "the stated wait ends after the time allowed for trying", reopening };
}

/** Of all who wait on a failing target, one at a time asks it. */
async function waitForTrial(
	ports: Ports,
	request: RequestState,
	target: Target,
	input: PolicyInput,
): Promise<Wait | undefined> {
	const waiting = request.hold.kind === "delay" ? waitingIn(request.hold) : undefined;
	const endMs = deadlineMs(input) ?? Number.POSITIVE_INFINITY;
	if (!waiting || input.nowMs >= endMs) return undefined;
	const circuit = await takeTrial(ports, request, target, waiting);
	if (circuit.state === "open") return wait("delay", Math.min(circuit.trialAtMs, endMs), ports.clock);
	if (request.hold.kind === "delay") request.hold = NO_HOLD;
	return undefined;
}

/** Gives the breaker as it was found. If it was half-open, the trial request is now this one. */
async function takeTrial({ store }: Ports, request: RequestState, target: Target, waiting?: Waiting): Promise<Circuit> {
	const found = await store.transact((health, nowMs): [Health, Circuit] => {
		const circuit = circuitOf(health, target, nowMs, waiting);
		return [circuit.state === "half-open" ? circuit.withTrialTaken : health, circuit];
	});
	if (found.state === "half-open") request.trialKey = keyOf(target);
	return found;
}

function waitingIn({ failedAtMs = 0, trialBackoff }: Delay): Waiting | undefined {
	return trialBackoff && { failedAtMs, backoff: trialBackoff };
}

function wait(cause: Wait["cause"], untilMs: number, clock: Clock): Wait {
	return { action: "wait", cause, untilMs, checkAtMs: Math.min(untilMs, clock.now() + clock.pollMs) };
}
