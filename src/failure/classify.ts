import { type AssistantMessage, isContextOverflow, isRetryableAssistantError } from "@earendil-works/pi-ai";
import { type ErrorReport, type Evidence, gatherEvidence } from "./evidence.ts";
import { type Failure, type FailureClass, passesWithTime } from "./failure.ts";
import { LONGEST_THROTTLE_MS, RULES } from "./rules.ts";
import type { UserPatterns } from "./user-patterns.ts";

type Verdict = Pick<Failure, "class" | "rule" | "reason" | "trait">;

/** What a user's pattern may overrule. */
const OPEN_TO_PATTERNS: readonly FailureClass[] = ["auth", "model_unavailable", "invalid_request", "unknown"];

export function classify(report: ErrorReport, nowMs: number, patterns?: UserPatterns): Failure {
	const evidence = gatherEvidence(report, nowMs);
	const { status, waitMs } = evidence;
	let verdict = byRules(evidence, report.provider);

	const pattern = OPEN_TO_PATTERNS.includes(verdict.class) ? patterns?.match(evidence.original) : undefined;
	if (pattern !== undefined) {
		verdict = {
			class: "transient",
			rule: "user-pattern",
			reason: `it matches your pattern ${JSON.stringify(pattern)}`,
		};
	}
	if (passesWithTime(verdict.class) && (waitMs ?? 0) > LONGEST_THROTTLE_MS) {
		verdict = { class: "quota", rule: "long-wait", reason: "the stated wait is over 15 minutes" };
	}
	return { ...verdict, status, waitMs, retryForbidden: evidence.headers["x-should-retry"] === "false" || undefined };
}

/** V8 compiles a regular expression on its first two uses, which would otherwise delay the first failure by 15 ms. */
export function warmUpRules(): void {
	for (const errorMessage of ["", "500"]) classify({ errorMessage }, 0);
}

/** What pi's own checks make of an error text. They read no other field of an error. */
export function piReading(errorMessage: string, provider?: string): "overflow" | "retry" | "final" {
	const message = { stopReason: "error", errorMessage, provider } as AssistantMessage;
	if (isContextOverflow(message)) return "overflow";
	return isRetryableAssistantError(message) ? "retry" : "final";
}

function byRules(evidence: Evidence, provider: string | undefined): Verdict {
	const rule = RULES.find(({ when }) => when(evidence));
	const leftOpen = !rule || rule.isVague;
	if (leftOpen && piReading(evidence.original, provider) === "overflow") {
		return { class: "context_overflow", rule: "pi-overflow", reason: "pi knows this text as an overflow" };
	}
	if (rule) return { class: rule.class, rule: rule.name, reason: rule.reason, trait: rule.trait };
	// pi takes any 429 or 500 for a status, even in a count or an id, so it is not shown them.
	if (piReading(evidence.original.replace(/\d{3}/g, "")) === "retry") {
		return { class: "transient", rule: "pi-retryable", reason: "pi knows this text as worth retrying" };
	}
	return { class: "unknown", rule: "no-rule", reason: "nothing in it names a cause" };
}
