// Shows how the pacing does against each kind of limit, and whether a neighbouring tuning would do better.
import { FLEET_SIZES, type FleetResult, LIMITS, type Limit, NO_PACING, runFleet } from "../harness/fleets.ts";
import { TUNING, type Tuning } from "../src/core/health/learned-pace.ts";
import { markdownTable, mean } from "./figures.ts";

const SEEDS = [1, 2, 3, 4, 5];

/** Rejections for a tenth of the replies weigh as much as a tenth more time. */
function cost(results: FleetResult[]): number {
	return mean(results.map(({ slowdown, waste }) => Math.log(slowdown) + waste));
}

async function results(limits: Limit[], sizes: number[], tuning: Tuning): Promise<FleetResult[]> {
	const all: FleetResult[] = [];
	for (const limit of limits) {
		for (const workers of sizes) for (const seed of SEEDS) all.push(await runFleet(limit, workers, seed, tuning));
	}
	return all;
}

const rows = [["Limit", ...FLEET_SIZES.map((size) => `${size} worker${size > 1 ? "s" : ""}`)]];
for (const limit of LIMITS) {
	const cells = [];
	for (const workers of FLEET_SIZES) {
		const runs = await results([limit], [workers], TUNING);
		cells.push(
			`${mean(runs.map((run) => run.slowdown)).toFixed(2)}×, ${Math.round(100 * mean(runs.map((run) => run.waste)))}%`,
		);
	}
	rows.push([limit.name, ...cells]);
}
for (const limit of LIMITS.filter(({ floorMs }) => floorMs(1000) === 0)) {
	const cells = [];
	for (const workers of FLEET_SIZES) {
		const timeWith = async (tuning: Tuning): Promise<number> =>
			mean((await results([limit], [workers], tuning)).map((run) => run.slowdown));
		cells.push(`${((await timeWith(TUNING)) / (await timeWith(NO_PACING))).toFixed(2)}×`);
	}
	rows.push([`${limit.name}, over the time with no pacing`, ...cells]);
}
console.log(markdownTable(rows));

if (process.argv.includes("--neighbours")) {
	const costWith = async (change: Partial<Tuning>): Promise<string> =>
		cost(await results(LIMITS, FLEET_SIZES, { ...TUNING, ...change })).toFixed(3);
	console.log(`\nCost ${await costWith({})}; lower is better. With one value a quarter lower, and a quarter higher:`);
	for (const [name, value] of Object.entries(TUNING)) {
		console.log(
			`${name} ${value}: ${await costWith({ [name]: value * 0.75 })}, ${await costWith({ [name]: value * 1.25 })}`,
		);
	}
}
