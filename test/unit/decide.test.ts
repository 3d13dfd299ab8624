import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { DEFAULT_LIMITS as LIMITS } from "../../harness/simulation.ts";
import { limitsFrom } from "../../src/config/limits.ts";
import { DEFAULT_SETTINGS } from "../../src/config/settings.ts";
import { backoffMs } from "../../src/core/policy/backoff.ts";
import { decide } from "../../src/core/policy/decide.ts";
import { steer } from "../../src/core/policy/steer.ts";
import { keyOf } from "../../src/core/target.ts";
import { statedLimits } from "../../src/features/pace/queue.ts";
import {
	actions,
	among,
	cooling,
	FRESH,
	first,
	HOUR,
	lastTryMs,
	limited,
	play,
	route,
	WITH_ACCOUNT,
	WITH_CHAIN,
} from "./policy-support.ts";
import { candidate, failure, holds, MINUTE, target } from "./support.ts";

describe("budgets", () => {
	test.each([
		["rate_limit", 100, 4, "target", "all 100 retries are used up"],
		["transient", 25, 1, "target", "all 25 retries are used up"],
		["empty", 3, 3, "request", "all 3 retries are used up"],
		["stalled", 2, 2, "target", "all 2 retries are used up"],
		["false_finish", 1, 1, "request", "its one retry is used up"],
		["loop", 1, 1, "request", "its one retry is used up"],
		["unknown", 1, 1, "request", "its one retry is used up"],
		["quota", 0, 0, "target", "the provider does not say when the quota returns"],
		["auth", 0, 0, "target", "a retry would fail the same way"],
		["model_unavailable", 0, 0, "target", "a retry would fail the same way"],
		["invalid_request", 0, 0, "request", "a retry would fail the same way"],
		["context_overflow", 0, 0, "request", "compaction cannot make room"],
	])("%s gets %i retries alone, and %i before a switch", (name, alone, beforeSwitch, blame, reason) => {
		expect(actions(failure(name))).toEqual([...Array(alone).fill("retry"), "stop"]);
		expect(play(failure(name)).at(-1)).toMatchObject({ reason, blame, hasAlternative: false });
		expect(actions(failure(name), WITH_CHAIN).indexOf("switch")).toBe(beforeSwitch);
	});

	test.each([
		["content_policy", ["stop"], "a refusal is not retried or taken to another model"],
		["truncated", ["retry", "retry", "retry", "stop"], "all 3 retries are used up"],
	])("%s never leads to another model", (name, expected, reason) => {
		expect(actions(failure(name), WITH_CHAIN)).toEqual(expected);
		expect(play(failure(name), WITH_CHAIN).at(-1)).toMatchObject({ reason, skipped: [] });
	});

	test("a retry counts towards its budget", () => {
		expect(play(failure("stalled")).slice(0, 2)).toMatchObject([
			{ retry: 1, maxRetries: 2, delayMs: 0 },
			{ retry: 2, maxRetries: 2, delayMs: 0 },
		]);
	});

	test("only the first retry of an empty reply goes without a nudge, and at once", () => {
		const steps = play(failure("empty", { nudge: "Go on." })).slice(0, -1);
		expect(steps.map(({ nudge, delayMs }) => [nudge, delayMs])).toEqual([
			[false, 0],
			[true, 500],
			[true, 500],
		]);
		expect([first(failure("loop", { nudge: "Stop." })).nudge, first(failure("loop")).nudge]).toEqual([true, false]);
	});

	test("a provider can forbid the retry, but not the switch", () => {
		const steps = play(failure("transient", { retryForbidden: true, doubtful: true }), WITH_CHAIN);
		expect(steps).toMatchObject([{ action: "switch" }, { action: "stop", reason: "the provider forbids a retry" }]);
	});

	test("where only wording says stop, and nothing else is left, pi's three retries come first", () => {
		const doubtful = failure("quota", { doubtful: true });
		expect(play(doubtful)).toMatchObject([
			...[2000, 4000, 8000].map((delayMs) => ({ action: "retry", delayMs, maxRetries: 3, nudge: false })),
			{ action: "stop" },
		]);
		expect(first(doubtful, WITH_CHAIN).action).toBe("switch");
	});

	test("a provider that has answered is tried for an hour while it cannot be reached", () => {
		const unreachable = failure("transient", { trait: "unreachable" });
		expect(lastTryMs(unreachable, { hasAnswered: true })).toBe(HOUR);
		expect(play(unreachable)).toHaveLength(26);
		expect(play(failure("transient"), { hasAnswered: true })).toHaveLength(26);
		expect(play(unreachable, { hasAnswered: true, ...limited({ offlineMs: 0 }) })).toHaveLength(26);
	});

	test("a server that is loading is asked every second, and keeps a healthy fallback waiting only for patienceMs", () => {
		const steps = play(failure("transient", { trait: "loading" }), WITH_CHAIN);
		expect(Math.floor(steps.find(({ action }) => action === "switch").atMs / 1000)).toBe(LIMITS.patienceMs / 1000);
		const retries = play(failure("transient", { trait: "loading" })).filter(({ atMs }) => atMs <= 2 * MINUTE);
		expect(retries.at(-1).atMs).toBe(2 * MINUTE);
		expect(Math.max(...retries.map(({ delayMs }) => delayMs))).toBeLessThanOrEqual(1000);
		expect(first(failure("transient", { trait: "loading", waitMs: 2 * MINUTE }), WITH_CHAIN).action).toBe("switch");
	});
});

describe("delays", () => {
	test.each([
		["rate_limit", [2000, 2000, 2000, 2400, 3360]],
		["transient", [500, 500, 500, 660, 950]],
	])("%s backs off by %j up to a minute", (name, delaysMs) => {
		const delays = (random) => play(failure(name), { random }).map(({ delayMs }) => delayMs);
		expect(delays(0.5).slice(0, 5)).toEqual(delaysMs);
		expect([delays(0)[0], delays(1)[0], delays(1).at(-2)]).toEqual([0.88 * delaysMs[0], 1.12 * delaysMs[0], MINUTE]);
	});

	test("the default budget covers an outage of nine minutes", () => {
		expect(lastTryMs(failure("transient"), { random: 0 })).toBeGreaterThan(9 * MINUTE);
	});

	test("a backoff never shrinks and never passes its cap", () => {
		const backoff = fc.record({
			baseMs: fc.nat(100_000),
			capMs: fc.nat(1_000_000),
			share: fc.constantFrom(0.4, 1),
			doubles: fc.boolean(),
		});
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
		expect(first(failure("rate_limit", { waitMs: 600_000 }), { random: 1 }).delayMs).toBe(600_000);
	});

	test.each([
		["rate_limit", 10_000, "retry"],
		["rate_limit", 10_001, "switch"],
		["transient", 10_000, "retry"],
		["transient", 10_001, "switch"],
	])("with a chain, a %s with a stated wait of %i ms leads to a %s", (name, waitMs, action) => {
		expect(first(failure(name, { waitMs }), WITH_CHAIN).action).toBe(action);
	});

	test("a quota is waited for only within maxWaitMs, and only if no fallback is usable", () => {
		const step = (waitMs, changes) =>
			first(failure("quota", { waitMs }), { ...limited({ quotaMaxWaitMs: HOUR }), ...changes });
		expect([step(HOUR), step(HOUR + 1), step(1000, WITH_CHAIN)].map(({ action }) => action)).toEqual([
			"retry",
			"stop",
			"switch",
		]);
		expect(actions(failure("quota", { waitMs: 25 * MINUTE }), limited({ quotaMaxWaitMs: HOUR }))).toEqual([
			"retry",
			"retry",
			"stop",
		]);
	});

	test("a reset within five minutes is waited for once, by default and with no fallback ready", () => {
		const near = failure("quota", { waitMs: 5 * MINUTE });
		expect(actions(near)).toEqual(["retry", "stop"]);
		expect(actions(failure("quota", { waitMs: 5 * MINUTE + 1 }))).toEqual(["stop"]);
		expect(first(near, WITH_CHAIN).action).toBe("switch");
	});

	test("a patience that the user set prefers a near reset to another model, but not to another account", () => {
		const patient = limited({ quotaPatienceMs: HOUR, quotaMaxWaitMs: 2 * HOUR });
		const to = (waitMs, chain) => first(failure("quota", { waitMs }), { ...patient, ...chain }).to;
		expect([to(HOUR, WITH_CHAIN), to(HOUR + 1, WITH_CHAIN), to(HOUR, WITH_ACCOUNT)]).toEqual(["a/1", "b/1", "a@two/1"]);
	});
});

describe("a time to keep trying", () => {
	const night = limited({ keepTryingMs: 8 * HOUR });

	test.each(["rate_limit", "transient", "quota", "empty", "unknown"])(
		"puts the last try of %s at the limit",
		(name) => {
			const steps = play(failure(name), night);
			expect(steps.at(-2)).toMatchObject({ atMs: 8 * HOUR, deadlineMs: 8 * HOUR });
			expect(steps.at(-1).reason).toBe("the time allowed for trying is up");
		},
	);

	test("asks about a quota with no stated reset every one to ten minutes", () => {
		const delaysMs = play(failure("quota"), night).map(({ delayMs }) => delayMs);
		expect([delaysMs[0], delaysMs[20]]).toEqual([MINUTE, 10 * MINUTE]);
	});

	test.each([
		[failure("auth"), "a retry would fail the same way"],
		[failure("quota", { trait: "no_credit" }), "the account has no credit left"],
		[failure("quota", { waitMs: 8 * HOUR }), "the stated wait ends after the time allowed for trying"],
	])("stops at once for %j", (failed, reason) => {
		expect(play(failed, night)).toMatchObject([{ action: "stop", reason }]);
	});

	test("waits for another model's reset only if that comes in time", () => {
		const step = (untilMs) => first(failure("auth"), { ...night, ...among("a/1", cooling("b/1", "quota", untilMs)) });
		expect(step(8 * HOUR)).toMatchObject({ action: "switch", atMs: 8 * HOUR, reason: "it is the first to reopen" });
		expect(step(8 * HOUR + 1).action).toBe("stop");
	});
});

describe("the choice of a target", () => {
	const FIVE = among("a/1", "b/1", "c/1", "d/1", "e/1");

	test("the whole chain is tried, unless the user has set a limit", () => {
		expect(route(failure("auth"), FIVE)).toEqual(["b/1", "c/1", "d/1", "e/1"]);
		const steps = play(failure("auth"), { ...FIVE, ...limited({ maxFallbacks: 3 }) });
		expect(steps.at(-1)).toMatchObject({
			to: "d/1",
			skipped: [{ model: "e/1", reason: "over the limit of 3 fallbacks in a row" }],
		});
	});

	test("the limit counts neither the primary nor a further account", () => {
		const changes = {
			...among("a/1", "b/1", "b@two/1", "c/1"),
			active: target("b/1"),
			...limited({ maxFallbacks: 1 }),
		};
		expect(route(failure("quota"), changes)).toEqual(["a/1", "b@two/1"]);
	});

	test.each([
		[failure("quota"), "a@two/1"],
		[failure("auth", { trait: "key_rejected" }), "a@two/1"],
		[failure("rate_limit", { waitMs: MINUTE }), "a@two/1"],
		[failure("transient"), "b/1"],
		[failure("invalid_request"), "b/1"],
	])("after %j comes %s", (failed, to) => {
		expect(route(failed, WITH_ACCOUNT)[0]).toBe(to);
	});

	test("what is passed over is named, with the reason", () => {
		const chain = among(
			"a/1",
			"a/2",
			candidate("typo", { unusable: "unknown model" }),
			candidate("b@two/1", { drawback: "is blind" }),
			"c/1",
			"d/1",
		);
		expect(first(failure("auth", { trait: "key_rejected" }), chain)).toMatchObject({
			to: "c/1",
			reason: "it is the next that is ready",
			hasAlternative: true,
			skipped: [
				{ model: "a/2", reason: "its provider rejected the key" },
				{ model: "typo", reason: "unknown model" },
				{ model: "b/1 (account two)", reason: "is blind" },
			],
		});
		expect(route(failure("auth"), chain)).toEqual(["a/2", "c/1", "d/1", "b@two/1"]);
	});

	test("a flaky model, and one that is slow to start, get no retry where there is a chain", () => {
		const slow = failure("stalled", { trait: "slow" });
		expect(first(failure("transient"), { ...WITH_CHAIN, isFlaky: true }).action).toBe("switch");
		expect([first(slow, WITH_CHAIN).action, first(slow).action]).toEqual(["switch", "retry"]);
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

	test("offline, nobody is blamed, and each round starts with the primary", () => {
		const steps = play(failure("transient", { trait: "unreachable" }), WITH_CHAIN).slice(1, 5);
		expect(steps.map(({ to, atMs, blame }) => [to, atMs, blame])).toEqual([
			["b/1", 500, "target"],
			["a/1", 1000, "network"],
			["b/1", 1000, "network"],
			["a/1", 1500, "network"],
		]);
	});

	test("an overflow goes to pi's compaction first, and then to the model with more room", () => {
		const chain = among("a/1", "b/same", candidate("c/large", { contextWindow: 200 }));
		expect(first(failure("context_overflow"), { ...chain, mayCompact: true }).to).toBe("compaction");
		expect(first(failure("auth"), { ...chain, mayCompact: true }).to).toBe("b/same");
		expect(play(failure("context_overflow"), chain).slice(0, 2)).toMatchObject([
			{ to: "c/large", drawback: undefined },
			{ to: "b/same", drawback: "has no larger context window" },
		]);
		expect(first(failure("context_overflow", { trait: "over_budget" }), chain).to).toBe("b/same");
	});

	test("a guessed cooldown steers, but does not end the run before its model was asked", () => {
		expect(play(failure("auth"), among("a/1", cooling("b/1", "quota", HOUR, false), "c/1"))).toMatchObject([
			{ model: "c/1", skipped: [{ model: "b/1", reason: "cooling down" }] },
			{ model: "b/1", atMs: 0 },
			{ action: "stop" },
		]);
	});

	test("a stated throttle elsewhere is waited for, and a stop names the earliest reset", () => {
		expect(first(failure("auth"), among("a/1", cooling("b/1", "rate_limit", MINUTE)))).toMatchObject({
			to: "b/1",
			atMs: MINUTE,
		});
		const spent = among(
			cooling("a/1", "quota", 1),
			cooling("b/1", "quota", 3 * HOUR),
			cooling("c/1", "quota", 2 * HOUR),
		);
		expect(first(failure("quota"), spent)).toMatchObject({
			action: "stop",
			reopening: { model: "c/1", atMs: 2 * HOUR },
		});
	});
});

describe("before a request", () => {
	const ON_THIRD = { active: target("c/1"), mayReturn: true };
	const FAILED = { history: { "z/1": { target: target("z/1"), last: failure("auth") } } };
	const blind = (key) => candidate(key, { drawback: "is blind" });

	test.each([
		["a healthy primary stays", WITH_CHAIN, undefined],
		[
			"the first that has reopened is next",
			{ ...ON_THIRD, ...among(cooling("a/1", "quota", HOUR), "b/1", "c/1") },
			"b/1",
		],
		["not where returning is off", { ...ON_THIRD, ...among("a/1", "c/1"), mayReturn: false }, undefined],
		["nor in the middle of a request", { ...ON_THIRD, ...among("a/1", "c/1"), ...FAILED }, undefined],
		["nor for one with a drawback", { ...ON_THIRD, ...among(blind("b/1"), "c/1") }, undefined],
		["unless both have one", { ...ON_THIRD, ...among(blind("b/1"), blind("c/1")) }, "b/1"],
		["nor further down the chain", { ...ON_THIRD, ...among("c/1", "d/1") }, undefined],
		["an account that works is kept", { ...ON_THIRD, ...among("c@two/1", "c/1") }, undefined],
		["a model that left the chain is left", { ...ON_THIRD, ...among(cooling("a/1", "quota", HOUR), "b/1") }, "b/1"],
		[
			"even for a closed one",
			{ ...ON_THIRD, ...among(cooling("a/1", "quota", HOUR), cooling("b/1", "rate_limit", HOUR)) },
			"b/1",
		],
		["or for a primary that is unusable", { ...ON_THIRD, ...among(candidate("a/1", { unusable: "no key" })) }, "a/1"],
		["an unusable primary with no chain stays", among(candidate("a/1", { unusable: "no key" })), undefined],
		["a short throttle is waited out", among(cooling("a/1", "rate_limit", 10_000), "b/1"), undefined],
		["a longer one is not", among(cooling("a/1", "rate_limit", 10_001), "b/1"), "b/1"],
		["nor a guess", among(cooling("a/1", "rate_limit", 1, false), "b/1"), "b/1"],
		[
			"a quota within the patience is",
			{ ...among(cooling("a/1", "quota", HOUR), "b/1"), ...limited({ quotaPatienceMs: HOUR }) },
			undefined,
		],
		[
			"unless an account is free",
			{ ...among(cooling("a/1", "quota", HOUR), "a@two/1"), ...limited({ quotaPatienceMs: HOUR }) },
			"a@two/1",
		],
		[
			"after a failure, a guess is no news",
			{ ...among(cooling("a/1", "quota", HOUR, false), "b/1"), ...FAILED },
			undefined,
		],
		["but a stated wait is", { ...among(cooling("a/1", "quota", HOUR), "b/1"), ...FAILED }, "b/1"],
		[
			"of closed ones, the first to reopen",
			among(cooling("a/1", "quota", HOUR), cooling("b/1", "quota", MINUTE)),
			"b/1",
		],
		["which may be the active one", among(cooling("a/1", "quota", MINUTE), cooling("b/1", "quota", HOUR)), undefined],
	])("%s", (_name, changes, expected) => {
		const next = steer({ ...FRESH, ...changes });
		expect(next && keyOf(next.target)).toBe(expected);
	});
});

describe("limits", () => {
	test.each([
		[{ maxRetries: 40 }, false, { maxRetries: { rate_limit: 100, transient: 40, empty: 3 }, piRetries: 40 }],
		[{ enabled: false }, false, { maxRetries: { rate_limit: 0, transient: 0, unknown: 0, empty: 3 }, offlineMs: 0 }],
		[{}, true, { maxRetries: { rate_limit: 0, transient: 0, empty: 3 } }],
		[{ baseDelayMs: 7, maxAgentDelayMs: 9 }, false, { transientBackoff: { baseMs: 7, capMs: 9, doubles: true } }],
	])("pi's retry settings %j, with its own loop %s, give %j", (host, piRetries, expected) => {
		expect(limitsFrom({ settings: DEFAULT_SETTINGS, host, piRetries, isSet: () => false })).toMatchObject(expected);
	});

	test("a budget and a patience that the user set are obeyed", () => {
		const limits = limitsFrom({ settings: DEFAULT_SETTINGS, host: {}, piRetries: false, isSet: () => true });
		expect(limits).toMatchObject({ offlineMs: 0, loadingMs: 0, quotaPatienceMs: 10_000, quotaMaxWaitMs: 10_000 });
	});

	test("each account has a stated pace to itself", () => {
		const pace = {
			A: { requestsPerMinute: 30 },
			"a/*": { maxInFlight: 2 },
			"a/Big": { maxInFlight: 1 },
			"a/2": {},
			ab: {},
		};
		expect(statedLimits(pace, target("a@Two/big"))).toEqual([
			{ scope: "a@two", gapMs: 2000, maxInFlight: Number.POSITIVE_INFINITY },
			{ scope: "a@two", gapMs: 0, maxInFlight: 2 },
			{ scope: "a@two/big", gapMs: 0, maxInFlight: 1 },
		]);
	});
});

describe("a key that the control request is refused for too", () => {
	const refused = failure("auth", { trait: "key_rejected", isOutage: true });
	const timesS = (...args) => play(...args).flatMap(({ atMs }) => (atMs === undefined ? [] : atMs / 1000));

	test("gets three retries at pi's times if it has worked, and none if not", () => {
		expect([timesS(refused, { hasAnswered: true }), timesS(refused)]).toEqual([[2, 6, 14], []]);
		expect(timesS(refused, { hasAnswered: true, ...limited({ piRetries: 100 }) })).toHaveLength(3);
		expect(timesS(refused, { hasAnswered: true, ...limited({ piRetries: 1 }) })).toEqual([2]);
	});

	test("gets all of pi's retries where pi alone would make them", () =>
		expect(timesS({ ...refused, doubtful: true }, limited({ piRetries: 4 }))).toEqual([2, 6, 14, 30]));

	test("gets one more a minute for ten minutes under keepTryingMs, within that time", () => {
		const keeping = (keepTryingMs) => timesS(refused, { hasAnswered: true, ...limited({ keepTryingMs }) });
		expect(keeping(8 * HOUR)).toEqual([2, 6, ...Array.from({ length: 11 }, (_, minute) => 14 + 60 * minute)]);
		expect(keeping(134_000)).toEqual([2, 6, 14, 74, 134]);
	});
});

test("retryWithinMs cuts a guessed delay short, and no stated one", () => {
	expect(first(failure("rate_limit", { retryWithinMs: 300 })).delayMs).toBe(300);
	expect(first(failure("rate_limit", { retryWithinMs: 300, waitMs: 900 })).delayMs).toBe(900);
});

describe("a feature's pull", () => {
	const away = (key) => candidate(key, { pull: "away", drawback: "is down to its reserve" });
	const steered = (candidates, changes = {}) => {
		const next = steer({ ...FRESH, mayReturn: true, ...among(...candidates), ...changes });
		return next && keyOf(next.target);
	};

	test.each([
		[
			"leads away to the first that is ready and has no drawback",
			[away("a/1"), away("b/1"), cooling("c/1", "quota", HOUR), "d/1"],
			"d/1",
		],
		["leads nowhere if each of the others has a drawback", [away("a/1"), away("b/1")], undefined],
		["leads back to another account", ["a/1", "a@one/1", candidate("a@two/1", { pull: "back" })], "a@two/1"],
		["is absent as a rule", ["a/1", "b/1"], undefined],
	])("%s", (_name, candidates, expected) => expect(steered(candidates)).toBe(expected));

	test("yields to the policy once the request has failed", () => {
		const { history } = decide(failure("rate_limit"), FRESH);
		expect(steered([away("a/1"), "b/1"], { history })).toBeUndefined();
	});
});
