import prettyMs from "pretty-ms";
import type { Failure, FailureClass } from "../failure/failure.ts";
import type { Candidate } from "../policy/candidates.ts";
import type { Decision, Skip } from "../policy/decision.ts";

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
};

const ADVICE: Record<FailureClass, string> = {
	rate_limit: "Resume with /retry now, or set `pace` for this provider.",
	transient: "Check the provider's status and your network, then resume with /retry now.",
	quota: "Add credit or choose another model with /model, then resume with /retry now.",
	auth: "Check the key or sign in with /login, then resume with /retry now.",
	model_unavailable: "Choose another model with /model, then resume with /retry now.",
	context_overflow: "Shorten the input, run /compact, or choose a larger model with /model.",
	content_policy: "Reword the request.",
	invalid_request: "Change the request, or choose another model with /model and resume with /retry now.",
	unknown: "Resume with /retry now. If this error passes by itself, add it to `retry.patterns`.",
	empty: "Reword the request, or choose another model with /model and resume with /retry now.",
	truncated: "Ask the model to go on.",
	stalled: "Resume with /retry now, or raise `stall.timeoutMs`.",
};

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

export function plural(count: number, noun: string): string {
	return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** Such as `NVIDIA rate limit — retry 3/100`. */
export function attemptLabel(provider: string, failure: Failure, decision: Decision): string {
	const cause = failure.trait === "unreachable" ? "unreachable" : CAUSES[failure.class];
	return `${provider} ${cause} — ${nextStep(decision)}`;
}

function nextStep(decision: Decision): string {
	switch (decision.action) {
		case "retry":
			return `retry ${decision.retry}/${decision.maxRetries}`;
		case "switch":
			return `trying ${decision.model}`;
		case "hand_over":
			return decision.to === "retry" ? "left to pi's retry" : "left to pi's compaction";
		case "stop":
			return "stopping";
	}
}

export function describeDecision(decision: Decision, nowMs: number): string {
	const delay = "atMs" in decision && decision.atMs > nowMs ? ` in ${duration(decision.atMs - nowMs)}` : "";
	return `${nextStep(decision)}${delay}: ${decision.reason}.${"skipped" in decision ? describeSkips(decision.skipped) : ""}`;
}

export function describeSwitch(from: string, to: Pick<Candidate, "model" | "drawback">, cause: string): string {
	const caveat = to.drawback ? ` It ${to.drawback}, but nothing else is left.` : "";
	return `Switched from ${from} to ${to.model}: ${cause}.${caveat}`;
}

export function describeSkips(skipped: readonly Skip[]): string {
	return skipped.length > 0 ? ` Skipped ${skipped.map(({ model, reason }) => `${model} (${reason})`).join(", ")}.` : "";
}

export function describeHealth({ unusable, closure }: Candidate, nowMs: number): string {
	if (unusable) return unusable;
	return closure ? `cooling for ${timeLeft(closure.untilMs - nowMs)} (${CAUSES[closure.cause]})` : "ready";
}

export function advice(failure: Failure, nowMs: number, hasChain: boolean): string {
	const { waitMs } = failure;
	const next =
		failure.class === "quota" && waitMs
			? `It resets at ${localTime(nowMs + waitMs, nowMs)}, in ${timeLeft(waitMs)}; /retry wait waits for that and goes on.`
			: ADVICE[failure.class];
	return hasChain || failure.class === "content_policy" ? next : `${next} /fallback sets models to fall back to.`;
}
