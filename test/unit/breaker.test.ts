import { describe, expect, test } from "vitest";
import { DEFAULT_LIMITS } from "../../harness/simulation.ts";
import {
	circuitOf,
	closeCircuit,
	coolDown,
	cooldownOf,
	dependsOnCredential,
	hasRecovered,
	noteOutage,
} from "../../src/core/circuit-breaker.ts";
import { HEALTHY } from "../../src/core/health/state.ts";
import { FailureRate } from "../../src/core/policy/failure-rate.ts";
import { failure, MINUTE, target } from "./support.ts";

const A = target("a/1");
const on = (credential) => ({ ...A, credential });
const tripped = (health, tripping, failed, nowMs = 0) =>
	coolDown(health, { target: tripping, failure: failed, sentAtMs: nowMs, nowMs });
const SPENT = failure("quota", { waitMs: 10 * MINUTE });

describe("two credentials of one model", () => {
	const one = tripped(HEALTHY, on("one"), SPENT);
	const both = tripped(one, on("two"), failure("quota", { waitMs: MINUTE }));
	const endsOf = (health) => ["one", "two", "three"].map((name) => cooldownOf(health, on(name), 1)?.untilMs);

	test("each have a breaker of their own", () => {
		expect(endsOf(one)).toEqual([10 * MINUTE, undefined, undefined]);
		expect(endsOf(both)).toEqual([10 * MINUTE, MINUTE, undefined]);
		expect(endsOf(closeCircuit(both, on("one"), 1))).toEqual([undefined, MINUTE, undefined]);
	});

	test("keep one row each, also once the other's has closed", () => {
		const again = tripped(closeCircuit(both, on("one"), 1), on("two"), SPENT);
		expect([Object.keys(again.cooldowns), Object.keys(tripped(one, on("one"), SPENT).cooldowns)]).toEqual([
			["a/1#two"],
			["a/1"],
		]);
	});

	test("are told apart only where a cooldown is about one", () => {
		const outage = tripped(HEALTHY, on("one"), failure("transient"));
		const mixed = tripped(closeCircuit(both, on("one"), 1), target("b/1"), failure("transient"));
		expect([one, mixed, outage].map((health) => dependsOnCredential(health, A))).toEqual([true, true, false]);
		expect([dependsOnCredential(one, target("b/1")), cooldownOf(one, A, 1)?.cause]).toEqual([false, "quota"]);
	});
});

test("a quota that came with a 5xx is marked as the server's fault", () => {
	const marks = [
		failure("quota", { status: 503 }),
		failure("quota", { status: 429 }),
		failure("transient", { status: 503 }),
	].map((failed) => cooldownOf(tripped(HEALTHY, A, failed), A, 1).isServerFault);
	expect(marks).toEqual([true, undefined, undefined]);
});

test("only a good reply since the failure, with no new failure after it, is a recovery", () => {
	const closed = closeCircuit(tripped(HEALTHY, A, SPENT), A, 1000);
	expect([hasRecovered(closed, A, 1000), hasRecovered(closed, A, 1001), hasRecovered(HEALTHY, A, 0)]).toEqual([
		true,
		false,
		false,
	]);
	expect([hasRecovered(tripped(closed, A, SPENT, 2000), A, 0), closed.recoveries["a/1"].untilMs]).toEqual([
		false,
		10 * MINUTE,
	]);
});

describe("those who wait on an outage", () => {
	const backoff = DEFAULT_LIMITS.transientBackoff;
	const noted = (health, sentAtMs, wasTrial) =>
		noteOutage(
			health,
			{ target: A, failure: failure("transient"), sentAtMs, nowMs: sentAtMs + 10 },
			{ backoff, random: 0.5, wasTrial },
		);
	const down = noted(HEALTHY, 100_000, false);
	const stateAt = (nowMs, failedAtMs = 100_010) => circuitOf(down, A, nowMs, { failedAtMs, backoff }).state;

	test("find it open until the trial is due, and half-open then or after the clock is set back", () =>
		expect([stateAt(100_509), stateAt(100_510), stateAt(0)]).toEqual(["open", "half-open", "half-open"]));

	test("find it closed if it began after their own failure", () => expect(stateAt(100_100, 99_000)).toBe("closed"));

	test("put the next trial off only for the failure of a trial that was sent during it", () => {
		const strikes = [
			[101_000, true],
			[101_000, false],
			[99_000, true],
		].map(([atMs, wasTrial]) => noted(down, atMs, wasTrial).outages["a/1"].strikes);
		expect(strikes).toEqual([2, 1, 1]);
	});
});

test("a model that the user chooses is no longer flaky", () => {
	const rate = new FailureRate();
	for (const _ of [1, 2, 3, 4]) rate.add(A, true);
	expect(rate.isFlaky(A)).toBe(true);
	rate.forget(A);
	expect(rate.isFlaky(A)).toBe(false);
});
