// Shows how the pacing does against each kind of limit, beside pi's own backoff with 100 retries.
import { FLEET_SIZES, LIMITS, poolTail, runFleet, runUnpaced } from "../harness/fleets.ts";
import { markdownTable, mean } from "./figures.ts";

const SEEDS = Array.from({ length: 10 }, (_, index) => index + 1);
const POOL_SEEDS = 1000;

export async function tuning(): Promise<string[][]> {
	const rows = [["Limit", ...FLEET_SIZES.map((size) => `${size} worker${size > 1 ? "s" : ""}`)]];
	let worst = 0;
	for (const limit of LIMITS) {
		const cells = [];
		for (const workers of FLEET_SIZES) {
			const runs = [];
			for (const seed of SEEDS) runs.push(await runFleet(limit, workers, seed));
			const ours = mean(runs.map(({ slowdown }) => slowdown));
			const pis = mean(SEEDS.map((seed) => runUnpaced(limit, workers, seed).slowdown));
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
