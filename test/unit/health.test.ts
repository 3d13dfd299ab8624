import { expect, test } from "vitest";
import { claimProbe, closureOf, coolDown, reopen } from "../../src/health/cooldown.ts";
import { parseHealth, prune, serializeHealth } from "../../src/health/format.ts";
import { bookLane, bookQueues, slowDown, speedUp } from "../../src/health/pace.ts";
import { HEALTHY } from "../../src/health/state.ts";
import { failure } from "./support.ts";

const MINUTE = 60_000;
const backoff = { baseMs: 2000, capMs: MINUTE };
const throttled = (health, nowMs) => slowDown(health, "a/1", { sentAtMs: nowMs, nowMs, backoff });

test("a guessed cooldown doubles from 30 s to 30 min", () => {
	let [health, nowMs] = [HEALTHY, 0];
	const minutes = Array.from({ length: 8 }, () => {
		health = coolDown(health, "a/1", failure("quota"), nowMs);
		const lengthMs = closureOf(health, "a/1", nowMs).untilMs - nowMs;
		nowMs += lengthMs;
		return lengthMs / MINUTE;
	});
	expect(minutes).toEqual([0.5, 1, 2, 4, 8, 16, 30, 30]);
});

test("many processes that meet one outage count as one strike", () => {
	const health = [0, 1, 2, 3].reduce((rest, nowMs) => coolDown(rest, "a/1", failure("quota"), nowMs), HEALTHY);
	expect(closureOf(health, "a/1", 3).untilMs).toBe(30_003);
});

test("only a rejected key closes the provider's other models", () => {
	const closesSibling = (fields) => !!closureOf(coolDown(HEALTHY, "a/1", failure("auth", fields), 0), "a/2", 0);
	expect([closesSibling({}), closesSibling({ trait: "key_rejected" })]).toEqual([false, true]);
});

test("a long cooldown opens to one probe every 30 minutes", () => {
	const health = coolDown(HEALTHY, "a/1", failure("quota", { waitMs: 600 * MINUTE }), 0);
	expect(claimProbe(health, "a/1", 29 * MINUTE)).toBe(health);
	expect(closureOf(health, "a/1", 30 * MINUTE)).toBeUndefined();
	const claimed = claimProbe(health, "a/1", 30 * MINUTE);
	expect(claimProbe(claimed, "a/1", 30 * MINUTE)).toBe(claimed);
	expect(closureOf(claimed, "a/1", 30 * MINUTE).probeAtMs).toBe(60 * MINUTE);
});

test("a good reply to an older request does not end a newer cooldown", () => {
	const health = coolDown(HEALTHY, "a/1", failure("quota"), 100);
	expect(reopen(health, "a/1", 99)).toBe(health);
	expect(reopen(health, "a/1", 101)).toEqual(HEALTHY);
});

test("a stated wait is shortened only by the answer to a later request", () => {
	const health = coolDown(HEALTHY, "a/1", failure("rate_limit", { waitMs: 9000 }), 100);
	const untilMs = (sentAtMs) =>
		coolDown(health, "a/1", failure("rate_limit", { waitMs: 1000 }), 200, sentAtMs).cooldowns["a/1"].untilMs;
	expect([untilMs(50), untilMs(150)]).toEqual([9100, 1200]);
});

test("a model that never throttled is not paced, and its replies change nothing", () => {
	expect(bookLane(HEALTHY, "a/1", 5)).toEqual({ health: HEALTHY, slotAtMs: 5 });
	expect(speedUp(HEALTHY, "a/1", { sentAtMs: 5, backoff })).toBe(HEALTHY);
});

test("after a throttle, waiters go one by one", () => {
	let health = throttled(HEALTHY, 0);
	const slotsMs = Array.from({ length: 5 }, () => {
		const booking = bookLane(health, "a/1", 0);
		health = booking.health;
		return booking.slotAtMs;
	});
	expect(slotsMs[0]).toBe(2000);
	for (const [index, slotMs] of slotsMs.slice(1).entries()) expect(slotMs - slotsMs[index]).toBeGreaterThan(300);
});

test("a learned gap stops at the backoff's cap, and good replies end the pacing", () => {
	let health = HEALTHY;
	for (let strike = 0; strike < 100; strike++) health = throttled(health, strike * MINUTE);
	expect(health.lanes["a/1"].gapMs).toBe(MINUTE);
	for (let reply = 0; reply < 200; reply++) health = speedUp(health, "a/1", { sentAtMs: 200 * MINUTE, backoff });
	expect(health).toEqual(HEALTHY);
});

test("a slot suits both the provider's stated pace and the model's", () => {
	const first = bookQueues(HEALTHY, new Map(Object.entries({ a: 100, "a/1": 500 })), 0);
	expect(bookQueues(first.health, new Map([["a", 100]]), 0).slotAtMs).toBe(100);
	expect(bookQueues(first.health, new Map(Object.entries({ a: 100, "a/1": 500 })), 0).slotAtMs).toBe(500);
});

test("the file holds what was written, and stays small", () => {
	let health = throttled(HEALTHY, 0);
	for (let index = 0; index < 1000; index++) health = coolDown(health, `a/${index}`, failure("quota"), index);
	expect(parseHealth(serializeHealth(health))).toEqual(health);
	expect(serializeHealth(prune(health, 1000)).length).toBeLessThan(32_768);
	expect(prune(health, 60 * MINUTE)).toEqual(HEALTHY);
});

test.each([
	"",
	"null",
	"[]",
	'{"version":2}',
	'{"version":1,"cooldowns":{"a/1":{"untilMs":"soon"}},"lanes":{},"queues":{}}',
])("%j is not a health file", (text) => {
	expect(() => parseHealth(text)).toThrow();
});
