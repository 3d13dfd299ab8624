import { expect, test } from "vitest";
import { describePlan, planOf } from "../../harness/twins/plan.ts";
import { runTwins } from "../../harness/twins/twins.ts";

/** Quick ones, with each kind of plan among them. In the last, pi alone never ends. */
const SEEDS = [2, 3, 4, 8, 10, 14, 19, 22, 43, 44, 64, 116, 122, 40235, 40022];

test.each(SEEDS.map((seed) => [describePlan(planOf(seed)).split(". {")[0], seed]))("%s", async (_plan, seed) => {
	expect((await runTwins(seed)).report).toBeUndefined();
});
