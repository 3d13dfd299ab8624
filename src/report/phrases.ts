import prettyMs from "pretty-ms";
import type { Failure, FailureClass } from "../core/failure/failure.ts";
import { type Candidate, labelOf } from "../core/policy/candidates.ts";
import type { Skip, StepAfterFailure, Wait } from "../core/step.ts";
import { targetOf } from "../core/target.ts";
import { oneLine } from "./output.ts";

const SHOW_CLOCK_FROM_MS = 2 * 60_000;
const MAX_SKIPS_NAMED = 8;

/** Opens a detail that says what to change so that a repair is no longer needed. */
export const LASTING_FIX = "Lasting fix:";

export const CAUSES: Record<FailureClass, string> = {
	rate_limit: "rate limit",
	transient: "temporary error",
	quota: "quota used up",
	auth: "access refused",
	model_unavailable: "model unavailable",
	context_overflow: "context overflow",
	content_policy: "refusal",
	invalid_request: "rejected request",
	unknown: "unknown error",
	empty: "empty reply",
	truncated: "truncated reply",
	stalled: "stalled request",
	false_finish: "tool call written as text",
	loop: "loop",
};

/** Dollars for a million tokens. */
export interface Cost {
	input: number;
	output: number;
}

export interface Countdown {
	label: string;
	untilMs: number;
	showsClock?: boolean;
	/** What is left of the label on a narrow screen. */
	cause?: string;
	/** For the footer: what the user could do instead. */
	hint?: string;
}

export function duration(ms: number): string {
	return prettyMs(Math.round(ms), { unitCount: 2 });
}

/** Rounded up to a second, so that it never reads zero. */
export function timeLeft(ms: number): string {
	return duration(Math.ceil(ms / 1000) * 1000);
}

export function localTime(atMs: number, nowMs: number): string {
	const isToday = new Date(atMs).toDateString() === new Date(nowMs).toDateString();
	return new Date(atMs).toLocaleString(undefined, { dateStyle: isToday ? undefined : "medium", timeStyle: "short" });
}

export function countdown({ label, untilMs, showsClock }: Countdown, nowMs: number): string {
	const leftMs = untilMs - nowMs;
	if (leftMs <= 0) return oneLine(label);
	const clock = showsClock || leftMs >= SHOW_CLOCK_FROM_MS ? `, at ${localTime(untilMs, nowMs)}` : "";
	return oneLine(`${label} in ${timeLeft(leftMs)}${clock}`);
}

export function plural(count: number, noun: string): string {
	return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export function dollars(amount: number): string {
	return `$${amount.toFixed(amount > 0 && amount < 0.01 ? 4 : 2)}`;
}

export function isFree({ input, output }: Cost): boolean {
	return input === 0 && output === 0;
}

export function price(cost: Cost): string {
	const rate = (amount: number): string => `$${Number(amount.toFixed(3))}`;
	return isFree(cost) ? "free" : `${rate(cost.input)} in, ${rate(cost.output)} out per 1M tokens`;
}

export function causeOf({ class: failureClass, trait }: Failure): string {
	if (trait === "loading") return "is loading the model";
	return trait === "unreachable" ? "unreachable" : CAUSES[failureClass];
}

export function nextStep(step: StepAfterFailure): string {
	switch (step.action) {
		case "retry":
			if (step.repair) return step.reason;
			return step.deadlineMs ? `retry ${step.retry}` : `retry ${step.retry}/${step.maxRetries}`;
		case "switch":
			return `trying ${labelOf(targetOf(step.model, step.account))}`;
		case "hand_over":
			return step.to === "retry" ? "left to pi's retry" : "left to pi's compaction";
		case "stop":
			return "stopping";
	}
}

export function describeStep(step: StepAfterFailure, nowMs: number): string {
	if (step.action === "retry" && step.repair) return `repair ${step.repair}: ${step.reason}.`;
	const delay = "atMs" in step && step.atMs > nowMs ? ` in ${duration(step.atMs - nowMs)}` : "";
	return `${nextStep(step)}${delay}: ${step.reason}.${"skipped" in step ? describeSkips(step.skipped) : ""}`;
}

export function describeSkips(skipped: readonly Skip[]): string {
	const named = skipped.slice(0, MAX_SKIPS_NAMED).map(({ model, reason }) => `${model} (${reason})`);
	const more = skipped.length > named.length ? ` and ${skipped.length - named.length} more` : "";
	return named.length > 0 ? ` Skipped ${named.join(", ")}${more}.` : "";
}

export function describeHealth({ unusable, cooldown }: Candidate, nowMs: number): string {
	if (unusable) return unusable;
	return cooldown ? `cooling down for ${timeLeft(cooldown.untilMs - nowMs)} (${CAUSES[cooldown.cause]})` : "ready";
}

/** `delay` has the words that the latest failure gave its own wait. */
export function wordsForWait(
	cause: Wait["cause"],
	provider: string,
	delay: Countdown | undefined,
): Omit<Countdown, "untilMs"> {
	switch (cause) {
		case "delay":
			return delay ?? { label: `${provider} — sending` };
		case "pace":
			return { label: `Pacing ${provider} — next request`, cause: "pacing" };
		case "concurrency":
			return { label: `${provider} is busy with your other requests`, cause: "queued" };
		default:
			return { label: `${provider} ${CAUSES[cause]} — sending`, cause: CAUSES[cause], showsClock: cause === "quota" };
	}
}
