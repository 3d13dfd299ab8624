// Shows how the pacing does against each kind of limit, and whether a neighbouring tuning would do better.
import { FLEET_SIZES, type FleetResult, LIMITS, type Limit, runFleet } from "../harness/fleets.ts";
import { TUNING, type Tuning } from "../src/health/pace.ts";
import { markdownTable, mean } from "./figures.ts";

const SEEDS = [1, 2, 3, 4, 5];

/** Rejections for a tenth of the replies weigh as much as a tenth more time. */
function cost(results: FleetResult[]): number {
	return mean(results.map(({ slowdown, waste }) => Math.log(slowdown) + waste));
}

function results(limits: Limit[], sizes: number[], tuning: Tuning): FleetResult[] {
	return limits.flatMap((limit) =>
		sizes.flatMap((workers) => SEEDS.map((seed) => runFleet(limit, workers, seed, tuning))),
	);
}

const rows = LIMITS.map((limit) => {
	const cells = FLEET_SIZES.map((workers) => {
		const runs = results([limit], [workers], TUNING);
		return `${mean(runs.map((run) => run.slowdown)).toFixed(2)}×, ${Math.round(100 * mean(runs.map((run) => run.waste)))}%`;
	});
	return [limit.name, ...cells];
});
console.log(markdownTable([["Limit", ...FLEET_SIZES.map((size) => `${size} worker${size > 1 ? "s" : ""}`)], ...rows]));

const costWith = (change: Partial<Tuning>): string =>
	cost(results(LIMITS, FLEET_SIZES, { ...TUNING, ...change })).toFixed(3);
console.log(`\nCost ${costWith({})}; lower is better. With one value a quarter lower, and a quarter higher:`);
for (const [name, value] of Object.entries(TUNING)) {
	console.log(`${name} ${value}: ${costWith({ [name]: value * 0.75 })}, ${costWith({ [name]: value * 1.25 })}`);
}
