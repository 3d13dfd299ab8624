import parseDuration from "parse-duration";
import { msUntilClockTime } from "./clock-time.ts";
import { headerBudgets, msUntil, serverNowMs, spentAllowanceResets, spentWindowResets } from "./rate-headers.ts";

/** No provider's window is longer than a month; past this, the value is in some other unit or broken. */
const MAX_PLAUSIBLE_WAIT_MS = 45 * 24 * 3_600_000;

const UNIT = "milliseconds?|ms|seconds?|secs?|s|minutes?|mins?|m|hours?|hrs?|h|days?|d|weeks?";
const DURATION_IN_WORDS = new RegExp(
	"(?:again|retry|retrying|wait|resets?|refresh(?:es)?|renews?|available|back|cool ?down|resumes?)" +
		`(?:[ -](?:in|after|for|about|around|approximately|at least|another|of|will be)){0,3}:? ~? ?` +
		String.raw`((?:\d{1,9}(?:\.\d{1,12})? ?(?:${UNIT})(?![a-z])(?:,? (?:and )?)?){1,5})`,
	"i",
);
const DURATION_IN_CHINESE = /(?<![\d.-])((?:\d{1,9}(?:\.\d{1,3})? ?(?:毫秒|秒钟?|分钟?|小时|天) ?){1,4})之?后/;
const CHINESE_UNITS: Record<string, string> = { 毫秒: "ms", 秒: "s", 分: "m", 小时: "h", 天: "d" };
const WAIT_FIELD =
	/\b(retry[_-]?(?:delay|after)|quota_?reset_?(?:delay|time_?stamp)|resets?_?(?:at|in|after|time)|reset|estimated_time)(?:[_-]?(ms|seconds))?["']?\s{0,3}[:=]\s{0,3}["']?(\d[\w.:+-]{0,40})(?=["',;)}\]]|\s{0,9}}|$)/gi;

const PROTOBUF_DELAY =
	/retry_?delay["']?:?\s{0,3}\{\s{0,9}(?:["']?seconds["']?:\s?["']?(\d{1,9})["']?,?)?\s{0,9}(?:["']?nanos["']?:\s?(\d{1,9}))?/i;

// LiteLLM passes on its provider's headers with a prefix.
const RETRY_AFTER_MS_HEADERS = [
	"retry-after-ms",
	"x-ms-retry-after-ms",
	"x-amz-retry-after",
	"llm_provider-retry-after-ms",
];
const RETRY_AFTER_HEADERS = ["retry-after", "llm_provider-retry-after"];

interface WaitSources {
	text: string;
	headers: Record<string, string>;
	status?: number;
}

/** The wait that the provider states, from the most authoritative source that makes sense. */
export function statedWaitMs({ text, headers, status }: WaitSources, nowMs: number): number | undefined {
	const fromMs = serverNowMs(headers, nowMs);
	const sources: (() => number | undefined)[] = [
		...RETRY_AFTER_MS_HEADERS.map((name) => () => Number(headers[name])),
		...RETRY_AFTER_HEADERS.map((name) => () => msUntil(headers[name], fromMs)),
		() => longestMs(spentPlanResets(headers, status).map((reset) => msUntil(reset, fromMs))),
		() => fieldWaitsMs(text, fromMs).find(isPlausible),
		() => protobufDelayMs(text),
		() => parseDuration(text.match(DURATION_IN_WORDS)?.[1]?.replace(/,| and /g, " ")) ?? undefined,
		() => parseDuration(inEnglishUnits(text.match(DURATION_IN_CHINESE)?.[1])) ?? undefined,
		// These say when a budget is full again, which is later than when this request fits.
		() => longestMs(spentBudgetsMs(headers, status, fromMs)),
		() => msUntilClockTime(text, fromMs),
	];
	for (const source of sources) {
		const waitMs = source();
		if (isPlausible(waitMs)) return Math.ceil(waitMs);
	}
	return undefined;
}

function isPlausible(waitMs: number | undefined): waitMs is number {
	return waitMs !== undefined && waitMs > 0 && waitMs <= MAX_PLAUSIBLE_WAIT_MS;
}

function longestMs(waitsMs: number[]): number {
	return Math.max(0, ...waitsMs.filter(isPlausible));
}

/** These headers come with every response, so they count only beside the status that they would cause. */
function spentPlanResets(headers: Record<string, string>, status: number | undefined): (string | undefined)[] {
	if (status === 402) return spentAllowanceResets(headers);
	return status === 429 ? spentWindowResets(headers) : [];
}

function spentBudgetsMs(headers: Record<string, string>, status: number | undefined, nowMs: number): number[] {
	if (status !== undefined && status !== 429) return [];
	return headerBudgets(headers, nowMs).map(({ remaining, resetMs }) => (remaining === 0 ? resetMs : 0));
}

function protobufDelayMs(text: string): number {
	const [, seconds = 0, nanos = 0] = text.match(PROTOBUF_DELAY) ?? [];
	return Number(seconds) * 1000 + Number(nanos) / 1e6;
}

/** Durations come before moments, since they do not depend on anybody's clock. */
function fieldWaitsMs(text: string, nowMs: number): number[] {
	const isMoment = (name = ""): number => Number(/at$|reset.*time/i.test(name));
	return [...text.matchAll(WAIT_FIELD)]
		.sort((a, b) => isMoment(a[1]) - isMoment(b[1]))
		.map(([, , unit, value]) => (unit?.toLowerCase() === "ms" ? Number(value) : msUntil(value, nowMs)));
}

function inEnglishUnits(duration: string | undefined): string | undefined {
	return duration?.replace(/(毫秒|秒|分|小时|天)钟?/g, (_match, unit: string) => `${CHINESE_UNITS[unit]} `);
}
