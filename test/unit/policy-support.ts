import { DEFAULT_LIMITS as LIMITS } from "../../harness/simulation.ts";
import { decide } from "../../src/core/policy/decide.ts";
import { keyOf, targetOf } from "../../src/core/target.ts";
import { candidate, MINUTE, target } from "./support.ts";

export const HOUR = 60 * MINUTE;
export const among = (...candidates) => ({ candidates: candidates.map((one) => (one.target ? one : candidate(one))) });
export const WITH_CHAIN = among("a/1", "b/1");
export const WITH_ACCOUNT = among("a/1", "a@two/1", "b/1");
export const limited = (changes) => ({ limits: { ...LIMITS, ...changes } });
export const cooling = (key, cause, untilMs, stated = true) =>
	candidate(key, { cooldown: { cause, stated, untilMs, probeAtMs: untilMs } });
export const FRESH = {
	nowMs: 0,
	random: 0.5,
	active: target("a/1"),
	primary: "a/1",
	...among("a/1"),
	history: {},
	limits: LIMITS,
};

/** Every step until the policy stops, when each request fails as `failures` says for its target. */
export function play(failures, changes = {}) {
	let situation = { ...FRESH, ...changes };
	const steps = [];
	while (steps.length < 1000) {
		const { step, history, ...verdict } = decide(failures[keyOf(situation.active)] ?? failures, situation);
		const active = step.model ? targetOf(step.model, step.account) : situation.active;
		steps.push({ ...step, ...verdict, delayMs: step.atMs - situation.nowMs, to: step.to ?? keyOf(active) });
		if (!("atMs" in step)) break;
		situation = { ...situation, history, nowMs: step.atMs, active };
	}
	return steps;
}

export const actions = (...args) => play(...args).map(({ action }) => action);
export const first = (...args) => play(...args)[0];
export const route = (...args) => play(...args).flatMap(({ action, to }) => (action === "switch" ? to : []));
export const lastTryMs = (...args) => play(...args).at(-2)?.atMs;
