import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { HttpResponse } from "./failure.ts";
import { statedWaitMs } from "./stated-wait.ts";

export const MAX_INSPECTED_CHARS = 64 * 1024;

export interface ErrorReport extends Partial<Pick<AssistantMessage, "provider" | "rawStopReason" | "diagnostics">> {
	errorMessage?: string;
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
	/** The lower-case values of code-like fields, one a line. */
	codes: string;
	stopReason: string;
	/** Of an error response only: a stream that fails after a 200 is not described by its headers. */
	headers: Record<string, string>;
	status?: number;
	waitMs?: number;
}

// Fields are matched in the text and not parsed, since bodies come prefixed, cut off and in Python's notation.
const CODE_FIELD =
	/\b(?:code|type|status|reason|error_?(?:code|type)|quota_?id|limit_source)["']?\s{0,3}[:=]\s{0,3}["']?([\w.:-]{1,120})/gi;
const BRACKETED_VENDOR_CODE = /(?:^|^\d{3}:? |["'])\[(1\d{3})\]/g;
const ECHOED_HEADER = /"((?:x-ratelimit-|retry-after)[\w-]{0,40})"\s{0,3}:\s{0,3}"?([^",}]{1,40})/gi;

/** The places where three digits are a status, and not part of an id, a date or a count. */
const LEADING_STATUS = /^(?:\w*error:? )?([45]\d\d)(?![\w%/-]|[.,:]\d)/gi;
const QUOTED_STATUS = new RegExp(
	String.raw`(?:(?:\berror|failed|exception) ?\(|\[|<title>|\bhttp(?:/[\d.]{1,3})? ?(?:error )?|` +
		String.raw`(?:\bstatus(?:[ _]?code)?|\bcode|\berror|\breturned|responded with|failed with)["']?[ :=]{1,3}["']?)` +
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
	const codes = [...captures(text, CODE_FIELD), ...captures(text, BRACKETED_VENDOR_CODE), details?.errorCode ?? ""];
	const status = innermostStatus([
		response?.status,
		details?.status,
		...captures(text, LEADING_STATUS),
		...captures(text, QUOTED_STATUS),
	]);
	return {
		original,
		text,
		words: toWords(text),
		codes: codes.join("\n").toLowerCase(),
		stopReason: report.rawStopReason?.toLowerCase() ?? "",
		headers,
		status,
		waitMs: statedWaitMs({ text, headers, status }, nowMs),
	};
}

function captures(text: string, pattern: RegExp): string[] {
	return Array.from(text.matchAll(pattern), (match) => match[1] ?? "");
}

/** A relay answers 5xx whatever went wrong behind it, so a 4xx that it quotes is the real status. */
function innermostStatus(found: unknown[]): number | undefined {
	const statuses = found.map(Number).filter((status) => status >= 400 && status < 600);
	return statuses.find((status) => status < 500) ?? statuses[0];
}

function undoEscapes(text: string): string {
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
		.replace(/n't\b/g, " not")
		.replace(/[\s_`"*-]+/g, " ");
}
