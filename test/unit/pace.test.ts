import { describe, expect, test } from "vitest";
import { DEFAULT_LIMITS } from "../../harness/simulation.ts";
import { afterDeparture, currentGapMs, slowDown, speedUp, TUNING } from "../../src/core/health/learned-pace.ts";
import { admit, keepDistance, TICKET_LEASE_MS } from "../../src/core/health/queue.ts";
import { HEALTHY } from "../../src/core/health/state.ts";
import { MINUTE } from "./support.ts";

const backoff = DEFAULT_LIMITS.rateLimitBackoff;
const throttle = (pace, nowMs, fields) =>
	slowDown(pace, { sentAtMs: nowMs, nowMs, statesWait: false, failedProbes: 0, backoff, ...fields }, TUNING);
const replies = (pace, count, sentAtMs, fields) =>
	Array.from({ length: count }).reduce((rest) => rest && speedUp(rest, { sentAtMs, backoff, ...fields }, TUNING), pace);
const gapMs = (pace) => pace && Math.round(currentGapMs(pace, TUNING));

const tolerant = throttle(undefined, 0);
const paced = throttle(throttle(tolerant, 0), 0);
const confirmed = afterDeparture(paced, 2000, true, TUNING);

describe("a learned pace", () => {
	test("begins at the third throttle, with a pause", () => {
		expect([tolerant, throttle(tolerant, 0), paced].map(gapMs)).toEqual([0, 0, 600]);
		expect([tolerant.nextAtMs, paced.nextAtMs]).toEqual([0, 2000]);
	});

	test("begins at once with a stated wait, which is the only pause, or a limit that stays shut", () => {
		for (const before of [undefined, tolerant]) {
			expect(throttle(before, 5, { statesWait: true })).toMatchObject({ gapMs: 600, tolerance: 0, nextAtMs: 5 });
		}
		expect([2, 3].map((failedProbes) => gapMs(throttle(tolerant, 0, { failedProbes })))).toEqual([0, 600]);
	});

	test("does not begin while most requests pass, and is then forgotten", () => {
		let pace = tolerant;
		for (let nowMs = 1; nowMs < 100; nowMs++) {
			pace = afterDeparture(pace, nowMs, true, TUNING);
			if (nowMs % 3 === 0) pace = throttle(pace, nowMs);
		}
		expect([gapMs(pace), gapMs(replies(pace, 29, 100)), replies(pace, 30, 100)]).toEqual([0, 0, undefined]);
	});

	test("is not begun or widened by requests that were sent before it", () => {
		const early = (pace) => throttle(pace, 9, { sentAtMs: -1 });
		expect([early(tolerant), early(early(early(tolerant)))].map(({ tolerance }) => tolerance)).toEqual([1, 0.5]);
		expect(throttle(paced, 500)).toMatchObject({ gapMs: 600, nextAtMs: 2500, confirmed: true });
		expect(replies(paced, 1, -1)).toBe(paced);
	});

	test("widens while nothing passes, up to the backoff's cap, and good replies end it", () => {
		let pace = throttle(paced, 2000);
		expect(pace).toMatchObject({ gapMs: 690, strikes: 2, confirmed: false });
		for (let strike = 1; strike < 100; strike++) pace = throttle(pace, strike * MINUTE);
		expect(pace).toMatchObject({ gapMs: MINUTE, confirmed: true });
		expect([100, 200].map((count) => replies(pace, count, 200 * MINUTE) === undefined)).toEqual([false, true]);
	});

	test("is given up quickly by a lone worker, and slowly by a fleet", () => {
		expect([gapMs(afterDeparture(paced, 2000, false, TUNING)), gapMs(confirmed), confirmed.nextAtMs | 0]).toEqual([
			298, 591, 2600,
		]);
		expect([3, 4].map((count) => replies(paced, count, 2000) === undefined)).toEqual([false, true]);
		expect(gapMs(throttle(replies(paced, 2, 2000), 9000))).toBe(600);
	});

	test("widens by half at a throttle after a good run, and everyone pauses", () => {
		const pace = throttle(replies(confirmed, 10, 2000), 9000);
		expect([gapMs(pace), pace.nextAtMs | 0, pace.provenGapMs]).toEqual([752, 10_127, 1000]);
	});

	test("is let go, once, where it hardly helps", () => {
		const tested = throttle(replies(confirmed, 3, 2000), 9000);
		expect(tested).toMatchObject({ tolerance: 3, tested: true, nextAtMs: 9000 });
		const resumed = throttle(throttle(throttle(tested, 9000), 9000), 9000);
		expect([gapMs(resumed), gapMs(throttle(replies(resumed, 3, 11_000), 20_000))]).toEqual([858, 1227]);
	});

	test("stops when a throttle comes at a slower pace than has been sustained", () => {
		const pace = throttle({ ...replies(confirmed, 10, 2000), provenGapMs: 400 }, 9000);
		expect([gapMs(pace), pace.tolerance]).toEqual([0, TUNING.maxTolerance]);
	});

	test("follows the provider's headers where they give a budget", () => {
		expect(replies(tolerant, 1, 10, { affordableGapMs: 3000 })).toMatchObject({
			gapMs: 3000,
			nextAtMs: 3010,
			tolerance: 0,
			confirmed: true,
		});
		expect(replies(paced, 1, 10, { affordableGapMs: 0 })).toBeUndefined();
	});

	test("ends its pause when a request that the user hurried is answered", () => {
		expect([100, 2000].map((sentAtMs) => replies(paced, 1, sentAtMs).nextAtMs | 0)).toEqual([397, 2000]);
	});
});

describe("the queue", () => {
	const limit = (scope, gapMs, maxInFlight = Number.POSITIVE_INFINITY) => ({ scope, gapMs, maxInFlight });

	/** `ask` gives when a request may go, or "go". */
	function queue(stated, health = HEALTHY) {
		const ask = (id, nowMs, fields) => {
			const applicant = {
				id,
				key: "a/1",
				stated,
				guessEndsAtMs: Number.POSITIVE_INFINITY,
				longestGuessMs: MINUTE,
				pollMs: 200,
				...fields,
			};
			const admission = admit(health, applicant, nowMs, TUNING);
			health = admission.health;
			return admission.wait
				? `${admission.wait.cause} ${admission.wait.untilMs}, ask at ${admission.wait.checkAtMs}`
				: "go";
		};
		return ask;
	}

	test("lets requests go in order, a gap apart", () => {
		const ask = queue([limit("a", 100), limit("a/1", 500)]);
		expect([ask("x", 0), ask("y", 1), ask("z", 2), ask("y", 450), ask("z", 500), ask("y", 500)]).toEqual([
			"go",
			"pace 500, ask at 201",
			"pace 1000, ask at 202",
			"pace 500, ask at 500",
			"pace 1000, ask at 700",
			"go",
		]);
	});

	test("forgets one that no longer asks", () => {
		const ask = queue([limit("a", 500)]);
		ask("x", 0);
		ask("y", 0);
		expect([ask("z", TICKET_LEASE_MS - 1) === "go", ask("z", TICKET_LEASE_MS)]).toEqual([false, "go"]);
	});

	test("goes by today's gap, and not by the one that was stored", () => {
		const ask = queue([limit("a", 100 * MINUTE)]);
		expect([ask("x", 0), ask("y", 100, { stated: [limit("a", 100)] })]).toEqual(["go", "go"]);
		const old = queue([limit("a", 100)], { ...HEALTHY, statedPaces: { a: { sinceMs: 0, nextAtMs: MINUTE } } });
		expect(old("x", 150)).toBe("pace 200, ask at 200");
	});

	test("counts the requests under way in a limit's scope, until their leases end", () => {
		const ask = queue([limit("a", 0, 2)]);
		const elsewhere = { key: "ab/1", stated: [limit("ab", 0, 1)] };
		expect([
			ask("w", 0, elsewhere),
			ask("x", 0),
			ask("y", 0, { key: "A/2" }),
			ask("z", 1),
			ask("z", TICKET_LEASE_MS),
		]).toEqual(["go", "go", "go", "crowd 1, ask at 21", "go"]);
	});

	test("holds a prompt no longer than it is told to for a pace that was guessed, and ignores an absurd one", () => {
		const health = { ...HEALTHY, learnedPaces: { "a/1": paced } };
		expect(queue([], health)("x", 0)).toBe("pace 2000, ask at 200");
		expect(queue([], health)("x", 0, { guessEndsAtMs: 50 })).toBe("pace 50, ask at 50");
		expect(queue([], health)("x", 0, { longestGuessMs: 1999 })).toBe("go");
	});

	test("spaces those that wait for a learned pace, on that target alone", () => {
		const ask = queue([], { ...HEALTHY, learnedPaces: { "a/1": paced, "a/2": paced } });
		expect([ask("w", 0, { key: "a/2" }), ask("x", 1), ask("y", 2), ask("y", 2500)]).toEqual([
			"pace 2000, ask at 200",
			"pace 2000, ask at 201",
			"pace 2600, ask at 202",
			"pace 3100, ask at 2700",
		]);
	});

	test("keeps the place of one that goes on asking, and lets those far back ask seldom", () => {
		const ask = queue([limit("a", 0, 1)]);
		const answers = ["v", "w", "x", "y"].map((id, nowMs) => ask(id, nowMs));
		expect(answers.at(-1)).toBe("crowd 3, ask at 63");
		ask("w", 3000);
		expect([ask("z", 5000), ask("w", 5001)]).toEqual(["crowd 5000, ask at 5020", "go"]);
	});

	test("keeps a request that left late a whole gap from the next", () => {
		const [health, firstMs] = keepDistance(HEALTHY, [limit("a", 500)], 400);
		expect([firstMs, keepDistance(health, [limit("a", 500)], 500)[1]]).toEqual([400, 900]);
	});
});
