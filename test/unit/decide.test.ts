import fc from "fast-check";
import { expect, test } from "vitest";
import { DEFAULT_SETTINGS } from "../../src/config/settings.ts";
import { NO_BURST } from "../../src/policy/burst.ts";
import { decide } from "../../src/policy/decide.ts";
import { backoffMs, limitsFrom } from "../../src/policy/limits.ts";
import { failure, holds } from "./support.ts";

const LIMITS = limitsFrom(DEFAULT_SETTINGS, {}, false);
const model = (name, fields = {}) => ({ model: name, contextWindow: 100, ...fields });
const WITH_CHAIN = { candidates: [model("a/1"), model("b/1")] };

/** Every decision until the policy stops, when each request fails as `failures` says for its model. */
function play(failures, changes = {}) {
	let situation = {
		nowMs: 0,
		random: 0,
		active: "a/1",
		primary: "a/1",
		candidates: [model("a/1")],
		burst: NO_BURST,
		limits: LIMITS,
		compaction: "spent",
		...changes,
	};
	const steps = [];
	for (;;) {
		const { decision, burst } = decide(failures[situation.active] ?? failures, situation);
		steps.push({ ...decision, delayMs: decision.atMs - situation.nowMs });
		if (!("atMs" in decision)) return steps;
		situation = { ...situation, burst, nowMs: decision.atMs, active: decision.model ?? situation.active };
	}
}

test.each([
	["rate_limit", 100, 2],
	["transient", 15, 1],
	["empty", 3, 3],
	["stalled", 2, 2],
	["unknown", 1, 1],
	["quota", 0, 0],
	["auth", 0, 0],
	["model_unavailable", 0, 0],
	["invalid_request", 0, 0],
	["context_overflow", 0, 0],
])("%s gets %i retries alone, and %i before a switch", (name, alone, beforeSwitch) => {
	expect(play(failure(name)).map(({ action }) => action)).toEqual([...Array(alone).fill("retry"), "stop"]);
	expect(play(failure(name), WITH_CHAIN).findIndex(({ action }) => action === "switch")).toBe(beforeSwitch);
});

test.each([
	["content_policy", ["stop"]],
	["truncated", ["retry", "retry", "retry", "stop"]],
])("%s never leads to another model", (name, actions) => {
	expect(play(failure(name), WITH_CHAIN).map(({ action }) => action)).toEqual(actions);
});

test.each([
	["rate_limit", [2000, 4000, 8000, 16_000, 32_000]],
	["transient", [500, 1000, 2000, 4000, 8000]],
])("%s backs off by %j up to a minute", (name, delaysMs) => {
	const delays = (random) => play(failure(name), { random }).map(({ delayMs }) => delayMs);
	expect(delays(0).slice(0, 5)).toEqual(delaysMs);
	expect(delays(1).at(-2)).toBe(60_000);
});

test("a backoff never shrinks and never passes its cap", () => {
	const backoff = fc.record({ baseMs: fc.nat(100_000), capMs: fc.nat(1_000_000) });
	holds(
		fc.property(
			backoff,
			fc.integer({ min: 1, max: 5000 }),
			fc.double({ min: 0, max: 1, noNaN: true }),
			(b, retry, random) => {
				expect(backoffMs(b, retry + 1, random)).toBeGreaterThanOrEqual(backoffMs(b, retry, random));
				expect(backoffMs(b, retry, random)).toBeLessThanOrEqual(b.capMs);
			},
		),
	);
});

test("a stated wait replaces the backoff, with no jitter and no cap", () => {
	expect(play(failure("rate_limit", { waitMs: 600_000 }), { random: 1 })[0].delayMs).toBe(600_000);
});

test.each([
	[10_000, "retry"],
	[10_001, "switch"],
])("with a chain, a stated wait of %i ms leads to a %s", (waitMs, action) => {
	expect(play(failure("rate_limit", { waitMs }), WITH_CHAIN)[0].action).toBe(action);
});

test("only the first retry of an empty reply goes without a nudge", () => {
	expect(play(failure("empty")).map(({ nudge }) => nudge)).toEqual([false, true, true, undefined]);
});

test("a provider can forbid the retry, but not the switch", () => {
	const forbidden = failure("transient", { retryForbidden: true });
	expect(play(forbidden, WITH_CHAIN).map(({ action }) => action)).toEqual(["switch", "stop"]);
});

test("when both are throttled, each is asked as it reopens", () => {
	const failures = {
		"a/1": failure("rate_limit", { waitMs: 50_000 }),
		"b/1": failure("rate_limit", { waitMs: 30_000 }),
	};
	expect(play(failures, WITH_CHAIN).slice(0, 3)).toMatchObject([
		{ action: "switch", model: "b/1", atMs: 0 },
		{ action: "retry", atMs: 30_000 },
		{ action: "switch", model: "a/1", atMs: 50_000 },
	]);
});

test("a quota is waited for only within maxWaitMs, and only if no fallback is usable", () => {
	const limits = { ...LIMITS, quotaMaxWaitMs: 3_600_000 };
	const first = (waitMs, changes = {}) => play(failure("quota", { waitMs }), { limits, ...changes })[0].action;
	expect([first(3_600_000), first(3_600_001), first(1000, WITH_CHAIN)]).toEqual(["retry", "stop", "switch"]);
});

test("an overflow goes to pi's compaction first, and then to the model with more room", () => {
	const candidates = [model("a/1"), model("b/same"), model("c/large", { contextWindow: 200 })];
	expect(play(failure("context_overflow"), { candidates, compaction: "possible" })[0].to).toBe("compaction");
	expect(play(failure("context_overflow"), { candidates })[0].model).toBe("c/large");
	expect(play(failure("context_overflow", { trait: "over_budget" }), { candidates })[0].model).toBe("b/same");
});

test("a guessed cooldown steers, but does not end the run before its model was asked", () => {
	const closure = { cause: "quota", stated: false, untilMs: 900_000, probeAtMs: 900_000 };
	const candidates = [model("a/1"), model("b/cooling", { closure }), model("c/1")];
	expect(play(failure("auth"), { candidates })).toMatchObject([
		{ model: "c/1", skipped: [{ model: "b/cooling", reason: "cooling down" }] },
		{ model: "b/cooling", atMs: 0 },
		{ action: "stop" },
	]);
});

test.each([
	[{ maxRetries: 40 }, false, { maxRetries: { rate_limit: 100, transient: 40, empty: 3 } }],
	[{ enabled: false }, false, { maxRetries: { rate_limit: 0, transient: 0, unknown: 0, empty: 3 } }],
	[{}, true, { maxRetries: { rate_limit: 0, transient: 0, empty: 3 } }],
	[{ baseDelayMs: 7, maxAgentDelayMs: 9 }, false, { transientBackoff: { baseMs: 7, capMs: 9 } }],
])("pi's retry settings %j, with its own loop %s, give %j", (host, piRetries, expected) => {
	expect(limitsFrom(DEFAULT_SETTINGS, host, piRetries)).toMatchObject(expected);
});
