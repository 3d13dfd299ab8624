import type { Evidence } from "./evidence.ts";
import type { ErrorClass, Trait } from "./failure.ts";
import { spentWindowResets } from "./rate-headers.ts";
import * as says from "./wording.ts";

/** A limit that reopens later than this is a quota, and one that reopens sooner a throttle. */
export const LONGEST_THROTTLE_MS = 15 * 60_000;

export interface Rule {
	name: string;
	class: ErrorClass;
	reason: string;
	when: (evidence: Evidence) => boolean;
	trait?: Trait;
	/** It says so little that pi's own test for an overflow comes first. */
	isVague?: true;
}

type Test = Rule["when"];

const code = (...values: string[]): Test => {
	const pattern = new RegExp(`^(?:${values.join("|")})$`, "m");
	return (evidence) => pattern.test(evidence.codes);
};
const words =
	(pattern: RegExp): Test =>
	(evidence) =>
		pattern.test(evidence.words);
const status =
	(...statuses: number[]): Test =>
	(evidence) =>
		statuses.includes(evidence.status ?? 0);
const any =
	(...tests: Test[]): Test =>
	(evidence) =>
		tests.some((test) => test(evidence));
const all =
	(...tests: Test[]): Test =>
	(evidence) =>
		tests.every((test) => test(evidence));
const not =
	(test: Test): Test =>
	(evidence) =>
		!test(evidence);

const reopensSoon: Test = ({ waitMs }) => waitMs !== undefined && waitMs <= LONGEST_THROTTLE_MS;
const windowSpent: Test = any(({ headers }) => spentWindowResets(headers).length > 0, words(says.ALLOWANCE_SPENT));
const perShortPeriod: Test = all(words(says.SHORT_PERIOD), words(says.ANY_LIMIT));
const perLongPeriod: Test = all(words(says.LONG_PERIOD), words(says.ANY_LIMIT));
const clientStatus: Test = (evidence) => evidence.status !== undefined && evidence.status < 500;

const serverStatus: Test = (evidence) => (evidence.status ?? 0) >= 500;

const outage: Test = any(words(says.FOR_NOW), all(serverStatus, words(/unavailable/), words(/retry|try again/)));

const exceedsWholeBudget: Test = (evidence) => {
	if (!perShortPeriod(evidence) || !evidence.words.includes("token")) return false;
	const amount = (pattern: RegExp): number => Number(evidence.words.match(pattern)?.[1]?.replaceAll(",", ""));
	const limit = amount(/\blimit:? (\d[\d,]*)/);
	return (limit > 0 && amount(/\brequested:? ~?(\d[\d,]*)/) > limit) || evidence.words.includes("request too large");
};

/** What a provider says in a field meant for programs. Codes that providers use loosely come last, in HINTS. */
const STRUCTURED: Rule[] = [
	{
		name: "refusal-code",
		class: "content_policy",
		reason: "the stop reason or error code names a content filter",
		when: any(
			({ stopReason }) =>
				/refusal|filter|safety|prohibited|blocklist|spii|recitation|guardrail|sensitive/.test(stopReason),
			code(
				"content_?(?:filter|policy)\\w*",
				"\\w+_policy(?:_violation)?",
				"data_inspection_failed",
				"moderation\\w*",
				"1301",
			),
		),
	},
	{
		name: "over-minute-budget",
		class: "context_overflow",
		trait: "over_budget",
		reason: "the request alone is larger than the per-minute token budget, so no wait helps",
		when: exceedsWholeBudget,
	},
	{
		name: "overflow-code",
		class: "context_overflow",
		reason: "the stop reason or error code says that the request is too large",
		when: any(
			({ stopReason }) => stopReason.includes("context_window"),
			code(
				"context_(?:length|window)_exceeded",
				"request_too_large",
				"exceed_context_size_error",
				"model_max_prompt_tokens_exceeded",
				"1261",
			),
		),
	},
	{
		name: "in-flight-budget",
		class: "rate_limit",
		reason: "credit is only reserved by requests that are still running",
		when: words(/in flight (?:requests|budget)/),
	},
	{
		name: "daily-quota-id",
		class: "quota",
		reason: "the quota is daily or zero, whatever delay comes with it",
		when: any(code("\\S*perday\\S*"), words(/\blimit:? 0(?![\d.,]?\d)|quota (?:limit )?value :? 0\b/)),
	},
	{
		name: "minute-quota",
		class: "rate_limit",
		reason: "the provider calls it a quota, but it refills within a minute",
		when: any(
			code("\\S*perminute\\S*"),
			all(perShortPeriod, words(/quota/), not(perLongPeriod), not(words(says.MONEY_GONE))),
			// Alibaba reports its tokens-per-minute limit with OpenAI's code for an empty account.
			all(
				any(words(/allocat\w+ quota/), ({ text }) => text.includes("#token-limit")),
				not(words(/\bfree\b/)),
				not(perLongPeriod),
			),
		),
	},
	{
		name: "quota-code",
		class: "quota",
		reason: "the error code says that the money or the plan's allowance is gone",
		when: code(
			"insufficient_\\w*(?:quota|balance|funds|credits?)",
			"billing_\\w+",
			"\\w*(?:spend|usage)_?limit_?(?:reached|exceeded|error)",
			"credit_balance_exhausted|usage_not_included|exceeded_current_quota_error|payment_required|budget_exceeded",
			"quota_exhausted|user_weekly_rate_limited|servicequotaexceededexception|arrearage",
			"1113|1304|1308|1309|1310",
		),
	},
	{
		name: "key-code",
		class: "auth",
		trait: "key_rejected",
		reason: "the error code says that the credential was refused",
		when: code(
			"invalid_?api_?key|api_key_(?:invalid|expired)|token_(?:expired|invalidated|revoked)|invalid_grant|account_deactivated",
		),
	},
	{
		name: "model-code",
		class: "model_unavailable",
		reason: "the error code says that the model is not on offer",
		when: code(
			"model_?(?:not_?(?:found|supported|available)|decommissioned|deprecated|archived)|unknown_model|invalid_model|deploymentnotfound|1211|1311",
		),
	},
	{
		name: "overload-code",
		class: "transient",
		reason: "the error code says that the provider is overloaded",
		when: code("\\w*overloaded\\w*|model_capacity_exhausted|queue_exceeded|modelnotreadyexception|1305"),
	},
];

/** What the message means. A lasting cause comes before the throttle or outage that it is often dressed as. */
const WORDING: Rule[] = [
	{
		name: "refusal",
		class: "content_policy",
		reason: "the text describes a content filter",
		when: words(says.REFUSAL),
	},
	{
		name: "money-gone",
		class: "quota",
		reason: "the text says that credit or budget has run out",
		when: all(words(says.MONEY_GONE), not(all(perShortPeriod, words(says.THROTTLE)))),
	},
	{
		name: "long-window",
		class: "quota",
		reason: "the limit is counted by the day, week or month",
		when: all(perLongPeriod, not(words(says.SHORT_PERIOD_FIRST))),
	},
	{
		name: "short-window",
		class: "rate_limit",
		reason: "the limit is counted by the second or minute, or in concurrent requests",
		when: all(perShortPeriod, not(words(/too many connections/))),
	},
	{
		name: "overflow",
		class: "context_overflow",
		reason: "the text says that the conversation does not fit",
		when: all(words(says.OVERFLOW), not(status(402, 429)), not(words(says.THROTTLE))),
	},
	{
		name: "allowance-reopens-soon",
		class: "rate_limit",
		reason: "an allowance is spent, but returns within 15 minutes",
		when: all(windowSpent, reopensSoon),
	},
	{
		name: "shared-capacity",
		class: "rate_limit",
		reason: "Google's bare RESOURCE_EXHAUSTED is a shared pool that frees up",
		when: words(/resource (?:has been |is )?exhausted(?: \(e\.g\. check quota|\. please try again)/),
	},
	{
		name: "allowance-spent",
		class: "quota",
		reason: "the plan's quota or usage limit is used up",
		when: all(windowSpent, not(words(says.LOCAL_RESOURCE))),
	},
	{
		name: "unreachable",
		class: "transient",
		trait: "unreachable",
		reason: "the provider could not be reached",
		when: all((evidence) => !evidence.status && !evidence.waitMs, words(says.UNREACHABLE)),
	},
	{
		name: "model-gone",
		class: "model_unavailable",
		reason: "the text says that the model does not exist or is not open to this account",
		when: all(words(says.MODEL_GONE), not(outage), not(words(says.UNSUPPORTED_FEATURE))),
	},
	{
		name: "key-rejected",
		class: "auth",
		trait: "key_rejected",
		reason: "the text says that the credential is missing, wrong or expired",
		when: all(words(says.KEY_REJECTED), not(words(says.CONNECTION_BROKE)), not(status(429))),
	},
	{
		name: "overload",
		class: "transient",
		reason: "the text says that the provider is short of capacity",
		when: words(says.OVERLOAD),
	},
	{
		name: "throttle",
		class: "rate_limit",
		reason: "the text says that requests come too fast",
		when: words(says.THROTTLE),
	},
	{
		name: "access-denied",
		class: "auth",
		reason: "the text says that this account or region may not do this",
		when: all(words(says.ACCESS_DENIED), not(status(429)), not(words(says.FOR_NOW))),
	},
	{
		name: "bad-generation",
		class: "transient",
		reason: "the model's output broke, and may not next time",
		// With a 4xx, it is the server that could not parse the request.
		when: any(words(says.BAD_GENERATION), all(words(says.UNPARSABLE), not(clientStatus))),
	},
	{
		name: "bad-request",
		class: "invalid_request",
		reason: "the text finds fault with the request itself",
		when: all(words(says.BAD_REQUEST), not(status(401, 403, 408, 429, 502, 503, 504))),
	},
	{
		name: "connection",
		class: "transient",
		reason: "the connection or the stream broke or timed out",
		when: words(says.CONNECTION_BROKE),
	},
	{
		name: "server-fault",
		class: "transient",
		reason: "the text reports a passing fault on the provider's side",
		when: any(
			words(says.FOR_NOW),
			all(words(says.SERVER_FAULT), not(clientStatus)),
			all(words(says.OWN_FAULT), status(400)),
		),
	},
];

/** The status, and the codes that say no more than a status does. */
const HINTS: Rule[] = [
	{
		name: "status-429",
		class: "rate_limit",
		reason: "HTTP 429 with no sign of a lasting cause",
		when: any(status(429), code("resource_exhausted|1300|1302|1303")),
	},
	{
		name: "refused-briefly",
		class: "rate_limit",
		reason: "the refusal comes with a short wait",
		when: all(status(402, 403), reopensSoon),
	},
	{ name: "status-402", class: "quota", reason: "HTTP 402 asks for payment", when: status(402) },
	{
		name: "status-401",
		class: "auth",
		trait: "key_rejected",
		reason: "HTTP 401 refuses the credential",
		when: any(status(401), code("authentication_error|unauthenticated")),
	},
	{ name: "status-403", class: "auth", reason: "the status denies access", when: status(403, 407, 451) },
	{
		name: "status-404",
		class: "model_unavailable",
		reason: "there is no such model or endpoint",
		when: any(status(404, 410), code("not_found(?:_error)?")),
	},
	{
		name: "status-413",
		class: "context_overflow",
		reason: "HTTP 413 says that the request is too large",
		when: status(413),
	},
	{
		name: "status-5xx",
		class: "transient",
		reason: "the status reports a fault or timeout on the provider's side",
		when: any(all(serverStatus, not(status(501, 505))), status(408, 409, 421, 424, 425, 498, 499)),
	},
	{
		name: "no-body",
		class: "unknown",
		reason: "the response gives no cause",
		isVague: true,
		when: words(/\(no body\)|^(?:\D{0,40}\(?4\d\d\)?:?)? ?(?:\{ ?\})?$/),
	},
	{
		name: "status-4xx",
		class: "invalid_request",
		reason: "the status or code rejects the request",
		isVague: true,
		when: any(
			(evidence) => evidence.status !== undefined,
			code("invalid_request(?:_error)?|invalid_argument|validationexception"),
		),
	},
];

/** Strongest evidence first. The first rule that matches decides. */
export const RULES: readonly Rule[] = [...STRUCTURED, ...WORDING, ...HINTS];
