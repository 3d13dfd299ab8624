import { join } from "node:path";
import { durationMs } from "../config/duration.ts";
import type { Services } from "../pi/services.ts";
import { oneLine, plain } from "../report/output.ts";
import { CAUSES, dollars, duration, localTime, plural } from "../report/phrases.ts";
import { reportSessions, type SessionReport } from "../report/sessions.ts";
import { printed } from "./stdout.ts";

const DAY_MS = 24 * 3_600_000;
const OUTCOMES: Record<SessionReport["outcome"], string> = {
	recovered: "Recovered",
	gave_up: "Gave up",
	cancelled: "Cancelled",
	unfinished: "Unfinished",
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
	const sessions = await reportSessions(folders, Date.now() - spanMs);
	const open = sessions.filter(({ outcome }) => outcome === "unfinished" || outcome === "gave_up").length;
	const title = `${plural(sessions.length, "session")} had trouble in the last ${duration(spanMs)}; ${open} left to resume.`;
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
		`${OUTCOMES[outcome]} at ${localTime(Date.parse(lastFailureAt), Date.now())}${what && `: ${what}`}`,
		error,
		...notes,
		`${plural(failures, "failed attempt")}, ${duration(waitedMs)} waited, ${dollars(fallbackCostUsd)} on fallbacks`,
	]
		.filter(Boolean)
		.map(oneLine)
		.concat(resume)
		.join("\n  ");
}
