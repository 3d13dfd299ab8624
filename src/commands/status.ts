// `/retry`: the state first, then the spending, and then the settings in force.

import { labelOf } from "../core/policy/candidates.ts";
import type { Limits } from "../core/policy/limits.ts";
import { targetOf } from "../core/target.ts";
import { PlansFeature } from "../features/plans/feature.ts";
import { RepairFeature } from "../features/repair/feature.ts";
import { isExpired, type ProvenRepair } from "../features/repair/proven-repair.ts";
import { describe } from "../features/repair/repairs.ts";
import { SpendingFeature } from "../features/spending/feature.ts";
import type { Services } from "../pi/services.ts";
import { workLeft } from "../pi/transcript/resume.ts";
import { describeHealth, duration, timeLeft } from "../report/phrases.ts";
import { filesInForce, offNote } from "./settings.ts";

export async function status(services: Services): Promise<string> {
	const { spending } = services.features.find(SpendingFeature);
	const [day] = await Promise.all([spending.lastDay(), services.ports.store.snapshot()]);
	const money = [spending.costLine, ...spending.lines, ...(day.usd === 0 ? [] : [day.line])];
	const paragraphs = [
		[...offNote(services), ...(await stateLines(services)), ...repairsInForce(services)],
		money,
		settingLines(services),
	];
	return paragraphs.map((lines) => lines.join("\n")).join("\n\n");
}

/** What is happening now, which is what somebody who types the command in a wait wants to know. */
async function stateLines({ session, waiter, selection, turn }: Services): Promise<string[]> {
	const { ctx, modelName } = session;
	const candidates = modelName ? await turn.dispatcher.candidates() : [];
	const cooling = candidates.filter(({ cooldown }) => cooldown);
	const hasStopped = ctx.isIdle() && workLeft(ctx) !== undefined;
	const calm = hasStopped ? "The last run did not finish. /retry now resumes it." : "Nothing is waiting.";
	return [
		waiter.status ? `Waiting: ${waiter.status}` : calm,
		...(selection.isOnFallback ? [`The fallback ${modelName} is in use, in place of ${selection.primary}.`] : []),
		...cooling.map((candidate) => `${labelOf(candidate.target)} is ${describeHealth(candidate, Date.now())}.`),
	];
}

function settingLines(services: Services): string[] {
	const { session, ports, server } = services;
	const { settings, output, driver } = session;
	const limits = ports.limits();
	const { timeoutMs, firstTokenMs } = session.watch();
	const { toolTimeoutMs } = settings.stall;
	const state = { extension: "on", pi: "on, through pi's own loop", off: "off; errors get pi's own retry" }[driver];
	return [
		`Retry is ${settings.enabled ? state : "off"}.`,
		session.hostSettings().retry?.enabled === false &&
			"pi's own retry.enabled is off, so errors are not retried on the same model.",
		retryCounts(limits, driver === "extension"),
		`Stall timeout: ${timeoutMs ? duration(timeoutMs) : "off"}. Wait for a quota: ${quotaWait(services)}.`,
		firstTokenMs > 0 && `Wait for a first token: up to ${duration(firstTokenMs)}.`,
		toolTimeoutMs > 0 && `A shell command is ended after ${duration(toolTimeoutMs)}.`,
		`Patterns: ${settings.retry.patterns.map((pattern) => `/${pattern}/`).join(", ") || "none"}`,
		server && `Store: ${server.host}`,
		filesInForce(services),
		settings.debug && `Debug log: ${output.logDestination}`,
	].flatMap((line) => line || []);
}

function repairsInForce({ features, session }: Services): string[] {
	const repairs = features.find(RepairFeature).proven;
	const nowMs = Date.now();
	const { provider } = targetOf(session.modelName);
	// One that was made for another address is of no more use.
	const isCurrent = (proven: ProvenRepair): boolean =>
		(proven.scope !== provider && !proven.scope.includes("/")) ||
		repairs.of(targetOf(proven.scope === provider ? session.modelName : proven.scope)).includes(proven);
	return repairs
		.all()
		.filter((proven) => !isExpired(proven, nowMs) && isCurrent(proven))
		.map((proven) => {
			const due = proven.untilMs ? `tested again in ${timeLeft(proven.untilMs - nowMs)}` : "until /retry retest";
			return `Repair for ${proven.scope}: ${describe(proven).description}; ${due}`;
		});
}

function retryCounts({ maxRetries, keepTryingMs }: Limits, retriesErrors: boolean): string {
	if (keepTryingMs > 0)
		return `A request is tried for ${duration(keepTryingMs)}. Retries: truncated ${maxRetries.truncated}`;
	const forErrors = retriesErrors ? `rate limit ${maxRetries.rate_limit}, transient ${maxRetries.transient}, ` : "";
	return `Retries: ${forErrors}empty ${maxRetries.empty}, truncated ${maxRetries.truncated}, stalled ${maxRetries.stalled}`;
}

export function quotaWait({ features, session }: Services): string {
	const { keepTryingMs, quotaMaxWaitMs, quotaGraceMs, maxRetries } = features
		.find(PlansFeature)
		.atPromptStart(session.limits());
	if (keepTryingMs > 0) return `up to ${duration(keepTryingMs)}`;
	if (quotaGraceMs > quotaMaxWaitMs) return `once, up to ${duration(quotaGraceMs)}`;
	return quotaMaxWaitMs > 0 && maxRetries.quota > 0 ? `up to ${duration(quotaMaxWaitMs)}` : "off";
}
