import { numberedCodes, STATUS_OF_CODE } from "./codes.ts";
import type { HttpResponse } from "./failure.ts";
import { statedWaitMs } from "./stated-wait.ts";

export const MAX_INSPECTED_CHARS = 64 * 1024;

export interface ErrorReport {
	errorMessage?: string;
	/** The error as pi alone would judge it, where `errorMessage` holds more or other words. */
	hostMessage?: string;
	provider?: string;
	rawStopReason?: string;
	/** What the model had written by then. */
	content?: readonly { type: string; text?: string }[];
	diagnostics?: readonly { type: string; details?: Record<string, unknown> }[];
	response?: HttpResponse;
}

/** An error, taken apart into the forms that rules match. */
export interface Evidence {
	/** As it came, cut to the inspection limit. */
	original: string;
	/** With JSON escapes undone, however deeply they were nested. */
	text: string;
	/** Lower-case words without links or markup. `rate_limit`, `rate-limit` and `RateLimit` all read "rate limit". */
	words: string;
	/** The lower-case values of code-like fields and stop reasons, one a line. */
	codes: string;
	/** Of an error response only: a stream that fails after a 200 is not described by its headers. */
	headers: Record<string, string>;
	/** The status of the innermost error, and the one that a gateway wrapped it in. */
	status?: number;
	outerStatus?: number;
	/** What a generic code such as `server_error` stands for. */
	impliedStatus?: number;
	waitMs?: number;
}

// Fields are matched in the text and not parsed, since bodies come prefixed, cut off and in Python's notation.
const CODE_PLACES = [
	/\b(?:code|type|status|reason|error_?(?:code|type)|quota_?id|limit_source)["']?\s{0,3}[:=]\s{0,3}["']?([\w.:-]{1,120})/gi,
	/"error"\s?:\s?"([a-z]+_[a-z_]+)"/g,
	/(?:stopped with|finish_reason|stop reason|prompt blocked|incomplete): (\w{1,60})/gi,
	/(?:^|[ .[])([A-Z]\w{1,60}(?:Exception|Error|Failed)|[a-z]{2,20}(?:_[a-z]{2,20}){1,5})[:\]]/g,
];
const ECHOED_HEADER = /"((?:x-ratelimit-|retry-after)[\w-]{0,40})"\s{0,3}:\s{0,3}"?([^",}]{1,40})/gi;

/** The places where three digits are a status, and not part of an id, a date or a count. */
const LEADING_STATUS = /^(?:\w*error:? )?([45]\d\d)(?![\w%/-]|[.,:]\d)/gi;
const QUOTED_STATUS = new RegExp(
	String.raw`(?:(?:\berror|failed|exception) ?\(|(?<![\w\]])\[|<title>|\bhttp(?:/[\d.]{1,3})? ?(?:error )?|` +
		String.raw`(?:\bstatus(?:[ _]?code)?|\bcode|\berror|\bfailed|\breturned|responded with|failed with)["']?[ :=]{1,3}["']?)` +
		String.raw`([45]\d\d)(?![\w%/-]|[.,:]\d| (?:tokens|ms|bytes|chars|seconds|minutes|requests|items|lines)\b)`,
	"gi",
);

export function gatherEvidence(report: ErrorReport, nowMs: number): Evidence {
	const original = (report.errorMessage ?? "").slice(0, MAX_INSPECTED_CHARS);
	const text = undoEscapes(original).trim();
	const response = report.response && report.response.status >= 400 ? report.response : undefined;
	const headers = Object.fromEntries(
		[
			...Array.from(text.matchAll(ECHOED_HEADER), ([, name = "", value = ""]) => [name, value] as const),
			...Object.entries(response?.headers ?? {}),
		].map(([name, value]) => [name.toLowerCase(), value.trim()]),
	);
	// Other diagnostics describe an earlier try that the adapter got past.
	const details = report.diagnostics?.findLast(({ type }) => type.endsWith("_response_failure"))?.details;
	const codes = [
		...CODE_PLACES.flatMap((place) => captures(text, place)),
		...numberedCodes(text, report.provider),
		String(details?.errorCode ?? ""),
		report.rawStopReason ?? "",
	].map((code) => code.toLowerCase());
	const statuses = [
		response?.status,
		details?.status,
		...captures(text, LEADING_STATUS),
		...captures(text, QUOTED_STATUS),
	]
		.map(Number)
		.filter((status) => status >= 400 && status < 600);
	const [outerStatus] = statuses;
	// A wrapper may repeat its own status after the error that it quotes.
	const status = statuses.findLast((inner) => inner !== outerStatus) ?? outerStatus;
	return {
		original,
		text,
		words: toWords(text),
		codes: codes.join("\n"),
		headers,
		status,
		outerStatus,
		impliedStatus: STATUS_OF_CODE[codes.findLast((code) => Object.hasOwn(STATUS_OF_CODE, code)) ?? ""],
		waitMs: statedWaitMs({ text, headers, status }, nowMs),
	};
}

function captures(text: string, pattern: RegExp): string[] {
	return Array.from(text.matchAll(pattern), (match) => match[1] ?? "");
}

export function undoEscapes(text: string): string {
	return text.replace(/\\+(?:u([\da-f]{4})|([nrt]))?/gi, (_match, hex?: string, space?: string) => {
		if (hex) return String.fromCharCode(Number.parseInt(hex, 16));
		return space ? " " : "";
	});
}

function toWords(text: string): string {
	return text
		.replace(/https?:\/\/[^\s"'<>)]*/g, " ")
		.replace(/<(style|script)\b[^<]*|<\/?[a-z][^<>]{0,200}>/gi, " ")
		.replace(/([a-z])([A-Z][a-z])/g, "$1 $2")
		.toLowerCase()
		.replace(/’/g, "'")
		.replace(/can't\b|cannot\b/g, "can not")
		.replace(/n't\b/g, " not")
		.replace(/[\s_`"*-]+/g, " ");
}
