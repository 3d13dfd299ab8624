import parseDuration from "parse-duration";

type Headers = Record<string, string>;

/** One limit, as the response's headers describe it. */
export interface HeaderBudget {
	unit: "requests" | "tokens" | "uncached tokens" | "output tokens";
	remaining: number;
	resetMs: number;
}

const PLAIN_NUMBER = /^\d+(?:\.\d+)?$/;
const GO_DURATION = /^(?:\d+(?:\.\d+)?(?:ms|[dhms]))+$/;
const FULL_DATE = /^\d{4}-\d\d-\d\dT|^[a-z]{3,9},? .*\d\d:\d\d:\d\d/i;
/** HTTP's oldest format, such as `Sun Nov  6 08:49:37 1994`, names no zone and always means GMT. */
const ASCTIME = /^[a-z]{3} [a-z]{3} [ \d]?\d \d\d:\d\d:\d\d \d{4}$/i;
/** A budget that takes longer than this to refill is a daily one, and says nothing of the pace. */
const LONGEST_PACED_RESET_MS = 2 * 60_000;
/** With this many requests still to be had, there is no need to spread them. */
const AMPLE_REQUESTS = 10;
const EPOCH_SECONDS_FROM = 1e9;
const EPOCH_MS_FROM = 1e12;
/** 0.57 × 100 comes to just under 57. */
const ROUNDING_ERROR = 1e-9;

/** The provider's own clock, so that a date it sends is right however wrong ours is. */
export function serverNowMs(headers: Headers, nowMs: number): number {
	return parseDate(headers.date ?? "") || nowMs;
}

function parseDate(value: string): number {
	return Date.parse(ASCTIME.test(value) ? `${value} GMT` : value);
}

/** The time until a moment given as seconds, a Go duration, an epoch in seconds or milliseconds, or a date. */
export function msUntil(value: string | undefined, nowMs: number): number {
	if (value === undefined) return Number.NaN;
	if (GO_DURATION.test(value)) return parseDuration(value) ?? Number.NaN;
	if (FULL_DATE.test(value)) return parseDate(value) - nowMs;
	if (!PLAIN_NUMBER.test(value)) return Number.NaN;
	const number = Number(value);
	if (number >= EPOCH_MS_FROM) return number - nowMs;
	return number >= EPOCH_SECONDS_FROM ? number * 1000 - nowMs : number * 1000;
}

/** Every limit for which the headers give both what is left and when it resets. */
export function headerBudgets(headers: Headers, nowMs: number): HeaderBudget[] {
	const fromMs = serverNowMs(headers, nowMs);
	const budgets: HeaderBudget[] = [];
	const add = (name: string, remaining: string | undefined, reset: string | undefined): void => {
		const resetMs = msUntil(reset, fromMs);
		if (!PLAIN_NUMBER.test(remaining ?? "") || !(resetMs > 0)) return;
		budgets.push({ unit: unitIn(name), remaining: Number(remaining), resetMs });
	};
	for (const [name, value] of Object.entries(headers)) {
		if (/rate-?limit.*remaining/.test(name)) add(name, value, headers[name.replace("remaining", "reset")]);
	}
	// The IETF draft: `"name";r=remaining;t=seconds`.
	for (const item of headers.ratelimit?.split(",") ?? []) {
		add(item, item.match(/;\s*r=(\d+)/)?.[1], item.match(/;\s*t=(\d+)/)?.[1]);
	}
	// Its earlier form: `limit=10, remaining=0, reset=3`.
	add("", headers.ratelimit?.match(/\bremaining=(\d+)/)?.[1], headers.ratelimit?.match(/\breset=(\d+)/)?.[1]);
	return budgets;
}

function unitIn(headerName: string): HeaderBudget["unit"] {
	if (!headerName.includes("token")) return "requests";
	if (/output.token/.test(headerName)) return "output tokens";
	// Anthropic does not count what is read from its cache.
	return headerName.startsWith("anthropic-") ? "uncached tokens" : "tokens";
}

/** The gap at which requests of this size fit what is left of the short budgets, if the headers describe any. */
export function affordableGapMs(
	headers: Headers,
	usage: { output: number; totalTokens: number; cacheRead?: number },
	nowMs: number,
): number | undefined {
	const cost = {
		requests: 1,
		tokens: usage.totalTokens,
		"uncached tokens": usage.totalTokens - (usage.cacheRead ?? 0),
		"output tokens": usage.output,
	};
	const gapsMs = headerBudgets(headers, nowMs).map(({ unit, remaining, resetMs }) => {
		const requestsLeft = remaining / Math.max(1, cost[unit]);
		return resetMs > LONGEST_PACED_RESET_MS || requestsLeft >= AMPLE_REQUESTS ? 0 : resetMs / (requestsLeft + 1);
	});
	return gapsMs.length > 0 ? Math.max(...gapsMs) : undefined;
}

export interface PlanWindow {
	usedPercent: number;
	resetAtMs: number;
	/** Codex goes on answering once the window is used up, and takes credits that the user has bought. */
	hasCredits?: true;
}

/** The fullest of a subscription's windows. */
export function fullestWindow(headers: Headers, nowMs: number): PlanWindow | undefined {
	const windows = Object.entries(headers).flatMap(([name, value]) => {
		if (name.startsWith("x-quota-snapshot-")) return snapshotIn(value, nowMs);
		const [, prefix, measure] = name.match(/^(.*)-(utilization|used-percent)$/) ?? [];
		const reset = ["reset", "reset-at", "reset-after-seconds"].map((end) => headers[`${prefix}-${end}`]).find(Boolean);
		const resetMs = msUntil(reset, serverNowMs(headers, nowMs));
		const usedPercent = Math.floor(Number(value) * (measure === "utilization" ? 100 : 1) + ROUNDING_ERROR);
		return resetMs > 0 && Number.isFinite(usedPercent) ? [{ usedPercent, resetAtMs: nowMs + resetMs }] : [];
	});
	const [fullest] = windows.sort((a, b) => b.usedPercent - a.usedPercent);
	const hasCredits = /^(?:true|1)$/i.test(headers["x-codex-credits-has-credits"] ?? "");
	return fullest && hasCredits ? { ...fullest, hasCredits } : fullest;
}

/** When each subscription window that is used up resets. */
export function spentWindowResets(headers: Headers): (string | undefined)[] {
	const resets = ["primary", "secondary"]
		.filter((window) => Number(headers[`x-codex-${window}-used-percent`]) >= 100)
		.map((window) => headers[`x-codex-${window}-reset-at`] ?? headers[`x-codex-${window}-reset-after-seconds`]);
	if (headers["anthropic-ratelimit-unified-status"] === "rejected") {
		resets.push(headers["anthropic-ratelimit-unified-reset"]);
	}
	return resets;
}

/** When each of Copilot's allowances that is used up resets. */
export function spentAllowanceResets(headers: Headers): (string | undefined)[] {
	return Object.entries(headers)
		.filter(([name]) => name.startsWith("x-quota-snapshot-"))
		.map(([, value]) => new URLSearchParams(value))
		.filter((snapshot) => Number.parseFloat(snapshot.get("rem") ?? "") === 0)
		.map((snapshot) => snapshot.get("rst") ?? undefined);
}

/** Copilot's is a query string. `rem` is the percentage left of the allowance `ent`, which is -1 for no limit. */
function snapshotIn(query: string, nowMs: number): PlanWindow[] {
	const { ent, rem, rst = "" } = Object.fromEntries(new URLSearchParams(query));
	const resetAtMs = Date.parse(rst) > nowMs ? Date.parse(rst) : nowMs + 24 * 3_600_000;
	return ent === "-1" || !Number.isFinite(Number(rem))
		? []
		: [{ usedPercent: Math.floor(100 - Number(rem)), resetAtMs }];
}
