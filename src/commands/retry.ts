import type { ExtensionCommandContext, SessionEntry } from "@earendil-works/pi-coding-agent";
import { Attempts } from "../core/attempts.ts";
import { gatherEvidence } from "../core/failure/evidence.ts";
import { excerptOf } from "../core/failure/redact.ts";
import { earliest, labelOf } from "../core/policy/candidates.ts";
import { repairsFor } from "../core/repair/repairs.ts";
import { keyOf, type Target, targetOf } from "../core/target.ts";
import { planHandOver } from "../pi/recovery/hand-over.ts";
import type { Services } from "../pi/services.ts";
import { workLeft } from "../pi/transcript/resume.ts";
import { dataOf } from "../report/entries.ts";
import { describeStep, duration, plural } from "../report/phrases.ts";
import { report } from "./report.ts";
import { offNote, reload, switchRetry } from "./settings.ts";
import { statsTable } from "./stats.ts";
import { status } from "./status.ts";
import type { Actions } from "./subcommands.ts";

export const RETRY_ACTIONS: Actions<"retry"> = {
	"": status,
	status,
	on: (services) => switchRetry(services, true),
	off: (services) => switchRetry(services, false),
	reload,
	test,
	now: (services, _argument, ctx) => (services.waiter.skip() ? undefined : resume(services, ctx)),
	wait: waitForReset,
	retest,
	stats: ({ session }) => statsTable(session.ctx.sessionManager.getEntries()),
	report,
};

async function retest({ session, cures, turn }: Services): Promise<string> {
	await turn.driver.world.store.snapshot();
	const all = cures.all();
	await cures.end(all);
	session.pi.appendEntry("resilience.retest", { version: 1 });
	return `Dropped ${plural(all.length, "repair")}. Any that is still needed will be made again.`;
}

async function test(services: Services, errorMessage: string): Promise<string> {
	if (!errorMessage) return "Usage: /retry test <the text of an error>";
	const { session, world, turn } = services;
	const { target } = turn.driver;
	const nowMs = Date.now();
	const errorReport = { errorMessage, provider: target.provider };
	const failure = world.classify(errorReport, nowMs);
	const incident = { target, failure, error: excerptOf(errorMessage, []), sentAtMs: nowMs, endedAtMs: nowMs };
	const piRetry = session.driver === "extension" ? undefined : planHandOver(session, incident, 0).retry;
	const mayCompact = session.hostSettings().compaction?.enabled !== false;
	const { step } = await new Attempts(turn.driver.world).weigh({ ...incident, mayCompact }, 0.5);
	const rejection = {
		...gatherEvidence(errorReport, nowMs),
		...target,
		history: [],
		payload: {},
		size: { counted: 0, uncounted: 0 },
	};
	const repairs = session.settings.repair.enabled ? repairsFor(rejection, failure).map(({ name }) => name) : [];
	return [
		`${failure.class} by rule ${failure.rule}: ${failure.reason}.`,
		...(failure.waitMs ? [`Stated wait: ${duration(failure.waitMs)}.`] : []),
		...(repairs.length > 0 ? [`Repair, if the request bears it out: ${repairs.join(", or ")}.`] : []),
		...offNote(services),
		`Next: ${piRetry ? `left to pi's retry, up to ${piRetry.of} times.` : describeStep(step, nowMs)}`,
	].join("\n");
}

/** The resets that the failed run was told of, and those that other runs have shared. */
async function knownResets({ turn }: Services, branch: SessionEntry[]): Promise<{ target: Target; untilMs: number }[]> {
	const sincePrompt = branch.slice(
		branch.findLastIndex((entry) => entry.type === "message" && entry.message.role === "user") + 1,
	);
	const attempts = sincePrompt.flatMap((entry) => dataOf(entry, "resilience.attempt") ?? []);
	return (await turn.driver.candidates()).flatMap(({ target, unusable, cooldown }) => {
		const latest = attempts.findLast(({ model, account }) => keyOf(targetOf(model, account)) === keyOf(target));
		const untilMs = cooldown?.stated ? cooldown.untilMs : latest?.resetAtMs;
		return untilMs && !unusable ? { target, untilMs } : [];
	});
}

async function waitForReset(
	services: Services,
	_argument: string,
	ctx: ExtensionCommandContext,
): Promise<string | undefined> {
	if (services.waiter.status) return `Already waiting: ${services.waiter.status}`;
	const reset = earliest(await knownResets(services, ctx.sessionManager.getBranch()), ({ untilMs }) => untilMs);
	if (!reset) return "No provider has stated a reset to wait for. /retry now resumes at once.";
	const wait = {
		label: `Waiting for ${labelOf(reset.target)} to reset — resuming`,
		untilMs: reset.untilMs,
		showsClock: true,
	};
	return resume(services, ctx, { target: reset.target, wait });
}

async function resume(
	{ session, turn }: Services,
	ctx: ExtensionCommandContext,
	after?: Parameters<Services["turn"]["resume"]>[0],
): Promise<string | undefined> {
	if (!session.settings.enabled) return "Resuming needs pi-resilience to be on.";
	if (!ctx.isIdle()) return "A run is under way, and nothing is holding it.";
	if (!workLeft(ctx)) return "There is no wait to end and no unfinished run to resume.";
	await turn.resume(after);
	// Without a UI, pi exits as soon as the command returns.
	if (!ctx.hasUI) await ctx.waitForIdle();
	return undefined;
}
