import { durationMs } from "../config/duration.ts";
import { reportSessions } from "../features/jobs/report/sessions.ts";
import { reportText } from "../features/jobs/report/text.ts";
import { SpendingFeature } from "../features/spending/feature.ts";
import type { Services } from "../pi/services.ts";
import { plain } from "../report/output.ts";
import { printed } from "./stdout.ts";

const DAY_MS = 24 * 3_600_000;

export async function report({ session, features }: Services, argument: string): Promise<string | undefined> {
	const { agentDir } = session.home;
	const span = argument.replace(/\bjson\b/i, "").trim();
	const spanMs = span ? durationMs(span) : DAY_MS;
	if (spanMs === undefined)
		throw new Error(`"${span.slice(0, 80)}" is not a duration. Usage: /retry report [2h] [json]`);
	const found = agentDir
		? await reportSessions({ agentDir, sinceMs: Date.now() - spanMs }, session.ctx.sessionManager.getSessionDir())
		: { sessions: [], models: [] };
	const day = await features.find(SpendingFeature).spending.lastDay();
	if (/\bjson\b/i.test(argument))
		return printed(session, JSON.stringify({ version: 1, ...found, spentInDayUsd: day.usd }), true);
	return printed(session, plain(reportText(found, spanMs, day.line)));
}
