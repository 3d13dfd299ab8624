import { PROBE_INTERVAL_MS } from "./cooldown.ts";
import type { Cooldown, Health, Lane, Queue } from "./state.ts";

const VERSION = 1;
const MAX_RECORDS = 200;
const IDLE_QUEUE_MS = 10 * 60_000;

/** A record from further in the future than this was written before the clock was set back. */
const CLOCK_TOLERANCE_MS = 5000;

type Shape<Row> = Record<keyof Row, "number" | "boolean" | "string">;

const QUEUE: Shape<Queue> = { sinceMs: "number", nextAtMs: "number" };
const LANE: Shape<Lane> = {
	...QUEUE,
	gapMs: "number",
	resumeAtMs: "number",
	strikes: "number",
	booked: "number",
	successes: "number",
	provenGapMs: "number",
	tolerance: "number",
	confirmed: "boolean",
};
const COOLDOWN: Shape<Cooldown> = {
	cause: "string",
	stated: "boolean",
	sinceMs: "number",
	untilMs: "number",
	probeAtMs: "number",
	strikes: "number",
};

export function serializeHealth(health: Health): string {
	return `${JSON.stringify({ version: VERSION, ...health })}\n`;
}

/** Throws if the text is not a health file. */
export function parseHealth(text: string): Health {
	const file: Record<string, unknown> = JSON.parse(text);
	if (file.version !== VERSION) throw new Error(`its version is not ${VERSION}`);
	return {
		cooldowns: tableOf(file.cooldowns, COOLDOWN),
		lanes: tableOf(file.lanes, LANE),
		queues: tableOf(file.queues, QUEUE),
	};
}

/** Drops what no longer matters. A cooldown outlives its end for a while, so that the next one can be longer. */
export function prune({ cooldowns, lanes, queues }: Health, nowMs: number): Health {
	const keep = <Row extends { sinceMs: number }>(
		table: Readonly<Record<string, Row>>,
		endMs: (row: Row) => number,
	): Record<string, Row> =>
		Object.fromEntries(
			Object.entries(table)
				.filter(([, row]) => row.sinceMs <= nowMs + CLOCK_TOLERANCE_MS && nowMs < endMs(row))
				.sort(([, a], [, b]) => b.sinceMs - a.sinceMs)
				.slice(0, MAX_RECORDS),
		);
	return {
		cooldowns: keep(cooldowns, ({ untilMs }) => untilMs + PROBE_INTERVAL_MS),
		lanes: keep(lanes, ({ nextAtMs }) => nextAtMs + IDLE_QUEUE_MS),
		queues: keep(queues, ({ nextAtMs }) => nextAtMs),
	};
}

function tableOf<Row>(table: unknown, shape: Shape<Row>): Record<string, Row> {
	const fits = (row: Record<string, unknown> | null): boolean =>
		Object.entries(shape).every(([field, type]) => typeof row?.[field] === type);
	if (typeof table !== "object" || !table || !Object.values(table).every(fits))
		throw new Error("a record is malformed");
	return table as Record<string, Row>;
}
