import { expect, test } from "vitest";
import { describePlan, planOf } from "../../harness/twins/plan.ts";
import { runTwins } from "../../harness/twins/twins.ts";

/** Quick ones, with each kind of plan among them. */
const SEEDS = [1, 3, 8, 14, 19, 33, 35, 36, 41, 47, 50];

test.each(SEEDS.map((seed) => [describePlan(planOf(seed)).split(". {")[0], seed]))("%s", async (_plan, seed) => {
	expect((await runTwins(seed)).report).toBeUndefined();
});
