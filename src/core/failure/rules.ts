import { CODES } from "./codes.ts";
import type { Evidence } from "./evidence.ts";
import type { Basis } from "./failure.ts";
import { type ErrorClass, LONGEST_THROTTLE_MS, type Trait } from "./failure.ts";
import { spentWindowResets } from "./rate-headers.ts";
import { anyPhraseOf, type Idea } from "./wording.ts";

export interface Rule {
	name: string;
	class: ErrorClass;
	reason: string;
	when: (evidence: Evidence) => boolean;
	trait?: Trait;
	isLockedOut?: true;
	/** It says so little that pi's own test for an overflow comes first. */
	isVague?: true;
}

type Test = Rule["when"];

const words =
	(pattern: RegExp): Test =>
	(evidence) =>
		pattern.test(evidence.words);
const says = (...ideas: Idea[]): Test => words(anyPhraseOf(...ideas));
const status =
	(...statuses: number[]): Test =>
	(evidence) =>
		statuses.includes(evidence.status ?? evidence.impliedStatus ?? 0);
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

const noStatus: Test = (evidence) => evidence.status === undefined;
const serverStatus: Test = (evidence) => (evidence.status ?? evidence.impliedStatus ?? 0) >= 500;
const reopensSoon: Test = ({ waitMs }) => waitMs !== undefined && waitMs <= LONGEST_THROTTLE_MS;
const [limit, noCredit, throttle, forNow] = [says("anyLimit"), says("noCredit"), says("throttle"), says("forNow")];
const perShortPeriod = all(says("shortPeriod"), limit);
const perLongPeriod = all(says("longPeriod"), limit);
/** Messages name the limit that was hit, and then advertise the others. */
const shortPeriodFirst = words(
	new RegExp(
		`^(?:(?!${anyPhraseOf("longPeriod").source}).){0,400}(?:${anyPhraseOf("shortPeriod", "concurrent").source})(?!.*per day)`,
	),
);
const planWindowSpent: Test = (evidence) => evidence.status === 429 && spentWindowResets(evidence.headers).length > 0;
const allowanceSpent = any(planWindowSpent, says("allowanceSpent"));
/** A server that says it will be back is believed, whatever else it mentions. */
const outage = all(serverStatus, any(forNow, reopensSoon, all(words(/unavailable/), words(/retry|try again/))));

const exceedsWholeBudget: Test = (evidence) => {
	if (!perShortPeriod(evidence) || !evidence.words.includes("token")) return false;
	const amount = (pattern: RegExp): number => Number(evidence.words.match(pattern)?.[1]?.replaceAll(",", ""));
	const budget = amount(/\blimit:? (\d[\d,]*)/);
	return (budget > 0 && amount(/\brequested:? ~?(\d[\d,]*)/) > budget) || evidence.words.includes("request too large");
};

/** Figures and fields that a provider's code is known to be wrong beside. */
const BY_FIGURES: Rule[] = [
	{
		name: "over-minute-budget",
		class: "context_overflow",
		trait: "over_budget",
		reason: "the request alone is larger than the per-minute token budget, so no wait helps",
		when: exceedsWholeBudget,
	},
	{
		name: "zero-quota",
		class: "quota",
		reason: "the quota is zero, whatever delay comes with it",
		when: words(/\blimit:? 0(?![\d.,]?\d)|quota (?:limit )?value :? 0\b/),
	},
	{
		name: "minute-quota",
		class: "rate_limit",
		reason: "Alibaba reports its tokens-per-minute limit with the code for an empty account",
		when: all(
			any(words(/allocat\w+ quota/), ({ text }) => text.includes("#token-limit")),
			not(words(/\bfree\b/)),
			not(perLongPeriod),
		),
	},
];

const BY_CODE: Rule[] = CODES.map(({ codes, meaning, ...row }) => {
	const pattern = new RegExp(`^(?:${codes.replaceAll(".", "\\.").replaceAll("*", "\\S*").replace(/\s+/g, "|")})$`, "m");
	return { ...row, reason: `the error code says that ${meaning}`, when: (evidence) => pattern.test(evidence.codes) };
});

const BY_WAIT: Rule[] = [
	{
		name: "reopens-soon",
		class: "rate_limit",
		reason: "the refusal comes with a wait of 15 minutes or less",
		// A day's budget frees up a little at a time, and gateways add a cooldown of their own to any error.
		when: all(
			reopensSoon,
			any(allowanceSpent, status(402, 403)),
			not(any(perLongPeriod, noCredit, says("accountBlocked", "accessDenied", "modelGone"))),
		),
	},
];

/** A lasting cause comes before the throttle or outage that it is often dressed as. */
const BY_WORDING: Rule[] = [
	{
		name: "in-flight-budget",
		class: "rate_limit",
		trait: "concurrency",
		reason: "credit is only reserved by requests that are still running",
		when: words(/in flight (?:requests|budget)/),
	},
	{
		name: "money-gone",
		class: "quota",
		trait: "no_credit",
		reason: "the text says that the credit has run out",
		when: all(noCredit, not(all(perShortPeriod, throttle)), not(perLongPeriod), not(outage)),
	},
	{
		name: "account-blocked",
		class: "auth",
		trait: "key_rejected",
		isLockedOut: true,
		reason: "the text says that the account is blocked",
		when: all(says("accountBlocked"), not(any(outage, reopensSoon, all(forNow, limit), says("modelGone")))),
	},
	{
		name: "refusal",
		class: "content_policy",
		reason: "the text describes a content filter",
		when: all(says("refusal"), not(outage), not(throttle)),
	},
	{
		name: "long-window",
		class: "quota",
		reason: "the limit is counted by the hour, day, week or month",
		when: all(perLongPeriod, not(shortPeriodFirst), not(says("overflow"))),
	},
	{
		name: "concurrency",
		class: "rate_limit",
		trait: "concurrency",
		reason: "the limit counts requests that are under way",
		when: all(says("concurrent"), limit),
	},
	{
		name: "short-window",
		class: "rate_limit",
		reason: "the limit is counted by the second or minute",
		when: perShortPeriod,
	},
	{
		name: "overflow",
		class: "context_overflow",
		reason: "the text says that the conversation does not fit",
		when: all(says("overflow"), not(status(402, 429)), not(throttle)),
	},
	{
		name: "allowance-spent",
		class: "quota",
		reason: "the plan's quota or usage limit is used up",
		// Google's bare RESOURCE_EXHAUSTED mentions a quota, but is a shared pool that frees up.
		when: all(allowanceSpent, not(outage), not(words(/exhausted \(e\.g\. check quota/))),
	},
	{
		name: "unreachable",
		class: "transient",
		trait: "unreachable",
		reason: "the provider could not be reached",
		when: all(noStatus, ({ waitMs }) => !waitMs, says("unreachable")),
	},
	{
		name: "loading",
		class: "transient",
		trait: "loading",
		reason: "the server is loading the model",
		when: says("loading"),
	},
	{
		name: "model-gone",
		class: "model_unavailable",
		reason: "the text says that the model does not exist or is not open to this account",
		when: all(says("modelGone"), not(any(outage, forNow, throttle, says("featureMissing", "overload")))),
	},
	{
		name: "key-rejected",
		class: "auth",
		trait: "key_rejected",
		reason: "the text says that the credential is missing, wrong or expired",
		when: all(says("keyRejected"), not(any(says("connectionBroke"), status(402, 429), outage))),
	},
	{
		name: "overload",
		class: "transient",
		trait: "overloaded",
		reason: "the text says that the provider is short of capacity",
		when: says("overload"),
	},
	{ name: "throttle", class: "rate_limit", reason: "the text says that requests come too fast", when: throttle },
	{
		name: "access-denied",
		class: "auth",
		reason: "the text says that this account or region may not do this",
		when: all(says("accessDenied"), not(status(429)), not(forNow)),
	},
	{
		name: "bad-generation",
		class: "transient",
		reason: "the model's output broke, and may not next time",
		when: says("badGeneration"),
	},
	{
		name: "bad-request",
		class: "invalid_request",
		reason: "the text finds fault with the request itself",
		when: all(says("badRequest", "featureMissing"), not(status(401, 402, 403, 408, 429, 502, 503, 504)), not(outage)),
	},
	{
		name: "connection",
		class: "transient",
		reason: "the connection or the stream broke or timed out",
		when: all(says("connectionBroke"), not(status(401, 402, 429))),
	},
	{
		name: "server-fault",
		class: "transient",
		reason: "the text reports a passing fault on the provider's side",
		when: any(all(forNow, not(status(401, 402, 429))), all(says("ownFault"), any(noStatus, status(400)))),
	},
];

const BY_STATUS: Rule[] = [
	{ name: "status-429", class: "rate_limit", reason: "HTTP 429 with no sign of a lasting cause", when: status(429) },
	{ name: "status-402", class: "quota", trait: "no_credit", reason: "HTTP 402 asks for payment", when: status(402) },
	{
		name: "status-401",
		class: "auth",
		trait: "key_rejected",
		reason: "HTTP 401 refuses the credential",
		when: status(401),
	},
	{ name: "status-403", class: "auth", reason: "the status denies access", when: status(403, 407, 451) },
	{
		name: "status-404",
		class: "model_unavailable",
		reason: "there is no such model or endpoint",
		when: status(404, 410),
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
		when: all(not(noStatus), words(/\(no body\)|^(?:\D{0,40}\(?4\d\d\)?:?)? ?(?:\{ ?\}|provider returned error)?$/)),
	},
	{
		name: "status-4xx",
		class: "invalid_request",
		reason: "the status or code rejects the request",
		isVague: true,
		when: any(not(noStatus), status(400)),
	},
];

const BY_KEYWORD: Rule[] = [
	{
		name: "denied-keyword",
		class: "auth",
		reason: "a word in it suggests that access was denied",
		when: says("deniedKeyword"),
	},
	{
		name: "invalid-keyword",
		class: "invalid_request",
		reason: "a word in it finds fault with the request",
		isVague: true,
		when: says("invalidKeyword"),
	},
	{
		name: "fault-keyword",
		class: "transient",
		reason: "a word in it suggests a passing fault",
		isVague: true,
		when: says("faultKeyword"),
	},
];

const RULES_BY_BASIS: [Basis, Rule[]][] = [
	["code", [...BY_FIGURES, ...BY_CODE]],
	["wait", BY_WAIT],
	["wording", BY_WORDING],
	["status", BY_STATUS],
	["keyword", BY_KEYWORD],
];

/** Strongest evidence first. The first rule that matches decides. */
export const RULES: readonly (Rule & { basis: Basis })[] = RULES_BY_BASIS.flatMap(([basis, rules]) =>
	rules.map((rule) => ({ ...rule, basis })),
);
