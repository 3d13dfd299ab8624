import { describe, expect, test } from "vitest";
import { circuitOf, closeCircuit, coolDown, cooldownOf, endGuessedCooldowns } from "../../src/core/circuit-breaker.ts";
import { HEALTHY, withoutLimits } from "../../src/core/health/state.ts";
import { concurrencyAfterReply, concurrencyAfterThrottle } from "../../src/features/pace/concurrency-limit.ts";
import { parseHealth, serializeHealth } from "../../src/store/format.ts";
import { failure, MINUTE, NOW_MS, target } from "./support.ts";

const A = target("a/1");
const cooled = (failed, nowMs = 0, health = HEALTHY, fields = {}) =>
	coolDown(health, { target: A, failure: failed, sentAtMs: nowMs, nowMs, ...fields });

describe("cooldowns", () => {
	const minutesOf = (failed, count) => {
		let [health, nowMs] = [HEALTHY, 0];
		return Array.from({ length: count }, () => {
			health = cooled(failed, nowMs, health);
			const lengthMs = cooldownOf(health, A, nowMs).untilMs - nowMs;
			nowMs += lengthMs;
			return lengthMs / MINUTE;
		});
	};

	test("a guess doubles from 30 s to 30 min, except where the network may be at fault", () => {
		expect(minutesOf(failure("quota"), 8)).toEqual([0.5, 1, 2, 4, 8, 16, 30, 30]);
		expect(minutesOf(failure("transient", { trait: "unreachable" }), 3)).toEqual([0.5, 0.5, 0.5]);
	});

	test("many processes that meet one outage count as one strike", () => {
		const health = [0, 1, 2, 3].reduce((rest, nowMs) => cooled(failure("quota"), nowMs, rest), HEALTHY);
		expect(cooldownOf(health, A, 3).untilMs).toBe(30_003);
	});

	test.each([
		[failure("auth"), ["a/1"]],
		[failure("auth", { trait: "key_rejected" }), ["a/1", "a/2"]],
		[failure("quota"), ["a/1"]],
		[failure("transient"), ["a/1", "a@two/1"]],
	])("%j closes %j", (failed, closed) => {
		const keys = ["a/1", "a/2", "a@two/1", "b/1"];
		expect(keys.filter((key) => cooldownOf(cooled(failed), target(key), 0))).toEqual(closed);
	});

	test("a long one is half-open for one trial request every 30 minutes", () => {
		const health = cooled(failure("quota", { waitMs: 600 * MINUTE }));
		expect(circuitOf(health, A, 29 * MINUTE)).toMatchObject({ state: "open", trialAtMs: 30 * MINUTE });
		const { state, withTrialTaken } = circuitOf(health, A, 30 * MINUTE);
		expect(state).toBe("half-open");
		expect(circuitOf(withTrialTaken, A, 30 * MINUTE)).toMatchObject({ state: "open", trialAtMs: 60 * MINUTE });
		expect(circuitOf(closeCircuit(withTrialTaken, A, 30 * MINUTE), A, 30 * MINUTE)).toEqual({ state: "closed" });
	});

	test.each([
		["quota", 3, 4],
		["quota", 2, undefined],
		["rate_limit", 3, undefined],
	])("when a %s of %i minutes ends, its probe keeps others out until minute %s", (name, minutes, until) => {
		const health = cooled(failure(name, { waitMs: minutes * MINUTE }), 1000);
		const claimed = circuitOf(health, A, minutes * MINUTE + 1000).withTrialTaken ?? health;
		expect(cooldownOf(claimed, A, minutes * MINUTE + 1000)?.untilMs).toBe(until && until * MINUTE + 1000);
	});

	test("a good reply to an older request does not end a newer one", () => {
		const health = cooled(failure("quota"), 100);
		expect(closeCircuit(health, A, 99)).toBe(health);
		expect(closeCircuit(health, A, 100).cooldowns).toEqual({});
	});

	test("a stated wait is shortened only by another, in answer to a later request", () => {
		const health = cooled(failure("rate_limit", { waitMs: MINUTE }), 100);
		const untilMs = (waitMs, sentAtMs) =>
			cooled(failure("rate_limit", { waitMs }), 200, health, { sentAtMs }).cooldowns["a/1"].untilMs;
		expect([untilMs(1000, 99), untilMs(1000, 100), untilMs(undefined, 150), untilMs(2 * MINUTE, 99)]).toEqual([
			60_100, 1200, 60_100, 120_200,
		]);
	});

	test("being offline undoes our guesses, and the user undoes what was stated too", () => {
		const stated = cooled(failure("transient", { waitMs: 5000 }));
		expect([
			endGuessedCooldowns(cooled(failure("transient")), [A], 1).cooldowns,
			endGuessedCooldowns(stated, [A], 1),
		]).toEqual([{}, stated]);
		const rows = { "a/1": { sinceMs: 0 } };
		const forgotten = withoutLimits(
			closeCircuit({ ...stated, concurrencyLimits: rows, outages: rows, adaptiveRates: rows }, A, 1),
			A,
		);
		expect({ ...forgotten, recoveries: {} }).toEqual(HEALTHY);
	});
});

describe("a limit on concurrency", () => {
	const throttle = (crowd, others, fields) =>
		concurrencyAfterThrottle(crowd, { sentAtMs: 1000, nowMs: 1000, others, ...fields });
	const reply = (crowd, sentAtMs, nowMs, others = 0) => concurrencyAfterReply(crowd, { sentAtMs, nowMs, others });
	const suspected = throttle(undefined, 0, { isNamed: false });
	const two = reply(reply(suspected, 999, 1200), 999, 1201);

	test("is the number of requests that were under way at the first throttle", () => {
		expect([suspected.limit, two.limit]).toEqual([0, 2]);
	});

	test("is not shown by a request that only raced the throttle, or came after it", () => {
		expect([reply(suspected, 999, 1199), reply(suspected, 1000, 5000)]).toEqual([suspected, suspected]);
	});

	test("is refuted, for good, by a throttle with fewer under way", () => {
		expect(throttle(two, 2)).toMatchObject({ limit: 2, refuted: false });
		expect(throttle(two, 0, { sentAtMs: 999 })).toMatchObject({ limit: 2, refuted: false });
		const refuted = throttle(two, 1);
		expect(throttle(reply(refuted, 999, 2000), 5)).toMatchObject({ limit: 0, refuted: true, served: 2 });
	});

	test("is believed at once where the provider names it", () => {
		const named = { isNamed: true };
		expect(throttle(undefined, 0, named).limit).toBe(1);
		expect(throttle(throttle(two, 1), 3, named)).toMatchObject({ limit: 3, refuted: false });
	});

	test("is raised by one after 40 good replies, and lowered again by a throttle", () => {
		const after = (count, crowd = two) =>
			Array.from({ length: count }).reduce((rest) => reply(rest, 2000, 3000, 1), crowd);
		expect([after(39).limit, after(40).limit, after(41).limit, throttle(after(40), 2).limit]).toEqual([2, 3, 3, 2]);
		expect([reply(after(40), 2000, 3000, 2).served, reply(two, 2000, 3000, 9).served]).toEqual([3, 2]);
	});
});

describe("the stored form", () => {
	const read = (tables) => parseHealth(JSON.stringify({ version: 1, ...tables }), NOW_MS);
	const row = cooled(failure("rate_limit", { waitMs: 5000 }), NOW_MS).cooldowns["a/1"];

	test("holds what was written, by any clock, and stays small", () => {
		let health = HEALTHY;
		const add = (count) => {
			for (let index = 0; index < count; index++)
				health = cooled(failure("quota"), 0, health, { target: target(`a/${index}`) });
		};
		add(3);
		expect(parseHealth(serializeHealth(health, MINUTE), 0, MINUTE)).toEqual({ health, isSound: true });
		add(1000);
		expect(serializeHealth(parseHealth(serializeHealth(health), 0).health).length).toBeLessThan(32_768);
		expect(parseHealth(serializeHealth(health), 60 * MINUTE).health).toEqual(HEALTHY);
	});

	test.each(["", "null", "[]", '{"version":2}'])("%j is not a health file", (text) => {
		expect(() => parseHealth(text, 0)).toThrow();
	});

	test.each([{ untilMs: "soon" }, { untilMs: null }, { untilMs: NOW_MS + 60 * MINUTE }, { sinceMs: NOW_MS + MINUTE }])(
		"a throttle with %j is dropped, and the other rows stay",
		(damage) => {
			expect(read({ cooldowns: { "a/1": row, "a/2": { ...row, ...damage } } })).toEqual({
				health: { ...HEALTHY, cooldowns: { "a/1": row } },
				isSound: false,
			});
		},
	);
});
