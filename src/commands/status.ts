// `/retry`: what is in force.

import type { Limits } from "../core/policy/limits.ts";
import { targetOf } from "../core/target.ts";
import { RepairFeature } from "../features/repair/feature.ts";
import { isExpired, type ProvenRepair } from "../features/repair/proven-repair.ts";
import { describe } from "../features/repair/repairs.ts";
import { SpendingFeature } from "../features/spending/feature.ts";
import type { Services } from "../pi/services.ts";
import { duration, timeLeft } from "../report/phrases.ts";
import { filesInForce, offNote } from "./settings.ts";

export async function status(services: Services): Promise<string> {
	await Promise.all([services.features.find(SpendingFeature).spending.refresh(), services.ports.store.snapshot()]);
	const { session, ports, waiter, server } = services;
	const { settings, output, driver } = session;
	const limits = ports.limits();
	const { timeoutMs, firstTokenMs } = session.watch();
	const { toolTimeoutMs } = settings.stall;
	const state = { extension: "on", pi: "on, through pi's own loop", off: "off; errors get pi's own retry" }[driver];
	const lines = [
		...offNote(services),
		`Retry is ${settings.enabled ? state : "off"}.`,
		session.hostSettings().retry?.enabled === false &&
			"pi's own retry.enabled is off, so errors are not retried on the same model.",
		budgets(limits, driver === "extension"),
		`Stall timeout: ${timeoutMs ? duration(timeoutMs) : "off"}. Wait for a quota: ${quotaWait(limits)}.`,
		firstTokenMs > 0 && `Wait for a first token: up to ${duration(firstTokenMs)}.`,
		toolTimeoutMs > 0 && `A shell command is ended after ${duration(toolTimeoutMs)}.`,
		`Patterns: ${settings.retry.patterns.map((pattern) => `/${pattern}/`).join(", ") || "none"}`,
		server && `Store: ${server.host}`,
		services.features.find(SpendingFeature).spending.costLine,
		...services.features.find(SpendingFeature).spending.lines,
		...repairsInForce(services),
		filesInForce(services),
		settings.debug && `Debug log: ${output.logDestination}`,
		waiter.status && `Waiting: ${waiter.status}`,
	];
	return lines.filter(Boolean).join("\n");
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

function budgets({ maxRetries, keepTryingMs }: Limits, retriesErrors: boolean): string {
	if (keepTryingMs > 0)
		return `A request is tried for ${duration(keepTryingMs)}. Budgets: truncated ${maxRetries.truncated}`;
	const forErrors = retriesErrors ? `rate limit ${maxRetries.rate_limit}, transient ${maxRetries.transient}, ` : "";
	return `Budgets: ${forErrors}empty ${maxRetries.empty}, truncated ${maxRetries.truncated}, stalled ${maxRetries.stalled}`;
}

export function quotaWait({ keepTryingMs, quotaMaxWaitMs, quotaGraceMs, maxRetries }: Limits): string {
	if (keepTryingMs > 0) return `up to ${duration(keepTryingMs)}`;
	if (quotaGraceMs > quotaMaxWaitMs) return `once, up to ${duration(quotaGraceMs)}`;
	return quotaMaxWaitMs > 0 && maxRetries.quota > 0 ? `up to ${duration(quotaMaxWaitMs)}` : "off";
}
