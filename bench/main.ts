// Measures the sections named on the command line, or all, and writes each between its markers in docs/benchmark.md.

import { readFileSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { join } from "node:path";
import { VERSION } from "@earendil-works/pi-coding-agent";
import { ROOT } from "../harness/sandbox.ts";
import { type ChartRow, chart } from "./chart.ts";
import { diagnosis } from "./diagnosis.ts";
import { FAULTS, type Run, runFault } from "./faults.ts";
import { markdownTable, median, seconds, type TargetRow } from "./figures.ts";
import { FLEET_FLOOR_MS, runFleet, WORKERS } from "./fleet.ts";
import { RECOVERIES } from "./recovery.ts";
import { SCALE } from "./scale.ts";
import { SETUPS } from "./setups.ts";
import { TARGETS } from "./targets.ts";
import { tuning } from "./tune.ts";

const FLEET_RUNS = 3;
const PAGE = join(ROOT, "docs", "benchmark.md");

async function faults(): Promise<string[][]> {
	const table = [["Fault", "Earliest", ...Object.keys(SETUPS)]];
	const chartRows: ChartRow[] = [];
	const recoveriesMs = (runs: Run[]): number[] => runs.flatMap(({ recoveryMs }) => recoveryMs ?? []);
	for (const fault of FAULTS) {
		const bySetup = await runFault(fault);
		const valuesMs = bySetup.map(recoveriesMs).map((times) => (times.length > 0 ? median(times) : undefined));
		const cells = bySetup.map((runs, index) => {
			const time = valuesMs[index] === undefined ? "–" : seconds(valuesMs[index]);
			return `${recoveriesMs(runs).length}/${runs.length}, ${time}, ${median(runs.map(({ wasted }) => wasted))}`;
		});
		table.push([fault.name, `${fault.earliestMs / 1000} s`, ...cells]);
		chartRows.push({ label: fault.name, earliestMs: fault.earliestMs, valuesMs });
	}
	writeFileSync(join(ROOT, "docs", "benchmark.svg"), chart(Object.keys(SETUPS), chartRows));
	return table;
}

async function fleet(): Promise<string[][]> {
	const table = [["Set-up", `Finished, of ${WORKERS}`, `Time (floor ${FLEET_FLOOR_MS / 1000} s)`, "Rejected"]];
	for (const [name, setup] of Object.entries(SETUPS)) {
		const runs = [];
		while (runs.length < FLEET_RUNS) runs.push(await runFleet(setup));
		const cells = [
			runs.map((run) => run.finished),
			runs.map((run) => seconds(run.spanMs)),
			runs.map((run) => run.rejected),
		];
		table.push([name, ...cells.map((values) => values.join(", "))]);
	}
	return table;
}

async function recovery(): Promise<string[][]> {
	const table = [["Case", "Target", ...Object.keys(SETUPS), "Met"]];
	for (const measure of RECOVERIES) {
		for (const [name, target, cells, isMet] of await measure())
			table.push([name, target, ...cells, isMet ? "yes" : "no"]);
	}
	return table;
}

async function againstTargets(measures: (() => Promise<TargetRow[]>)[]): Promise<string[][]> {
	const table = [["Measure", "Target", "Measured", "Met"]];
	for (const measure of measures) {
		for (const [name, target, measured, isMet] of await measure())
			table.push([name, target, measured, isMet ? "yes" : "no"]);
	}
	return table;
}

const SECTIONS: Record<string, () => Promise<string[][]>> = {
	faults,
	recovery,
	fleet,
	tune: tuning,
	diagnosis,
	targets: () => againstTargets(TARGETS),
	scale: () => againstTargets(SCALE),
};
const machine = `${availableParallelism()} cores of ${cpus()[0]?.model.trim()}, ${process.platform}, Node ${process.versions.node}, pi ${VERSION}`;

function writeSection(name: string, text: string): void {
	const between = new RegExp(`(?<=<!-- ${name} -->\n).*(?=<!-- /${name} -->)`, "s");
	writeFileSync(
		PAGE,
		readFileSync(PAGE, "utf8").replace(between, () => `${text}\n`),
	);
}

for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SECTIONS)) {
	const measure = SECTIONS[name];
	if (!measure) throw new Error(`"${name}" is not one of ${Object.keys(SECTIONS).join(", ")}.`);
	console.log(`Measuring ${name}…`);
	const table = markdownTable(await measure());
	console.log(table);
	writeSection(name, table);
	writeSection("machine", `Measured on ${machine}.`);
}
