import { describe, expect, test } from "vitest";
import { DEFAULT_LIMITS } from "../../harness/simulation.ts";
import { HEALTHY, LEASE_MS } from "../../src/core/health/state.ts";
import { afterDeparture, currentGapMs, slowDown, speedUp } from "../../src/features/pace/adaptive-rate.ts";
import { admit, keepDistance } from "../../src/features/pace/queue.ts";
import { MINUTE } from "./support.ts";

const backoff = DEFAULT_LIMITS.rateLimitBackoff;
const throttle = (pace, nowMs, fields) =>
	slowDown(pace, { sentAtMs: nowMs, nowMs, statesWait: false, backoff, ...fields });
const replies = (pace, count, sentAtMs, fields) =>
	Array.from({ length: count }).reduce(
		(rest) => rest && speedUp(afterDeparture(rest, sentAtMs), { sentAtMs, backoff, ...fields }),
		pace,
	);

/** Throttles every request until pacing begins. */
function shut(pace, nowMs = 0) {
	const next = throttle(pace, nowMs);
	return next.tolerance > 0 ? shut(next, nowMs) : next;
}
const paced = shut(undefined);

describe("a learned pace", () => {
	test("holds nobody back at one throttle, or while most requests pass, and is then forgotten", () => {
		let pace = throttle(undefined, 0);
		for (let nowMs = 1000; nowMs < 60_000; nowMs += 1000) {
			expect(currentGapMs(pace)).toBe(0);
			pace = throttle(replies(pace, 3, nowMs), nowMs);
		}
		expect(replies(pace, 100, 60_000)).toBeUndefined();
	});

	test("pauses everyone while the limit stays shut, without doubling", () => {
		const again = throttle(paced, paced.resumeAtMs);
		expect([paced.resumeAtMs, again.resumeAtMs - again.sinceMs]).toEqual([backoff.baseMs, backoff.baseMs]);
		expect(throttle(paced, 100, { sentAtMs: 0 })).toBe(paced);
	});

	test.each([
		["one throttle", throttle(undefined, 0)],
		["a pause", paced],
	])("does not take the minutes in which nobody asked after %s for a shut limit", (_name, before) => {
		const first = throttle(before, 5 * MINUTE);
		const second = throttle(first, 5 * MINUTE + backoff.baseMs);
		expect(first.resumeAtMs).toBeLessThanOrEqual(5 * MINUTE + backoff.baseMs);
		expect(second.resumeAtMs).toBeLessThanOrEqual(5 * MINUTE + 2 * backoff.baseMs);
	});

	test("widens at a throttle after a good run, and narrows with each request until it ends", () => {
		const run = replies(paced, 10, 3000);
		expect(currentGapMs(run)).toBeLessThan(currentGapMs(paced));
		expect(currentGapMs(throttle(run, 9000))).toBeGreaterThan(currentGapMs(run));
		expect(replies(run, 500, 9000)).toBeUndefined();
	});

	test("tests full speed where pacing hardly helps", () => {
		expect(currentGapMs(throttle(replies(paced, 2, 3000), 4000))).toBe(0);
	});

	test("takes a limit that stays shut for long for a window, and waits most of that time once two throttles show it shut again", () => {
		const open = replies(throttle(paced, 50_000), 40, 60_000);
		expect(currentGapMs(open)).toBeLessThan(100);
		const once = throttle(open, 65_000);
		expect(once.resumeAtMs).toBe(67_000);
		const pauseMs = throttle(once, 67_000).resumeAtMs - 65_000;
		expect([pauseMs > 25_000, pauseMs <= 50_000]).toEqual([true, true]);
	});

	test("follows the provider's headers where they give a budget", () => {
		expect(currentGapMs(replies(paced, 1, 3000, { affordableGapMs: 5000 }))).toBe(5000);
		expect(replies(paced, 1, 3000, { affordableGapMs: 0 })).toBeUndefined();
	});

	test("ends its pause when a request that the user hurried is answered", () => {
		expect(speedUp(paced, { sentAtMs: 500, backoff }).nextAtMs).toBe(500);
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
			const admission = admit(health, applicant, nowMs);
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
		expect([ask("z", LEASE_MS - 1) === "go", ask("z", LEASE_MS)]).toEqual([false, "go"]);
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
		expect([ask("w", 0, elsewhere), ask("x", 0), ask("y", 0, { key: "A/2" }), ask("z", 1), ask("z", LEASE_MS)]).toEqual(
			["go", "go", "go", "concurrency 1, ask at 21", "go"],
		);
	});

	test("holds a prompt no longer than it is told to for a pace that was guessed, and ignores an absurd one", () => {
		const health = { ...HEALTHY, adaptiveRates: { "a/1": paced } };
		expect(queue([], health)("x", 0)).toBe("pace 2000, ask at 200");
		expect(queue([], health)("x", 0, { guessEndsAtMs: 50 })).toBe("pace 50, ask at 50");
		expect(queue([], health)("x", 0, { longestGuessMs: 1999 })).toBe("go");
	});

	test("spaces those that wait for a learned pace, on that target alone", () => {
		const ask = queue([], { ...HEALTHY, adaptiveRates: { "a/1": paced, "a/2": paced } });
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
		expect(answers.at(-1)).toBe("concurrency 3, ask at 63");
		ask("w", 3000);
		expect([ask("z", 5000), ask("w", 5001)]).toEqual(["concurrency 5000, ask at 5020", "go"]);
	});

	test("keeps a request that left late a whole gap from the next", () => {
		const [health, firstMs] = keepDistance(HEALTHY, [limit("a", 500)], 400);
		expect([firstMs, keepDistance(health, [limit("a", 500)], 500)[1]]).toEqual([400, 900]);
	});
});
