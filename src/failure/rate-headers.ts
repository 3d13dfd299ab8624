import parseDuration from "parse-duration";

type Headers = Record<string, string>;

/** One limit, as the response's headers describe it. */
export interface HeaderBudget {
	unit: "requests" | "tokens";
	remaining: number;
	resetMs: number;
}

const PLAIN_NUMBER = /^\d+(?:\.\d+)?$/;
const GO_DURATION = /^(?:\d+(?:\.\d+)?(?:ms|[dhms]))+$/;
const FULL_DATE = /^\d{4}-\d\d-\d\dT|^[a-z]{3,9},? .*\d\d:\d\d:\d\d/i;
const EPOCH_SECONDS_FROM = 1e9;
const EPOCH_MS_FROM = 1e12;

/** The provider's own clock, so that a date it sends is right however wrong ours is. */
export function serverNowMs(headers: Headers, nowMs: number): number {
	return Date.parse(headers.date ?? "") || nowMs;
}

/** The time until a moment given as seconds, a Go duration, an epoch in seconds or milliseconds, or a date. */
export function msUntil(value: string | undefined, nowMs: number): number {
	if (value === undefined) return Number.NaN;
	if (GO_DURATION.test(value)) return parseDuration(value) ?? Number.NaN;
	if (FULL_DATE.test(value)) return Date.parse(value) - nowMs;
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
		budgets.push({ unit: name.includes("token") ? "tokens" : "requests", remaining: Number(remaining), resetMs });
	};
	for (const [name, value] of Object.entries(headers)) {
		if (/rate-?limit.*remaining/.test(name)) add(name, value, headers[name.replace("remaining", "reset")]);
	}
	// The IETF draft: `"name";r=remaining;t=seconds`.
	for (const item of headers.ratelimit?.split(",") ?? []) {
		add(item, item.match(/;\s*r=(\d+)/)?.[1], item.match(/;\s*t=(\d+)/)?.[1]);
	}
	return budgets;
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
