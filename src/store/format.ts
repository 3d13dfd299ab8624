// Version 1 of the shared health; see docs/formats.md.
import { mustWaitOut, TRIAL_INTERVAL_MS } from "../core/circuit-breaker.ts";
import { LONGEST_THROTTLE_MS } from "../core/failure/failure.ts";
import { HEALTHY, type Health, LEASE_MS, LONGEST_TTL_MS } from "../core/health/state.ts";

const VERSION = 1;
const MAX_ROWS = 200;
const IDLE_MS = 10 * 60_000;
/** A row from further in the future than this was written before the clock was set back. */
const CLOCK_TOLERANCE_MS = 5000;
const LONGEST_QUOTA_MS = 45 * 24 * 3_600_000;

interface TableFormat<Row> {
	/** Its name in the file. */
	name: string;
	/** The fields that a row must have. Times are marked, since a server's clock differs from ours. */
	fields: Partial<Record<keyof Row, "time" | "number" | "boolean" | "string">>;
	optionalTimes?: string[];
	/** When the row stops mattering. */
	endMs(row: Row, nowMs: number): number;
	/** How far ahead of now a sound row's times can lie. */
	horizonMs(row: Row): number;
}

const TABLES: { [Name in keyof Health]: TableFormat<Health[Name][string]> } = {
	cooldowns: {
		name: "cooldowns",
		fields: {
			cause: "string",
			stated: "boolean",
			sinceMs: "time",
			untilMs: "time",
			probeAtMs: "time",
			strikes: "number",
		},
		// It outlives its end for a while, so that the next one can be longer.
		endMs: ({ untilMs, probeAtMs }, nowMs) =>
			probeAtMs > nowMs + 2 * TRIAL_INTERVAL_MS ? 0 : untilMs + TRIAL_INTERVAL_MS,
		horizonMs(row) {
			if (!row.stated) return TRIAL_INTERVAL_MS;
			return mustWaitOut(row) ? LONGEST_THROTTLE_MS : LONGEST_QUOTA_MS;
		},
	},
	recoveries: {
		name: "reopened",
		fields: { sinceMs: "time", untilMs: "time" },
		endMs: ({ untilMs }) => untilMs,
		horizonMs: () => 2 * TRIAL_INTERVAL_MS,
	},
	adaptiveRates: {
		name: "lanes",
		fields: {
			sinceMs: "time",
			nextAtMs: "time",
			resumeAtMs: "time",
			gapMs: "number",
			booked: "number",
			successes: "number",
			tolerance: "number",
		},
		optionalTimes: ["shutAtMs"],
		endMs: ({ nextAtMs, gapMs }) => (gapMs > LONGEST_THROTTLE_MS ? 0 : nextAtMs + IDLE_MS),
		horizonMs: () => LONGEST_THROTTLE_MS,
	},
	statedPaces: {
		name: "queues",
		fields: { sinceMs: "time", nextAtMs: "time" },
		endMs: ({ nextAtMs }) => nextAtMs,
		horizonMs: () => LONGEST_QUOTA_MS,
	},
	concurrencyLimits: {
		name: "crowds",
		fields: {
			sinceMs: "time",
			seenAtMs: "time",
			limit: "number",
			served: "number",
			successes: "number",
			refuted: "boolean",
		},
		endMs: ({ seenAtMs }) => seenAtMs + IDLE_MS,
		horizonMs: () => 0,
	},
	outages: {
		name: "outages",
		fields: { sinceMs: "time", nextAtMs: "time", strikes: "number" },
		endMs: ({ nextAtMs }) => nextAtMs + IDLE_MS,
		horizonMs: () => LONGEST_THROTTLE_MS,
	},
	leases: {
		name: "tickets",
		fields: { sinceMs: "time", untilMs: "time", key: "string", isSent: "boolean" },
		endMs: ({ untilMs }) => untilMs,
		horizonMs: () => LEASE_MS,
	},
	planWindows: {
		name: "planWindows",
		fields: { sinceMs: "time", resetAtMs: "time", usedPercent: "number" },
		endMs: ({ resetAtMs }) => resetAtMs,
		horizonMs: () => LONGEST_QUOTA_MS,
	},
	cures: {
		name: "cures",
		fields: {
			repair: "string",
			scope: "string",
			endpoint: "string",
			sinceMs: "time",
			untilMs: "time",
			strikes: "number",
		},
		// It outlives its expiry, so that the same rejection needs no new diagnosis.
		endMs: ({ untilMs }) => Number(untilMs) + LONGEST_TTL_MS,
		horizonMs: () => LONGEST_TTL_MS,
	},
	sightings: {
		name: "sightings",
		fields: { sinceMs: "time", untilMs: "time" },
		endMs: ({ untilMs }) => untilMs,
		horizonMs: () => LONGEST_TTL_MS,
	},
	rejections: {
		name: "rejections",
		fields: { sinceMs: "time", untilMs: "time", isDiagnosed: "boolean" },
		endMs: ({ untilMs }) => untilMs,
		horizonMs: () => LONGEST_TTL_MS,
	},
};

type AnyRow = Record<string, unknown> & { sinceMs: number };

const FORMATS = Object.entries(TABLES) as unknown as [keyof Health, TableFormat<AnyRow>][];

function shifted(row: AnyRow, { fields, optionalTimes = [] }: TableFormat<AnyRow>, byMs: number): AnyRow {
	const times = [...Object.keys(fields).filter((field) => fields[field] === "time"), ...optionalTimes].filter(
		(field) => typeof row?.[field] === "number",
	);
	return { ...row, ...Object.fromEntries(times.map((field) => [field, (row[field] as number) + byMs])) };
}

function isSound(row: AnyRow, format: TableFormat<AnyRow>, nowMs: number): boolean {
	const latestMs = nowMs + CLOCK_TOLERANCE_MS + format.horizonMs(row);
	const fits = ([field, type]: [string, unknown]): boolean => {
		if (type !== "time" && type !== "number") return typeof row[field] === type;
		return Number.isFinite(row[field]) && (type === "number" || (row[field] as number) <= latestMs);
	};
	return Object.entries(format.fields).every(fits) && row.sinceMs <= nowMs + CLOCK_TOLERANCE_MS;
}

/** `aheadMs` is how far the clock of the place where it is kept is ahead of ours. */
export function serializeHealth(health: Health, aheadMs = 0): string {
	const tables = FORMATS.map(([table, format]) => {
		const rows = Object.entries(health[table] as object);
		return [format.name, Object.fromEntries(rows.map(([key, row]) => [key, shifted(row, format, aheadMs)]))];
	});
	return `${JSON.stringify({ version: VERSION, ...Object.fromEntries(tables) })}\n`;
}

/** Leaves out the rows that are over, and those that cannot be right. Throws if the text is not a health file. */
export function parseHealth(text: string, nowMs: number, aheadMs = 0): { health: Health; isSound: boolean } {
	const file: Record<string, Record<string, AnyRow> | undefined> = JSON.parse(text);
	if ((file.version as unknown) !== VERSION) throw new Error(`its version is not ${VERSION}`);
	const result = { health: { ...HEALTHY }, isSound: true };
	for (const [table, format] of FORMATS) {
		const rows = Object.entries(file[format.name] ?? {}).map(
			([key, row]) => [key, shifted(row, format, -aheadMs)] as const,
		);
		const sound = rows.filter(([, row]) => isSound(row, format, nowMs));
		const live = sound
			.filter(([, row]) => nowMs < format.endMs(row, nowMs))
			.sort(([, a], [, b]) => b.sinceMs - a.sinceMs);
		Object.assign(result.health, { [table]: Object.fromEntries(live.slice(0, MAX_ROWS)) });
		result.isSound &&= sound.length === rows.length;
	}
	return result;
}
