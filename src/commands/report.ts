import { join } from "node:path";
import { durationMs } from "../config/duration.ts";
import { listedSessions } from "../features/jobs/report/session-list.ts";
import { reportSessions, type SessionReport } from "../features/jobs/report/sessions.ts";
import type { Services } from "../pi/services.ts";
import { oneLine, plain } from "../report/output.ts";
import { CAUSES, dollars, duration, localTime, plural } from "../report/phrases.ts";
import { printed } from "./stdout.ts";

const DAY_MS = 24 * 3_600_000;
const OUTCOMES: Record<SessionReport["outcome"], string> = {
	recovered: "Recovered",
	gave_up: "Gave up",
	cancelled: "Cancelled",
	unfinished: "Unfinished",
	running: "Running",
};

export async function report({ session }: Services, argument: string): Promise<string | undefined> {
	const { ctx, home } = session;
	const span = argument.replace(/\bjson\b/i, "").trim();
	const spanMs = span ? durationMs(span) : DAY_MS;
	if (spanMs === undefined)
		throw new Error(`"${span.slice(0, 80)}" is not a duration. Usage: /retry report [2h] [json]`);
	const folders = home.agentDir
		? [join(home.agentDir, "sessions"), ctx.sessionManager.getSessionDir()].filter(Boolean)
		: [];
	const sessions = await reportSessions(
		folders,
		home.agentDir ? listedSessions(home.agentDir) : [],
		Date.now() - spanMs,
	);
	const open = sessions.filter(({ outcome }) => outcome === "unfinished" || outcome === "gave_up").length;
	const running = sessions.filter(({ outcome }) => outcome === "running").length;
	const title = `${plural(sessions.length - running, "session")} had trouble in the last ${duration(spanMs)}; ${open} left to resume.${running > 0 ? ` ${running} running.` : ""}`;
	const isJson = /\bjson\b/i.test(argument);
	const text = isJson
		? JSON.stringify({ version: 1, sessions })
		: plain([title, ...sessions.map(describe)].join("\n\n"));
	return printed(session, text, isJson);
}

function describe(session: SessionReport): string {
	const { outcome, lastFailureAt, model, cause, error, failures, waitedMs, fallbackCostUsd, notes, resume } = session;
	const what = [model, failures > 0 && (CAUSES[cause] ?? cause)].filter(Boolean).join(", ");
	return [
		`${OUTCOMES[outcome]}${outcome === "running" ? `, last ${failures > 0 ? "failed" : "heard from"}` : ""} at ${localTime(Date.parse(lastFailureAt), Date.now())}${what && `: ${what}`}`,
		[session.name, session.prompt && `“${session.prompt}”`].filter(Boolean).join(": "),
		error,
		...notes,
		[
			failures > 0 && plural(failures, "failed attempt"),
			waitedMs > 0 && `${duration(waitedMs)} waited`,
			fallbackCostUsd > 0 && `${dollars(fallbackCostUsd)} on fallbacks`,
		]
			.filter(Boolean)
			.join(", "),
	]
		.filter(Boolean)
		.map(oneLine)
		.concat(outcome === "running" ? [] : resume)
		.join("\n  ");
}
