// Shows how the pacing does against each kind of limit, beside pi's own backoff with 100 retries.
import { FLEET_SIZES, LIMITS, poolTail, runFleet, runUnpaced } from "../harness/fleets.ts";
import { markdownTable, mean } from "./figures.ts";

const POOL_SEEDS = 1000;

/** Chance moves a small fleet's time most, and a large fleet is slow to simulate. */
const seedsFor = (workers: number): number[] =>
	Array.from({ length: workers <= 6 ? 100 : 10 }, (_, index) => index + 1);

export async function tuning(): Promise<string[][]> {
	const rows = [["Limit", ...FLEET_SIZES.map((size) => `${size} worker${size > 1 ? "s" : ""}`)]];
	let worst = 0;
	for (const limit of LIMITS) {
		const cells = [];
		for (const workers of FLEET_SIZES) {
			const seeds = seedsFor(workers);
			const runs = [];
			for (const seed of seeds) runs.push(await runFleet(limit, workers, seed));
			const ours = mean(runs.map(({ slowdown }) => slowdown));
			const pis = mean(seeds.map((seed) => runUnpaced(limit, workers, seed).slowdown));
			worst = Math.max(worst, ours / pis);
			cells.push(`${ours.toFixed(2)}/${pis.toFixed(2)}/${Math.round(100 * mean(runs.map(({ waste }) => waste)))}%`);
		}
		rows.push([limit.name, ...cells]);
	}
	const figure = (name: string, value: number): string[] => [name, `${value.toFixed(2)}×`, "", "", "", ""];
	return [
		...rows,
		figure("Worst cell, over pi's (target 1.1)", worst),
		figure("30% pool, slowest of 1,000 (target 2)", await poolTail(POOL_SEEDS)),
	];
}

if (import.meta.main) console.log(markdownTable(await tuning()));
