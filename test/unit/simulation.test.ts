import { expect, test } from "vitest";
import { LIMITS, poolTail, runFleet, runUnpaced } from "../../harness/fleets.ts";
import { ourRecovery, outageLengthsMs, piRecovery } from "../../harness/outages.ts";
import { DEFAULT_LIMITS as limits, seededRandom, simulate } from "../../harness/simulation.ts";
import { failure, MINUTE } from "./support.ts";

const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;

test.each(LIMITS)(
	"on $name, 6 workers take little longer than with pi's own backoff, and waste less than they use",
	async (limit) => {
		const seeds = [1, 2, 3];
		const runs = await Promise.all(seeds.map((seed) => runFleet(limit, 6, seed)));
		expect(runs.filter(({ allFinished, waste }) => !allFinished || waste > 1)).toEqual([]);
		const pis = seeds.map((seed) => runUnpaced(limit, 6, seed).slowdown);
		expect(mean(runs.map(({ slowdown }) => slowdown)) / mean(pis)).toBeLessThan(1.15);
	},
);

test("six quick workers learn a small window in a few rejections, though it first looks like a crowd", async () => {
	let rejections = 0;
	for (let seed = 1; seed <= 20; seed++) {
		const random = seededRandom(seed);
		const models = { "a/1": LIMITS[0].create(random) };
		const { requests } = await simulate({
			models,
			workers: 6,
			repliesEach: 4,
			workMs: () => 40 + 400 * random() ** 2,
			limits,
			random,
		});
		rejections += requests.length - 24;
	}
	expect(rejections / 20).toBeLessThan(7.5);
});

test("a pool that rejects at random never ratchets the pace up", async () => {
	expect(await poolTail(100)).toBeLessThan(2);
});

/** As when the user has set pi's `retry.baseDelayMs`. */
const doubling = { baseMs: 1000, capMs: 30_000, share: 0.4, doubles: true };

/** Each worker meets its own series of rejections (`X`), so the time that pi alone takes is known. Gives ours over that. */
async function overPiAlone(series, seed) {
	const [replies, replyMs] = [10, 200];
	const piMs = (text) => (text.match(/X+/g) ?? []).reduce((ms, { length }) => ms + 1000 * (2 ** length - 1), 0);
	const attempts = series.map(() => 0);
	const reply = (_nowMs, _underWay, worker) =>
		series[worker][attempts[worker]++] === "X" ? failure("rate_limit") : undefined;
	const { finished, endMs } = await simulate({
		models: { "a/1": reply },
		workers: series.length,
		repliesEach: replies,
		workMs: () => replyMs,
		limits: { ...limits, rateLimitBackoff: doubling },
		random: seededRandom(seed),
	});
	expect(finished).toBe(series.length);
	return endMs / (replies * replyMs + Math.max(...series.map(piMs)));
}

test("six workers that each meet two throttles do not wait as if one had met them all", async () => {
	const ratios = [];
	for (let seed = 1; seed <= 100; seed++) ratios.push(await overPiAlone(Array(6).fill("XX"), seed));
	// Twelve throttles in a row look like a shut limit, so taking turns costs some time.
	expect(Math.max(...ratios)).toBeLessThan(3.5);
});

test("one long run of throttles does not make each later stray cost a long pause", async () => {
	for (let seed = 1; seed <= 20; seed++) expect(await overPiAlone(["XXXXX..X..X..X..X"], seed)).toBeLessThan(1.2);
});

test.each([1, 2, 6])("a throttle of a few seconds leaves no pace behind for %i quick workers", async (workers) => {
	const [repliesEach, replyMs] = [25, 100];
	for (const lengthMs of [1000, 2500, 3500, 5000, 7000])
		for (let seed = 1; seed <= 10; seed++) {
			const isShut = (nowMs) => nowMs >= 250 && nowMs < 250 + lengthMs;
			const { endMs } = await simulate({
				models: { "a/1": (nowMs) => (isShut(nowMs) ? failure("rate_limit") : undefined) },
				workers,
				repliesEach,
				workMs: () => replyMs,
				limits,
				random: seededRandom(seed),
			});
			const piMs = repliesEach * replyMs + piRecovery(lengthMs, 3).slowdown * lengthMs;
			expect(endMs).toBeLessThan(piMs + 2500);
		}
});

test.each([undefined, 1000])(
	"one stray throttle, stating %s ms, delays only the request that met it",
	async (waitMs) => {
		for (let seed = 1; seed <= 20; seed++) {
			let count = 0;
			const models = { "a/1": () => (++count === 4 + seed ? failure("rate_limit", { waitMs }) : undefined) };
			const { endMs } = await simulate({
				models,
				workers: 4,
				repliesEach: 12,
				workMs: () => 250,
				limits,
				random: seededRandom(seed),
			});
			expect(endMs).toBeLessThan(12 * 250 + (waitMs ?? 2250) + 300);
		}
	},
);

test.each([
	["transient", 1.2, 12],
	["rate_limit", 1.25, 9],
])(
	"a %s of unknown length is over within %f times the earliest, in about %i requests",
	async (name, slowdown, requests) => {
		const runs = await Promise.all(outageLengthsMs(100).map((lengthMs) => ourRecovery(name, lengthMs)));
		expect(mean(runs.map((run) => run.slowdown))).toBeLessThan(slowdown);
		expect(Math.round(mean(runs.map((run) => run.requests)))).toBeLessThanOrEqual(requests);
	},
);

test.each(["transient", "rate_limit"])(
	"after their first try, 16 workers ask a target with a %s hardly more than one",
	async (name) => {
		const [alone, fleet] = [await ourRecovery(name, 2 * MINUTE), await ourRecovery(name, 2 * MINUTE, 16)];
		expect(fleet.requests - 15).toBeLessThanOrEqual(alone.requests + 2);
	},
);

test("each account is used until it is spent, then the next model, and then the first to reopen", async () => {
	const plan = (replies, resetAtMs) => {
		let left = replies;
		return (nowMs) => (left-- > 0 || nowMs >= resetAtMs ? undefined : failure("quota", { waitMs: resetAtMs - nowMs }));
	};
	const { requests, finished, endMs } = await simulate({
		models: { "a/1": plan(2, 20 * MINUTE), "a@two/1": plan(2, 18 * MINUTE), "b/1": plan(1, 25 * MINUTE) },
		workers: 1,
		repliesEach: 7,
		workMs: () => 1000,
		limits: { ...limits, quotaMaxWaitMs: 60 * MINUTE },
		random: seededRandom(1),
	});
	const route = requests.map(({ model, failure }) => `${model}${failure ? "!" : ""}`).join(" ");
	expect(route).toBe("a/1 a/1 a/1! a@two/1 a@two/1 a@two/1! b/1 b/1! a@two/1 a@two/1");
	expect([finished, Math.round(endMs / MINUTE)]).toEqual([1, 18]);
});

test("a fleet learns of a spent account from one rejection each at most, and an outage tries no other", async () => {
	const asked = async (failed) => {
		const models = { "a/1": () => failed, "a@two/1": () => undefined, "b/1": () => undefined };
		const { requests } = await simulate({
			models,
			workers: 4,
			repliesEach: 3,
			workMs: () => 1000,
			limits,
			random: seededRandom(1),
		});
		return Object.keys(models).map((key) => requests.filter(({ model }) => model === key).length);
	};
	expect(await asked(failure("quota"))).toEqual([4, 12, 0]);
	expect((await asked(failure("transient"))).slice(1)).toEqual([0, 12]);
});
