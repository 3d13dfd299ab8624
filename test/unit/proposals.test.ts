// When the policy takes a feature's proposal, and the retries that come before one.
import { describe, expect, test } from "vitest";
import { DEFAULT_LIMITS as LIMITS } from "../../harness/simulation.ts";
import { decide } from "../../src/core/policy/decide.ts";
import { whenOverBudget } from "../../src/core/policy/over-budget.ts";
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
	WITH_CHAIN,
} from "./policy-support.ts";
import { candidate, failure, MINUTE, target } from "./support.ts";

const change = (loss, fields = {}) => ({ kind: "change", loss, name: loss, description: loss, ...fields });
const DIAGNOSIS = { kind: "diagnosis", loss: "none", name: "diagnosis", description: "looking" };
const REJECTED = failure("invalid_request");
const stepFor = (failed, proposal, changes = {}) => {
	const { step } = decide(failed, { ...FRESH, proposals: [proposal], ...changes });
	return step.repair ?? step.action;
};

describe("a proposal waits", () => {
	/** The plain retries before it is taken. */
	function retriesBefore(failed, proposal, changes = {}) {
		let input = { ...FRESH, proposals: [proposal], ...changes };
		for (let retries = 0; retries < 200; retries++) {
			const { step, history, proposal: taken } = decide(failed, input);
			if (taken) return retries;
			input = { ...input, history, nowMs: step.atMs };
		}
		return "never";
	}

	test.each([
		["not at all for a rejection", REJECTED, {}, 0],
		["for every retry of an overload", failure("transient", { status: 503 }), {}, 25],
		[
			"for every retry of a throttle that states its wait",
			failure("rate_limit", { waitMs: 10 }),
			{ isProven: true },
			100,
		],
		["not for a quota that states its reset", failure("quota", { waitMs: 1000 }), {}, 0],
		["for pi's 14 s of a bare 500", failure("transient", { status: 500 }), {}, 10],
		[
			"only for those of an overload, if it has helped before",
			failure("transient", { status: 503 }),
			{ isProven: true },
			10,
		],
		["for pi's three retries, where pi would make them", failure("invalid_request", { doubtful: true }), {}, 3],
		["for the retries of an empty reply", failure("empty"), {}, 3],
		["for the retries of a stall", failure("stalled"), {}, 2],
		["for the retry of an unknown error", failure("unknown"), {}, 1],
		["not for the retry of a loop", failure("loop"), {}, 0],
		["not at all if it leaves the request as it is", failure("transient"), { isImmediate: true }, 0],
	])("%s", (_name, failed, fields, retries) => expect(retriesBefore(failed, change("quality", fields))).toBe(retries));

	test("for the usual count of an outage, though keepTryingMs allows more", () => {
		const keeping = { hasAnswered: true, ...limited({ keepTryingMs: HOUR }) };
		for (const failed of [failure("transient", { status: 500, isOutage: true }), failure("transient", { status: 503 })])
			expect(retriesBefore(failed, change("quality"), keeping)).toBe(25);
	});
});

describe("a proposal against a switch", () => {
	const withDrawback = among("a/1", candidate("b/1", { drawback: "is small" }));
	const reopensIn = (ms) => ({ nowMs: 5000, ...among("a/1", cooling("b/1", "rate_limit", 5000 + ms)) });

	test.each([
		["a change that loses nothing wins", change("none"), WITH_CHAIN, "none"],
		["a healthy fallback beats a loss", change("quality"), WITH_CHAIN, "switch"],
		["and a diagnosis", DIAGNOSIS, WITH_CHAIN, "switch"],
		["but not a proven loss of quality", change("quality", { isProven: true }), WITH_CHAIN, "quality"],
		["nor an overdue diagnosis", { ...DIAGNOSIS, isOverdue: true }, WITH_CHAIN, "diagnosis"],
		["a proven loss of content still yields", change("content", { isProven: true }), WITH_CHAIN, "switch"],
		["a fallback with a drawback loses", change("content"), withDrawback, "content"],
		["a diagnosis waits for no fallback", DIAGNOSIS, reopensIn(1000), "diagnosis"],
		["quality is kept through a short wait", change("quality"), reopensIn(10_000), "switch"],
		["and not through a long one", change("quality"), reopensIn(10_001), "quality"],
		["content is kept through any", change("content"), reopensIn(10 * MINUTE), "switch"],
		[
			"unless that model has a drawback",
			change("content"),
			among("a/1", { ...cooling("b/1", "rate_limit", 1000), drawback: "is small" }),
			"content",
		],
	])("%s", (_name, proposal, changes, expected) => expect(stepFor(REJECTED, proposal, changes)).toBe(expected));

	test("what may not leave its model takes the proposal", () => {
		for (const failed of [failure("content_policy"), failure("context_overflow", { trait: "outgrown" })])
			expect(stepFor(failed, change("content"), WITH_CHAIN)).toBe("content");
	});

	test("pi's compaction comes before a diagnosis, and after a change", () => {
		const steps = [DIAGNOSIS, change("quality")].map((one) =>
			stepFor(failure("context_overflow"), one, { mayCompact: true }),
		);
		expect(steps).toEqual(["hand_over", "quality"]);
	});

	test("a proposal that is taken keeps its delay, and blames the request", () => {
		const decision = decide(failure("auth"), { ...FRESH, nowMs: 100, proposals: [change("none", { delayMs: 50 })] });
		expect(decision).toMatchObject({ step: { atMs: 150 }, blame: "request", history: {} });
	});

	test("an overdue proposal keeps the request on its model while pi would retry", () => {
		const overdue = { ...WITH_CHAIN, proposals: [{ ...DIAGNOSIS, isOverdue: true }] };
		expect(actions(failure("transient", { status: 500 }), overdue).slice(0, 9)).toEqual(Array(9).fill("retry"));
	});
});

describe("when the chain is spent", () => {
	function afterBoth(proposal, others = {}) {
		const { history } = decide(REJECTED, { ...FRESH, ...WITH_CHAIN, proposals: [proposal] });
		return decide(REJECTED, { ...FRESH, ...WITH_CHAIN, active: target("b/1"), history, ...others }).step;
	}

	test("the request goes back to a model that may yet be repaired", () => {
		expect(afterBoth(change("quality"))).toMatchObject({
			action: "switch",
			model: "a/1",
			reason: "it may yet be repaired",
		});
		expect(afterBoth({ ...DIAGNOSIS, isLongShot: true }).action).toBe("stop");
		expect(afterBoth(change("quality"), among(candidate("a/1", { unusable: "no credentials" }), "b/1")).action).toBe(
			"stop",
		);
	});

	const small = (fields = {}) => candidate("b/1", { unusable: "too small", mayFit: true, ...fields });

	test("a model that needs a compaction is tried once, unless it is known to be closed", () => {
		expect(play(failure("quota"), among("a/1", small()))).toMatchObject([
			{ action: "switch", model: "b/1", drawback: "has to compact the conversation" },
			{ action: "stop" },
		]);
		expect(
			route(failure("quota"), among("a/1", small({ cooldown: { cause: "quota", stated: true, untilMs: HOUR } }))),
		).toEqual([]);
		expect(route(failure("quota"), { ...among("a/1", small()), ...limited({ maxFallbacks: 0 }) })).toEqual([]);
	});
});

describe("an error that sounds final, and that a short request meets too", () => {
	const outage = failure("invalid_request", { isOutage: true });
	const answered = (limits = {}) => ({ nowMs: HOUR, hasAnswered: true, ...limited(limits) });

	test("is retried for pi's 14 s if the provider has answered, and else not at all", () => {
		expect([lastTryMs(outage, answered()) - HOUR, actions(outage)]).toEqual([14_000, ["stop"]]);
		expect(play(outage, answered()).at(-1).reason).toBe("a short request fails the same way");
		expect(first(outage, answered())).toMatchObject({ delayMs: 500, deadlineMs: HOUR + 14_000 });
	});

	test("gets six retries however short pi's backoff is, and none if pi makes none", () => {
		const piBackoff = { ...LIMITS.piBackoff, baseMs: 1 };
		expect(actions(outage, answered({ piBackoff }))).toHaveLength(6 + 1);
		expect(actions(outage, answered({ piRetries: 0 }))).toEqual(["stop"]);
	});

	test.each([
		[1000, 1000],
		[MINUTE, MINUTE],
		[8 * HOUR, 10 * MINUTE],
	])("is retried, under a keepTryingMs of %i, for %i ms", (keepTryingMs, forMs) =>
		expect(lastTryMs(outage, answered({ keepTryingMs })) - HOUR).toBe(forMs),
	);
});

test("a stream that keeps breaking in a long reply gets pi's retries, and four more with a nudge", () => {
	const steps = play(failure("transient", { nudge: "Go on." })).slice(0, -1);
	expect(steps.map(({ nudge }) => nudge)).toEqual([false, false, false, true, true, true, true]);
	expect(steps.slice(0, 4).map(({ delayMs }) => delayMs)).toEqual([2000, 4000, 8000, 16_000]);
});

test("a server that is loading is asked every second for two minutes, which uses up no retry", () => {
	const loading = play(failure("transient", { trait: "loading" })).filter(({ atMs }) => atMs <= 2 * MINUTE);
	expect([Math.max(...loading.map(({ delayMs }) => delayMs)), loading.at(-1).retry]).toEqual([
		expect.closeTo(1000, -2.5),
		5,
	]);
});

test("a 5xx is never waited for as a plan's reset", () => {
	const patient = limited({ quotaGraceMs: 6 * HOUR });
	const [plan, server] = [429, 503].map((status) => first(failure("quota", { status, waitMs: HOUR }), patient));
	expect([plan.action, server.action, server.reason]).toEqual([
		"retry",
		"stop",
		"the quota does not return soon enough",
	]);
});

describe("at the limit on spending", () => {
	const paid = candidate("b/1", { unusable: "over the limit", isOverBudget: true });
	const stepAt = (current, others = [paid], changes = {}) =>
		whenOverBudget({ ...FRESH, nowMs: 1000, candidates: [current, ...others], ...changes }, current, 200);
	const spent = (forMs) => cooling("a/1", "quota", 1000 + forMs);

	test("a primary that may answer is asked", () => {
		for (const current of [candidate("a/1"), cooling("a/1", "quota", HOUR, false), cooling("a/1", "rate_limit", 5000)])
			expect(stepAt(current)).toBeUndefined();
		expect(stepAt(spent(HOUR), [candidate("b/1")])).toBeUndefined();
	});

	test("a near reset is waited for, and so is a far one within keepTryingMs", () => {
		expect(stepAt(spent(5 * MINUTE))).toEqual({ action: "wait", cause: "quota", untilMs: 301_000, checkAtMs: 1200 });
		expect(stepAt(spent(HOUR), [paid], limited({ keepTryingMs: 2 * HOUR })).action).toBe("wait");
	});

	test("a far reset stops the run, and is named", () =>
		expect(stepAt(spent(5 * MINUTE + 1))).toEqual({
			action: "stop",
			reason: "no more may be spent",
			reopening: { model: "a/1", atMs: 301_001 },
			skipped: [
				{ model: "a/1", reason: "cooling down" },
				{ model: "b/1", reason: "over the limit" },
			],
		}));

	test("a fallback that is over the limit stops the run, whenever it reopens", () => {
		expect(stepAt(paid, [])).toMatchObject({ action: "stop", reopening: undefined });
		expect(stepAt({ ...spent(1000), isOverBudget: true }, []).action).toBe("stop");
	});
});
