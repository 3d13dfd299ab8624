import type { ExtensionCommandContext, SessionEntry } from "@earendil-works/pi-coding-agent";
import { dataOf } from "../entries.ts";
import type { Engine } from "../host/engine.ts";
import { planHandOver } from "../host/hand-over.ts";
import { HOST_CAN_RECOVER } from "../host/session.ts";
import type { Wait } from "../host/waiter.ts";
import { NO_BURST } from "../policy/burst.ts";
import { describeDecision, duration } from "../ui/phrases.ts";
import type { Actions } from "./register.ts";
import { filesInForce, offNote, reload, switchRetry } from "./settings.ts";
import { statsTable } from "./stats.ts";

export const RETRY_ACTIONS: Actions<"retry"> = {
	"": status,
	status,
	on: (engine) => switchRetry(engine, true),
	off: (engine) => switchRetry(engine, false),
	reload,
	test,
	now: (engine, _argument, ctx) => (engine.waiter.end("skipped") ? undefined : resume(engine, ctx)),
	wait: waitForReset,
	stats: ({ session }) => statsTable(session.ctx.sessionManager.getEntries()),
};

function status(engine: Engine): string {
	const { session, judge, waiter } = engine;
	const { settings, output } = session;
	const { maxRetries, quotaMaxWaitMs } = judge.limits();
	const stallMs = session.stallTimeoutMs();
	const state = { extension: "on", pi: "on, through pi's own loop", off: "off; errors get pi's own retry" }[
		judge.driver
	];
	const errorBudgets =
		judge.driver === "extension" ? `rate limit ${maxRetries.rate_limit}, transient ${maxRetries.transient}, ` : "";
	return [
		...offNote(engine),
		`Retry is ${settings.enabled ? state : "off"}.`,
		...(session.hostSettings().retry?.enabled === false
			? ["pi's own retry.enabled is off, so errors are not retried on the same model."]
			: []),
		`Budgets: ${errorBudgets}empty ${maxRetries.empty}, truncated ${maxRetries.truncated}, stalled ${maxRetries.stalled}`,
		`Stall timeout: ${stallMs ? duration(stallMs) : "off"}. Wait for a quota: ${quotaMaxWaitMs ? `up to ${duration(quotaMaxWaitMs)}` : "off"}.`,
		`Patterns: ${settings.retry.patterns.map((pattern) => `/${pattern}/`).join(", ") || "none"}`,
		filesInForce(engine),
		...(settings.debug ? [`Debug log: ${output.logDestination}`] : []),
		...(waiter.status ? [`Waiting: ${waiter.status}`] : []),
	].join("\n");
}

async function test(engine: Engine, errorMessage: string): Promise<string> {
	if (!errorMessage) return "Usage: /retry test <the text of an error>";
	const { judge, session, recovery } = engine;
	const incident = await judge.diagnose(session.modelName, { errorMessage, provider: session.ctx.model?.provider });
	const { failure, atMs } = incident;
	const piRetry = judge.driver === "extension" ? undefined : planHandOver(engine, incident, errorMessage, 0).retry;

	const outcome = piRetry
		? `left to pi's retry, up to ${piRetry.of} times.`
		: describeDecision(judge.decide(incident, NO_BURST, recovery.compactionOutlook()).decision, atMs);
	return [
		`${failure.class} by rule ${failure.rule}: ${failure.reason}.`,
		...(failure.waitMs ? [`Stated wait: ${duration(failure.waitMs)}.`] : []),
		...offNote(engine),
		`Next: ${outcome}`,
	].join("\n");
}

function waitForReset(
	engine: Engine,
	_argument: string,
	ctx: ExtensionCommandContext,
): Promise<string | undefined> | string {
	if (engine.waiter.status) return `Already waiting: ${engine.waiter.status}`;
	const branch = ctx.sessionManager.getBranch();
	const sincePrompt = branch.slice(
		branch.findLastIndex((entry) => entry.type === "message" && entry.message.role === "user") + 1,
	);
	const resets = sincePrompt.flatMap((entry) => {
		const { model, resetAtMs } = dataOf(entry, "resilience.attempt") ?? {};
		return model === engine.session.modelName && resetAtMs ? [resetAtMs] : [];
	});
	const untilMs = resets.at(-1);
	if (!untilMs) return "The provider has stated no reset to wait for. /retry now resumes at once.";
	const label = `${engine.roster.providerName(engine.session.modelName)} quota used up — resuming`;
	return resume(engine, ctx, { label, untilMs, showsClock: true });
}

async function resume(engine: Engine, ctx: ExtensionCommandContext, wait?: Wait): Promise<string | undefined> {
	if (!HOST_CAN_RECOVER || !engine.session.settings.enabled)
		return "Resuming needs pi-resilience to be on, and pi 0.87 or newer.";
	if (!ctx.isIdle()) return "A run is under way, and nothing is holding it.";
	if (!endsUnanswered(ctx.sessionManager.getBranch())) return "There is no wait to end and no failed run to resume.";
	engine.resume(wait);
	// Without a UI, pi exits as soon as the command returns.
	if (!ctx.hasUI) await ctx.waitForIdle();
	return undefined;
}

function endsUnanswered(branch: SessionEntry[]): boolean {
	const last = branch
		.flatMap((entry) => (entry.type === "message" ? [entry.message] : []))
		.findLast(({ role }) => ["user", "assistant", "toolResult"].includes(role));
	if (last?.role !== "assistant") return last?.role === "user";
	return last.stopReason === "error" || last.stopReason === "aborted" || last.content.length === 0;
}
