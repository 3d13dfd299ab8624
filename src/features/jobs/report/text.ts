// The report for people: a row for each job, and then the totals by model.

import { oneLine } from "../../../report/output.ts";
import { CAUSES, dollars, duration, localTime, plural } from "../../../report/phrases.ts";
import { shortened, tableLines } from "../../../report/table.ts";
import type { Report, SessionReport } from "./sessions.ts";

const NAME_CHARS = 30;
const MODEL_CHARS = 48;

const OUTCOMES: Record<SessionReport["outcome"], string> = {
	recovered: "Recovered",
	gave_up: "Gave up",
	cancelled: "Cancelled",
	unfinished: "Unfinished",
	running: "Running",
};

export function reportText({ sessions, models }: Report, spanMs: number, spentInDay: string): string {
	const running = sessions.filter(({ outcome }) => outcome === "running").length;
	const title = [
		`${plural(sessions.length - running, "session")} had trouble in the last ${duration(spanMs)}; ${sessions.filter(needsResume).length} left to resume.`,
		running > 0 ? ` ${running} running.` : "",
	];
	const totals = models.map(({ model, failures, waitedMs, costUsd }) => [
		shortened(oneLine(model), MODEL_CHARS),
		String(failures),
		duration(waitedMs),
		dollars(costUsd),
	]);
	const table = totals.length > 0 ? tableLines([["Model", "Failures", "Waited", "Spent"], ...totals]) : [];
	const parts = [title.join(""), sessions.flatMap(linesOf).join("\n"), spentInDay, table.join("\n")];
	return parts.filter(Boolean).join("\n\n");
}

function needsResume({ outcome }: SessionReport): boolean {
	return outcome === "unfinished" || outcome === "gave_up";
}

/** The row, and under it only what the reader has to act on. */
function linesOf(session: SessionReport): string[] {
	const { outcome, error, doubts, resume } = session;
	const isFinished = outcome === "recovered" || outcome === "running";
	const remarks = [...(needsResume(session) && error ? [`Last error: ${error}`] : []), ...doubts].map(oneLine);
	return [oneLine(rowOf(session)), ...[...remarks, ...(isFinished ? [] : [resume])].map((line) => `  ${line}`)];
}

function rowOf(session: SessionReport): string {
	const { name, prompt, model, cause, failures, waitedMs, fallbackCostUsd } = session;
	const start = prompt.length > NAME_CHARS ? `${prompt.slice(0, NAME_CHARS).toWellFormed()}…` : prompt;
	return [
		stateOf(session),
		name ?? (start && `“${start}”`),
		failures > 0 ? `${plural(failures, "failure")}: ${CAUSES[cause] ?? cause} on ${model}` : model,
		waitedMs >= 100 && `${duration(waitedMs)} waited`,
		fallbackCostUsd > 0 && dollars(fallbackCostUsd),
	]
		.filter(Boolean)
		.join(" · ");
}

function stateOf({ outcome, waitingUntil, lastFailureAt }: SessionReport): string {
	if (waitingUntil) return `Waiting until ${localTime(Date.parse(waitingUntil), Date.now())}`;
	if (outcome === "running") return OUTCOMES.running;
	return `${OUTCOMES[outcome]} at ${localTime(Date.parse(lastFailureAt), Date.now())}`;
}
