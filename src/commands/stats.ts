import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import type { FailureClass } from "../core/failure/failure.ts";
import { dataOf } from "../report/entries.ts";
import { oneLine } from "../report/output.ts";
import { CAUSES, duration } from "../report/phrases.ts";
import { shortened, tableLines } from "../report/table.ts";

/** With the other columns, that makes a row of under 80. */
const MODEL_CHARS = 34;

class ModelStats {
	readonly failures = new Map<FailureClass, number>();
	recoveries = 0;
	switches = 0;
	waitedMs = 0;
}

/** A recovery counts for the model that failed first, and a switch for the model that was left. */
function statsByModel(entries: readonly SessionEntry[]): Map<string, ModelStats> {
	const byModel = new Map<string, ModelStats>();
	const statsOf = (model: string): ModelStats => {
		const stats = byModel.get(model) ?? new ModelStats();
		byModel.set(model, stats);
		return stats;
	};
	for (const attempt of entries.flatMap((entry) => dataOf(entry, "resilience.attempt") ?? [])) {
		const stats = statsOf(attempt.model);
		stats.failures.set(attempt.class, (stats.failures.get(attempt.class) ?? 0) + 1);
		if (attempt.action === "switch") stats.switches++;
	}
	for (const burst of entries.flatMap((entry) => dataOf(entry, "resilience.burst") ?? [])) {
		if (burst.outcome === "recovered") statsOf(burst.model).recoveries++;
		for (const [model, waitedMs] of Object.entries(burst.waitedMs ?? {})) statsOf(model).waitedMs += waitedMs;
	}
	return byModel;
}

/** A row for each model, and under it a row for each cause. */
export function statsTable(entries: readonly SessionEntry[]): string {
	const rows = [...statsByModel(entries)].flatMap(([model, { failures, recoveries, switches, waitedMs }]) => {
		const total = [...failures.values()].reduce((sum, count) => sum + count, 0);
		return [
			[shortened(oneLine(model), MODEL_CHARS), ...[total, recoveries, switches].map(String), duration(waitedMs)],
			...Array.from(failures, ([cause, count]) => [`  ${CAUSES[cause] ?? cause}`, String(count)]),
		];
	});
	if (rows.length === 0) return "No failures in this session.";
	return tableLines([["Model", "Failures", "Recoveries", "Switches", "Waited"], ...rows]).join("\n");
}
