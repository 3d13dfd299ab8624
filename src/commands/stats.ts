import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { dataOf } from "../report/entries.ts";
import { duration } from "../report/phrases.ts";

interface ModelStats {
	failures: Map<string, number>;
	recoveries: number;
	switches: number;
	waitedMs: number;
}

/** A recovery counts for the model on which its burst began, and a switch for the model that was left. */
export function statsTable(entries: readonly SessionEntry[]): string {
	const byModel = new Map<string, ModelStats>();
	const statsOf = (model: string): ModelStats => {
		const stats = byModel.get(model) ?? { failures: new Map(), recoveries: 0, switches: 0, waitedMs: 0 };
		byModel.set(model, stats);
		return stats;
	};
	for (const entry of entries) {
		const attempt = dataOf(entry, "resilience.attempt");
		if (attempt) {
			const stats = statsOf(attempt.model);
			stats.failures.set(attempt.class, (stats.failures.get(attempt.class) ?? 0) + 1);
			if (attempt.action === "switch") stats.switches++;
		}
		const burst = dataOf(entry, "resilience.burst");
		if (burst?.outcome === "recovered") statsOf(burst.model).recoveries++;
		for (const [model, waitedMs] of Object.entries(burst?.waitedMs ?? {}))
			if (waitedMs > 0) statsOf(model).waitedMs += waitedMs;
	}
	if (byModel.size === 0) return "No failures in this session.";

	const rows = Array.from(byModel, ([model, { failures, recoveries, switches, waitedMs }]) => {
		const byClass = Array.from(failures, ([name, count]) => `${name} ${count}`).join(", ") || "none";
		return [model, byClass, String(recoveries), String(switches), duration(waitedMs)];
	});
	const table = [["Model", "Failures", "Recoveries", "Switches", "Waited"], ...rows];
	const width = (column: number): number => Math.max(...table.map((row) => row[column]?.length ?? 0));
	return table
		.map((row) =>
			row
				.map((cell, column) => cell.padEnd(width(column)))
				.join("  ")
				.trimEnd(),
		)
		.join("\n");
}
