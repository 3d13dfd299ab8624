import { writeSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { durationMs } from "../config/duration.ts";
import type { Services } from "../pi/services.ts";
import { oneLine } from "../report/output.ts";
import { CAUSES, dollars, duration, localTime, plural } from "../report/phrases.ts";
import { reportSessions, type SessionReport } from "../report/sessions.ts";
import { getAgentDir } from "../sdk.ts";

const DAY_MS = 24 * 3_600_000;
const STDOUT = 1;
const OUTCOMES: Record<SessionReport["outcome"], string> = {
	recovered: "Recovered",
	gave_up: "Gave up",
	cancelled: "Cancelled",
	unfinished: "Unfinished",
};

export async function report({ session: { ctx } }: Services, argument: string): Promise<string | undefined> {
	const span = argument.replace(/\bjson\b/i, "").trim();
	const spanMs = span ? durationMs(span) : DAY_MS;
	if (spanMs === undefined)
		throw new Error(`"${span.slice(0, 80)}" is not a duration. Usage: /retry report [2h] [json]`);
	const folders = [join(getAgentDir(), "sessions"), ctx.sessionManager.getSessionDir()].filter(Boolean);
	const sessions = await reportSessions(folders, Date.now() - spanMs);
	if (!/\bjson\b/i.test(argument)) {
		return [
			`${plural(sessions.length, "session")} met a failure in the last ${duration(spanMs)}.`,
			...sessions.map(describe),
		].join("\n\n");
	}
	const json = JSON.stringify({ version: 1, sessions });
	return ctx.hasUI ? json : print(`${json}\n`);
}

function describe({
	outcome,
	lastFailureAt,
	model,
	cause,
	error,
	failures,
	waitedMs,
	fallbackCostUsd,
	resume,
}: SessionReport): string {
	return [
		`${OUTCOMES[outcome]} at ${localTime(Date.parse(lastFailureAt), Date.now())}: ${model}, ${CAUSES[cause] ?? cause}`,
		error,
		`${plural(failures, "failed attempt")}, ${duration(waitedMs)} waited, ${dollars(fallbackCostUsd)} on fallbacks`,
	]
		.map(oneLine)
		.concat(resume)
		.join("\n  ");
}

/** pi sends what an extension writes to `process.stdout` to stderr, and leaves the descriptor non-blocking. */
async function print(text: string): Promise<undefined> {
	for (let rest = Buffer.from(text); rest.length > 0; ) {
		try {
			rest = rest.subarray(writeSync(STDOUT, rest));
		} catch (error) {
			if ((error as NodeJS.ErrnoException).code !== "EAGAIN") throw error;
			await sleep(5);
		}
	}
}
