import { expect, test } from "vitest";
import { classify } from "../../src/failure/classify.ts";
import { NOW_MS } from "./support.ts";

const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];
const waitMs = (errorMessage, headers = {}, status = 429) =>
	classify({ errorMessage, response: { status, headers } }, NOW_MS).waitMs;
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
	["请在 1分30秒 后重试", 90 * SECOND],
	["You regain access on 2026-03-11 at 00:00 UTC.", 12 * HOUR],
	["resets 3pm (Europe/Berlin)", 2 * HOUR],
	["resets at 11:30 UTC", 23.5 * HOUR],
	["try again at 9:00 AM PT", 4 * HOUR],
	["Your limit will reset at 2026-03-10 21:00:00", HOUR],
	["限额将在 2026-03-10 21:00:00 重置", HOUR],
	["resets at 3pm", undefined],
	["resets 3pm (Nowhere/Land)", undefined],
	["try again in -5s", undefined],
	["try again in 900 days", undefined],
	["Limit: 60 requests in 60 seconds", undefined],
])("%s states %s ms", (text, expected) => {
	expect(waitMs(text)).toBe(expected);
});
