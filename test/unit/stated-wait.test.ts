import { expect, test } from "vitest";
import { affordableGapMs, fullestWindow } from "../../src/core/failure/rate-headers.ts";
import { classOf } from "./class-of.ts";
import { NOW_MS } from "./support.ts";

const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];
const waitMs = (errorMessage, headers = {}, status = 429) =>
	classOf({ errorMessage, response: { status, headers } }).waitMs;
const epochSeconds = (inMs) => String((NOW_MS + inMs) / 1000);
const spent = (reset, name = "x-ratelimit-%-requests") => ({
	[name.replace("%", "remaining")]: "0",
	[name.replace("%", "reset")]: reset,
});

test.each([
	[{ "retry-after": "5" }, 5 * SECOND],
	[{ "retry-after": "5", "retry-after-ms": "4200" }, 4200],
	[{ "retry-after": "5", "retry-after-ms": "junk" }, 5 * SECOND],
	[{ "retry-after": "Tue, 10 Mar 2026 12:00:30 GMT" }, 30 * SECOND],
	[{ "retry-after": "Mon, 01 Jan 2024 00:00:07 GMT", date: "Mon, 01 Jan 2024 00:00:00 GMT" }, 7 * SECOND],
	[spent("6m0s"), 6 * MINUTE],
	[spent("12ms"), 12],
	[spent("11.5", "x-ratelimit-%-tokens-minute"), 11_500],
	[spent("2026-03-10T12:00:09Z", "anthropic-ratelimit-output-tokens-%"), 9 * SECOND],
	[spent(String(NOW_MS + 8 * SECOND), "X-RateLimit-%"), 8 * SECOND],
	[spent(epochSeconds(MINUTE), "x-ratelimit-%"), MINUTE],
	[{ ...spent("2s"), "x-ratelimit-remaining-tokens": "50", "x-ratelimit-reset-tokens": "9m" }, 2 * SECOND],
	[{ ...spent("2s"), ...spent("9s", "x-ratelimit-%-tokens") }, 9 * SECOND],
	[{ ...spent("9s"), "retry-after": "3" }, 3 * SECOND],
	[{ "llm_provider-retry-after": "6" }, 6 * SECOND],
	[{ "x-ms-retry-after-ms": "750" }, 750],
	[{ "retry-after": "Tue Mar 10 12:00:08 2026" }, 8 * SECOND],
	[{ ratelimit: "limit=10, remaining=0, reset=3" }, 3 * SECOND],
	[{ ratelimit: "limit=10, remaining=1, reset=3" }, undefined],
	[{ "x-codex-secondary-used-percent": "100", "x-codex-secondary-reset-after-seconds": "60" }, MINUTE],
	[{ "x-codex-primary-used-percent": "99", "x-codex-primary-reset-after-seconds": "60" }, undefined],
	[{ ratelimit: '"burst";r=0;t=4, "day";r=70;t=9000' }, 4 * SECOND],
	[{ "x-codex-primary-used-percent": "100", "x-codex-primary-reset-at": epochSeconds(HOUR) }, HOUR],
	[{ "anthropic-ratelimit-unified-status": "rejected", "anthropic-ratelimit-unified-reset": epochSeconds(HOUR) }, HOUR],
	[
		{ "anthropic-ratelimit-unified-status": "allowed", "anthropic-ratelimit-unified-reset": epochSeconds(HOUR) },
		undefined,
	],
])("the headers %j state %s ms", (headers, expected) => {
	expect(waitMs("Hm.", headers)).toBe(expected);
});

test.each(["0", "-1", "", "soon", "NaN", "Infinity", "1e99", "99999999", "Mon, 01 Jan 2024 00:00:00 GMT"])(
	"Retry-After %j is ignored, and the body is read instead",
	(value) => {
		expect(waitMs("Hm.", { "retry-after": value })).toBeUndefined();
		expect(waitMs("Try again in 2s", { "retry-after": value })).toBe(2 * SECOND);
	},
);

test("a header counts only beside the status that it explains", () => {
	const plan = {
		"anthropic-ratelimit-unified-status": "rejected",
		"anthropic-ratelimit-unified-reset": epochSeconds(HOUR),
	};
	expect([waitMs("Hm.", plan, 529), waitMs("Hm.", spent("9s"), 500)]).toEqual([undefined, undefined]);
});

test("the body's wait beats the time to a full refill", () => {
	expect(waitMs("Try again in 120ms", spent("6m0s"))).toBe(120);
});

test.each([
	["few requests", { "x-ratelimit-remaining-requests": "3", "x-ratelimit-reset-requests": "8s" }, 2 * SECOND],
	["ample requests", { "x-ratelimit-remaining-requests": "10", "x-ratelimit-reset-requests": "8s" }, 0],
	["a day's requests", { "x-ratelimit-remaining-requests": "3", "x-ratelimit-reset-requests": "2m1s" }, 0],
	["few tokens", { "x-ratelimit-remaining-tokens": "9000", "x-ratelimit-reset-tokens": "8s" }, 4 * SECOND],
	["output tokens", { "a-ratelimit-output-tokens-remaining": "9000", "a-ratelimit-output-tokens-reset": "8s" }, 0],
	["no reset", { "x-ratelimit-remaining-requests": "3" }, undefined],
])("a budget of %s sets the pace that fits", (_name, headers, gapMs) => {
	expect(affordableGapMs(headers, { output: 100, totalTokens: 9000 }, NOW_MS)).toBe(gapMs);
});

test("the fullest of a plan's windows is the one that is shown", () => {
	const headers = {
		"anthropic-ratelimit-unified-5h-utilization": "0.42",
		"anthropic-ratelimit-unified-5h-reset": epochSeconds(HOUR),
		"x-codex-primary-used-percent": "7",
		"x-codex-primary-reset-after-seconds": "60",
		"x-codex-secondary-used-percent": "99",
	};
	expect(fullestWindow(headers, NOW_MS)).toEqual({ usedPercent: 42, resetAtMs: NOW_MS + HOUR });
	expect(fullestWindow({}, NOW_MS)).toBeUndefined();
});

test("a spent Copilot allowance counts only for the 402 that it causes", () => {
	const headers = { "x-quota-snapshot-premium_models": "ent=300&rem=0.0&rst=2026-03-11T12%3A00%3A00Z" };
	expect([waitMs("Hm.", headers, 402), waitMs("Hm.", headers, 429)]).toEqual([24 * HOUR, undefined]);
});

test.each([
	["Please try again in 1m23.4s.", 83_400],
	["429: retry in 20s", 20 * SECOND],
	["Try again in 350ms", 350],
	["Try again in ~143 min.", 143 * MINUTE],
	["It will reset after 2h13m.", 133 * MINUTE],
	["wait 1 minute and 5 seconds", 65 * SECOND],
	['{"retryDelay": "48s"}', 48 * SECOND],
	[JSON.stringify(JSON.stringify({ retryDelay: "7s" })), 7 * SECOND],
	[`{"resets_at":${epochSeconds(HOUR)}}`, HOUR],
	['{"resets_at":1999999999,"resets_in_seconds":90}', 90 * SECOND],
	[JSON.stringify({ metadata: { headers: spent(String(NOW_MS + HOUR), "X-RateLimit-%") } }), HOUR],
	["retry_delay {\n seconds: 41\n}", 41 * SECOND],
	['"retryDelay": {"seconds": 1, "nanos": 500000000}', 1500],
	['{"estimated_time":20.5}', 20_500],
	['{"retry_after_ms": 250}', 250],
	["请 2小时 后重试", 2 * HOUR],
	["resets at 12:15 AM UTC", 12.25 * HOUR],
	["resets at 12pm UTC+01:00", 23 * HOUR],
	["请在 1分30秒 后重试", 90 * SECOND],
	["You regain access on 2026-03-11 at 00:00 UTC.", 12 * HOUR],
	["resets 3pm (Europe/Berlin)", 2 * HOUR],
	["resets at 11:30 UTC", 23.5 * HOUR],
	["try again at 9:00 AM PT", 4 * HOUR],
	["Your limit will reset at 2026-03-10 21:00:00", HOUR],
	["限额将在 2026-03-10 21:00:00 重置", HOUR],
	["try again at Mar 12th, 2026 3:15 PM UTC", 51.25 * HOUR],
	["resets at 23:59:30 +0530", 6 * HOUR + 29.5 * MINUTE],
	["resets at 10:00 GMT-3", HOUR],
	["将在 21:00 CST 重置", HOUR],
	["将在 21:00 UTC 重置", 9 * HOUR],
	["resets at 24:00 UTC", undefined],
	["resets at 13:60 UTC", undefined],
	["resets at 3pm", undefined],
	["resets 3pm (Nowhere/Land)", undefined],
	["try again in -5s", undefined],
	["try again in 900 days", undefined],
	["Limit: 60 requests in 60 seconds", undefined],
])("%s states %s ms", (text, expected) => {
	expect(waitMs(text)).toBe(expected);
});
