// `/retry now` and `/retry wait`. Without a UI, anything short of the whole job being done is an error.

import { setTimeout as sleep } from "node:timers/promises";
import type { ExtensionCommandContext, SessionEntry } from "@earendil-works/pi-coding-agent";
import { earliest, labelOf } from "../core/policy/candidates.ts";
import { keyOf, type Target, targetOf } from "../core/target.ts";
import { missingFlags } from "../features/jobs/command-line.ts";
import { JobsFeature } from "../features/jobs/feature.ts";
import { resumeCommand } from "../features/jobs/resume-command.ts";
import { touchedAtMs } from "../features/jobs/run-lock.ts";
import { exitAsOwned, OWNED } from "../features/jobs/twice.ts";
import { exitWithFailure } from "../pi/exit-status.ts";
import { storedFlags } from "../pi/flags.ts";
import type { Services } from "../pi/services.ts";
import { workLeft } from "../pi/transcript/resume.ts";
import { dataOf, latestOfRun } from "../report/entries.ts";
import { latestOutcome } from "../report/outcome.ts";

/** pi does not say whether a prompt that an extension sends has started a run. */
const PROMPT_START_MS = 30_000;

export async function resume(
	services: Services,
	ctx: ExtensionCommandContext,
	waitsForReset: boolean,
): Promise<string | undefined> {
	const { session } = services;
	const { owner, record } = services.features.find(JobsFeature);
	const file = ctx.sessionManager.getSessionFile();
	if (!session.settings.enabled) throw new Error("Resuming needs pi-resilience to be on.");
	if (!ctx.isIdle()) return "A run is under way, and nothing is holding it.";
	if (!workLeft(ctx) && record.promptsLeft.length === 0) {
		if (latestOutcome(ctx.sessionManager.getBranch()) !== "finished") exitWithFailure(session);
		else record.closePrompts();
		return "There is no wait to end and no unfinished run to resume.";
	}
	if (!record.hasStarted) restoreJob(services, file);
	const reset = waitsForReset
		? earliest(await knownResets(services, ctx.sessionManager.getBranch()), ({ untilMs }) => untilMs)
		: undefined;
	if (waitsForReset && !reset)
		throw new Error("No provider has stated a reset to wait for. /retry now resumes at once.");

	const stoppedAtMs = file && session.home.agentDir ? touchedAtMs(file) : undefined;
	if (!(await owner.take()) || (await owner.isBehind())) {
		owner.release();
		exitAsOwned(session);
		return `${OWNED} If it has ended since, open the session again.`;
	}
	await record.onStart({ stoppedAtMs: record.hasStarted ? undefined : stoppedAtMs });
	const label = reset && `Waiting for ${labelOf(reset.target)} to reset — resuming`;
	if (workLeft(ctx))
		await services.turn.resume(
			reset && { target: reset.target, wait: { label: String(label), untilMs: reset.untilMs, showsClock: true } },
		);
	const rest = finish(services, ctx);
	// Without a UI, pi exits as soon as the command returns.
	if (!ctx.hasUI) return rest;
	// The session may have ended meanwhile.
	rest.catch(() => {});
	return undefined;
}

/** Puts the job's own flags in force again. Throws if it had one of pi's that this process lacks. */
function restoreJob({ session, features }: Services, file: string | undefined): void {
	const { record } = features.find(JobsFeature);
	const entries = session.ctx.sessionManager.getEntries();
	const [flags = [], command = []] = [latestOfRun(entries, "flags"), latestOfRun(entries, "command")];
	const missing = session.isJob ? missingFlags(command, record.command) : [];
	if (missing.length > 0 && file) {
		const whole = resumeCommand({ file, cwd: session.ctx.cwd, command, flags });
		throw new Error(
			`Nothing was sent: the job was started with ${[...new Set(missing)].join(", ")}. Resume it with:\n${whole}`,
		);
	}
	session.config.adopt(storedFlags(flags));
}

/** Waits for the run, and then sends the prompts that the job had left. */
async function finish({ session, features }: Services, ctx: ExtensionCommandContext): Promise<undefined> {
	const { record } = features.find(JobsFeature);
	const isFinished = (): boolean => latestOutcome(ctx.sessionManager.getBranch()) === "finished";
	if (!ctx.hasUI || record.promptsLeft.length > 0) await ctx.waitForIdle();
	for (const prompt of record.promptsLeft) {
		if (!isFinished()) return;
		const [leafId, endMs] = [ctx.sessionManager.getLeafId(), performance.now() + PROMPT_START_MS];
		const hasStarted = (): boolean => !ctx.isIdle() || ctx.sessionManager.getLeafId() !== leafId;
		session.pi.sendUserMessage(prompt, { expandPromptTemplates: true });
		while (!hasStarted() && performance.now() < endMs) await sleep(5);
		if (!hasStarted()) throw new Error("pi did not take the job's next prompt.");
		await ctx.waitForIdle();
	}
	if (!ctx.hasUI && !isFinished()) exitWithFailure(session);
}

/** The resets that the failed run was told of, and those that other runs have shared. */
async function knownResets({ turn }: Services, branch: SessionEntry[]): Promise<{ target: Target; untilMs: number }[]> {
	const sincePrompt = branch.slice(
		branch.findLastIndex((entry) => entry.type === "message" && entry.message.role === "user") + 1,
	);
	const attempts = sincePrompt.flatMap((entry) => dataOf(entry, "resilience.attempt") ?? []);
	return (await turn.dispatcher.candidates()).flatMap(({ target, unusable, cooldown }) => {
		const latest = attempts.findLast(({ model, account }) => keyOf(targetOf(model, account)) === keyOf(target));
		const untilMs = cooldown?.stated ? cooldown.untilMs : latest?.resetAtMs;
		return untilMs && !unusable ? { target, untilMs } : [];
	});
}
