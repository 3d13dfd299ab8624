import { type ErrorReport, type Evidence, gatherEvidence } from "./evidence.ts";
import { type Failure, type FailureClass, isAboutAccount, LONGEST_THROTTLE_MS, passesWithTime } from "./failure.ts";
import { RULES } from "./rules.ts";
import type { UserPatterns } from "./user-patterns.ts";

/** What pi's own checks make of an error text. */
export type PiReading = (errorMessage: string, provider?: string) => "overflow" | "retry" | "final";

type Finding = Pick<Failure, "class" | "rule" | "reason" | "trait" | "basis" | "isLockedOut">;

/** What a user's pattern may overrule. */
const OPEN_TO_PATTERNS: readonly FailureClass[] = ["auth", "model_unavailable", "invalid_request", "unknown"];
/** pi's words for a token that it could not refresh. What follows them is the cause. */
const REFRESH_FAILED = /OAuth refresh failed for \S+(?:\s|$)/;
const LONG_CONTEXT = /\b(?:long|large|extended|1m) context\b/;

const UNPARSED_CALL = /(?:pars\w+|malformed|invalid) (?:the )?(?:tool|function) (?:call|use)|failed to call a function/;
const UNPARSED_CALL_NUDGE =
	"The server could not parse your tool call, and it did not run. It may have been too large. " +
	"Make it again, well formed and in several small parts.";

const LOGIN_SILENT: Finding = { class: "transient", rule: "login-silent", reason: "the login's host did not answer" };
const LOGIN_REFUSED: Finding = {
	class: "auth",
	trait: "key_rejected",
	isLockedOut: true,
	rule: "login-refused",
	reason: "the login could not be renewed",
};
const LONG_WAIT: Finding = { class: "quota", rule: "long-wait", reason: "the stated wait is over 15 minutes" };
const LONG_CONTEXT_LIMIT: Finding = {
	class: "quota",
	trait: "long_context",
	rule: "long-context",
	reason: "the plan does not cover a conversation this long",
};

export function classify(report: ErrorReport, nowMs: number, piReading: PiReading, patterns?: UserPatterns): Failure {
	const evidence = gatherEvidence(report, nowMs);
	const { status, waitMs } = evidence;
	const named = asLoginFailure(byRules(evidence, piReading, report.provider), evidence);
	const finding = asLastingLimit(byUserPattern(named, evidence, patterns) ?? named, evidence);
	const trait = finding.class === "content_policy" ? traitOfRefusal(report, evidence) : finding.trait;
	// A server that is down can only guess when it will be back, so its long wait rules out none of pi's retries.
	const isWaitBinding = waitMs !== undefined && !(Number(status) >= 500 && waitMs > LONGEST_THROTTLE_MS);
	const isSettled = passesWithTime(finding.class) || finding.basis === "code" || isWaitBinding;
	const wouldPiRetry = !isSettled && piReading(report.hostMessage ?? evidence.original, report.provider) === "retry";
	return {
		...finding,
		trait,
		status,
		waitMs,
		nudge: finding.class === "transient" && UNPARSED_CALL.test(evidence.words) ? UNPARSED_CALL_NUDGE : undefined,
		doubtful: wouldPiRetry || trait === "by_chance" || undefined,
		retryForbidden: evidence.headers["x-should-retry"] === "false" || undefined,
	};
}

function asLoginFailure(finding: Finding, { original, words }: Evidence): Finding {
	if (!REFRESH_FAILED.test(original) || passesWithTime(finding.class)) return finding;
	// pi gives a login's host 15 s, and some providers word that as a cancelled login.
	return /cancel|abort/.test(words) ? LOGIN_SILENT : LOGIN_REFUSED;
}

function byUserPattern(finding: Finding, { original }: Evidence, patterns?: UserPatterns): Finding | undefined {
	const pattern = OPEN_TO_PATTERNS.includes(finding.class) ? patterns?.match(original) : undefined;
	if (pattern === undefined) return undefined;
	const reason = `it matches your pattern ${JSON.stringify(pattern)}`;
	return { class: "transient", rule: "user-pattern", basis: "pattern", reason };
}

function asLastingLimit(finding: Finding, { waitMs, words }: Evidence): Finding {
	if (waitMs === undefined)
		return isAboutAccount(finding.class) && LONG_CONTEXT.test(words) ? LONG_CONTEXT_LIMIT : finding;
	return passesWithTime(finding.class) && waitMs > LONGEST_THROTTLE_MS ? LONG_WAIT : finding;
}

function byRules(evidence: Evidence, piReading: PiReading, provider: string | undefined): Finding {
	const rule = RULES.find(({ when }) => when(evidence));
	if ((!rule || rule.isVague) && piReading(evidence.original, provider) === "overflow") {
		return { class: "context_overflow", rule: "pi-overflow", reason: "pi knows this text as an overflow" };
	}
	if (rule) {
		const { name, reason, trait, basis, isLockedOut } = rule;
		return { class: rule.class, rule: name, reason, trait, basis, isLockedOut };
	}
	// pi takes any 429 or 500 for a status, even in a count or an id, so it is not shown them.
	if (piReading(evidence.original.replace(/\d{3}/g, "")) === "retry") {
		return { class: "transient", rule: "pi-retryable", reason: "pi knows this text as worth retrying" };
	}
	return { class: "unknown", rule: "no-rule", reason: "nothing in it names a cause" };
}

function traitOfRefusal({ rawStopReason, content = [] }: ErrorReport, { words }: Evidence): Failure["trait"] {
	if (rawStopReason === "refusal") return "declined";
	const namesOutput = /\b(?:output|generated|recitation)\b/.test(words) && !/\b(?:input|prompt)\b/.test(words);
	// Gemini's refusal comes with an empty text.
	const hasOutput = content.some(({ type, text }) => type !== "text" || text?.trim());
	return namesOutput || hasOutput ? "by_chance" : undefined;
}
