// `/retry`: what is in force.
import type { Limits } from "../core/policy/limits.ts";
import { describe } from "../core/repair/repairs.ts";
import type { Services } from "../pi/services.ts";
import { duration } from "../report/phrases.ts";
import { filesInForce, offNote } from "./settings.ts";

export async function status(services: Services): Promise<string> {
	await services.models.spending.refresh();
	const { session, world, waiter, server } = services;
	const { settings, output, driver } = session;
	const limits = world.limits();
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
		...services.models.spending.lines,
		...services.cures.inForce().map((cure) => `Repair for ${cure.scope}: ${describe(cure).description}`),
		...Array.from(services.models.windows.learned, ([model, { tokens }]) => `Window of ${model}: ${tokens} tokens`),
		filesInForce(services),
		settings.debug && `Debug log: ${output.logDestination}`,
		waiter.status && `Waiting: ${waiter.status}`,
	];
	return lines.filter(Boolean).join("\n");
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
