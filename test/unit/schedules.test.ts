import { expect, test } from "vitest";
import { FAILURE_LATENCY_MS, DEFAULT_LIMITS as limits, seededRandom, simulate } from "../../harness/simulation.ts";
import { failure, MINUTE } from "./support.ts";

const SCHEDULES = 1000;
const CURABLE = ["rate_limit", "transient", "empty", "stalled", "unknown"];
const LASTING = ["quota", "auth", "model_unavailable", "invalid_request", "context_overflow"];

/**
 * A model that fails in spells, each of one class, with good replies between them. `recovers` says that no spell
 * outlasts its budget; the other models break for good in their last spell.
 */
function randomModel(random, isShared) {
	const pick = (items) => items[Math.floor(random() * items.length)];
	const recovers = random() < 0.5;
	const spell = (name, length) =>
		Array.from({ length }, () => {
			const states = ["rate_limit", "transient"].includes(name) && random() < 0.4;
			return failure(name, {
				waitMs: states ? Math.ceil(random() * pick([2000, 20_000, 900_000])) : undefined,
				trait: name === "transient" && !states && random() < 0.3 ? "unreachable" : undefined,
			});
		});
	const classes = Array.from({ length: pick([0, 1, 2, 3]) }, () => pick(CURABLE));
	// Another worker may take the good reply between two spells, so these must not add up in one budget.
	const answers = (isShared ? [...new Set(classes)] : classes).flatMap((name) => [
		...spell(name, pick([1, limits.maxRetries[name], Math.ceil(random() * Math.min(6, limits.maxRetries[name]))])),
		undefined,
	]);
	const name = pick([...CURABLE, ...LASTING]);
	const end = recovers
		? undefined
		: failure(name, { waitMs: name === "quota" ? pick([undefined, 7_200_000]) : undefined });
	return { recovers, answer: () => (answers.length > 0 ? answers.shift() : end) };
}

async function runSchedule(seed) {
	const random = seededRandom(seed);
	const workers = random() < 0.8 ? 1 : 3;
	const models = Array.from({ length: 1 + Math.floor(random() * 4) }, () => randomModel(random, workers > 1));
	const outcome = await simulate({
		models: Object.fromEntries(models.map(({ answer }, index) => [`provider${index}/model`, answer])),
		workers,
		repliesEach: 4,
		workMs: () => random() * 40_000,
		limits,
		random,
		pollMs: MINUTE,
	});
	return { ...outcome, mustFinish: models.some(({ recovers }) => recovers) ? workers : 0 };
}

/** A wait binds once it has reached us. A quota's reset does not, since it is probed on purpose. */
function earlyRequests(requests) {
	const waits = requests.filter((request) => request.failure?.waitMs && request.failure.class !== "quota");
	return requests.filter(({ model, atMs }) =>
		waits.some((stated) => {
			const knownAtMs = stated.atMs + FAILURE_LATENCY_MS;
			return stated.model === model && atMs > knownAtMs && atMs < knownAtMs + stated.failure.waitMs;
		}),
	);
}

function overBudget(requests) {
	const failed = requests.filter((request) => request.failure);
	const groups = Map.groupBy(failed, ({ worker, turn, model, failure }) => [worker, turn, model, failure.class].join());
	return [...groups]
		.filter(([, group]) => group.length > 1 + limits.maxRetries[group[0].failure.class])
		.map(([key]) => key);
}

test(`${SCHEDULES} random fault schedules end, with an answer if one can be had, never early or over budget`, async () => {
	const tally = { finished: 0, stopped: 0 };
	const faults = [];
	for (let seed = 1; seed <= SCHEDULES; seed++) {
		const { requests, finished, mustFinish } = await runSchedule(seed);
		tally[finished > 0 ? "finished" : "stopped"]++;
		if (finished < mustFinish) faults.push(`seed ${seed} gave up`);
		if (earlyRequests(requests).length > 0) faults.push(`seed ${seed} asked early`);
		for (const key of overBudget(requests)) faults.push(`seed ${seed} exceeded the budget of ${key}`);
	}
	expect(faults.slice(0, 10), `${faults.length} faults`).toEqual([]);
	// The schedules must exercise both endings.
	expect(Math.min(tally.finished, tally.stopped)).toBeGreaterThan(SCHEDULES / 10);
});
