// `/retry now` and `/retry wait`. Without a UI, anything short of the whole job being done is an error.

import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import { failJob } from "../../pi/exit-status.ts";
import type { Services } from "../../pi/services.ts";
import type { Session } from "../../pi/session.ts";
import { workLeft } from "../../pi/transcript/resume.ts";
import { processWide } from "../../process-wide.ts";
import { type JobStep, storeRun } from "../../report/entries.ts";
import { latestOutcome } from "../../report/outcome.ts";
import { earliestReset } from "./known-reset.ts";
import { holderOf } from "./lock/holder.ts";
import { OWNED, type Owner } from "./owner.ts";
import { restoreFlags } from "./restore-flags.ts";
import type { RunRecord } from "./run-record.ts";
import { isOpen, nameOfStep, type Progress, progressIn } from "./steps/progress.ts";
import type { StepTracker } from "./steps/tracker.ts";

type SwitchOptions = NonNullable<Parameters<ExtensionCommandContext["switchSession"]>[1]>;
type ReopenedContext = Parameters<NonNullable<SwitchOptions["withSession"]>>[0];

/**
 * pi lets an extension wait for a prompt or a command only in a session that it has just opened. So a job with steps
 * left is opened again, and the `Resume` of the new session is handed over here. It is keyed by the session's id.
 */
const reopening = processWide("reopening.1", () => new Map<string, Resume | undefined>());

const NO_STEPS: Progress = { steps: [], next: 0, unsure: [] };

export class Resume {
	/** The runs that start now are the resume's own. */
	isUnderWay = false;
	readonly #services: Services;
	readonly #session: Session;
	readonly #owner: Owner;
	readonly #record: RunRecord;
	readonly #tracker: StepTracker | undefined;

	constructor(services: Services, owner: Owner, record: RunRecord, tracker: StepTracker | undefined) {
		this.#services = services;
		this.#session = services.session;
		this.#owner = owner;
		this.#record = record;
		this.#tracker = tracker;
		if (reopening.has(this.#session.id)) reopening.set(this.#session.id, this);
	}

	async start(ctx: ExtensionCommandContext, waitsForReset: boolean): Promise<string | undefined> {
		if (!this.#session.settings.enabled) throw new Error("Resuming needs pi-resilience to be on.");
		if (!ctx.isIdle()) return "A run is under way, and nothing is holding it.";
		const progress = this.#progress;
		if (!workLeft(ctx) && !isOpen(progress)) {
			this.#conclude(progress);
			return "There is no wait to end and no unfinished run to resume.";
		}
		if (progress.failed) throw new Error(failedStepText(progress.failed));
		const hasStepsToRun = progress.unsure.length === 0 && progress.next < progress.steps.length;
		if (hasStepsToRun) return this.#reopen(ctx, waitsForReset);
		const refusal = await this.#takeUp(waitsForReset);
		if (refusal || (ctx.hasUI && progress.unsure.length === 0)) return refusal;
		// Without a UI, pi exits as soon as the command returns.
		await ctx.waitForIdle();
		if (progress.unsure.length > 0) throw new Error(unsureStepsText(progress));
		this.#conclude(progress);
		return undefined;
	}

	/** Takes over in the session that has been opened again. It tells the user itself, since the old session is gone. */
	async goOn(ctx: ReopenedContext, waitsForReset: boolean): Promise<void> {
		const { output } = this.#session;
		const tell = (error: Error): void => {
			output.notice(error.message, "error");
			failJob(this.#session);
		};
		this.isUnderWay = true;
		const work = this.#takeUp(waitsForReset)
			.then((refusal) => (refusal ? output.notice(refusal) : this.#runSteps(ctx)))
			.catch(tell)
			.finally(() => {
				this.isUnderWay = false;
				if (!this.#session.isUnattendedJob) this.#owner.release();
			})
			// A command may have ended the session.
			.catch(() => failJob(this.#session));
		if (!ctx.hasUI) await work;
	}

	get #progress(): Progress {
		return this.#tracker?.isActive ? NO_STEPS : progressIn(this.#session.ctx.sessionManager.getBranch());
	}

	get #isFinished(): boolean {
		return latestOutcome(this.#session.ctx.sessionManager.getBranch()) === "finished";
	}

	async #reopen(ctx: ExtensionCommandContext, waitsForReset: boolean): Promise<undefined> {
		const { id } = this.#session;
		let hasGoneOn = false;
		const withSession = async (reopened: ReopenedContext): Promise<void> => {
			const resume = reopening.get(id);
			hasGoneOn = resume !== undefined;
			await resume?.goOn(reopened, waitsForReset);
		};
		reopening.set(id, undefined);
		await ctx
			.switchSession(ctx.sessionManager.getSessionFile() ?? "", { withSession })
			.finally(() => reopening.delete(id));
		if (!hasGoneOn)
			throw new Error("Nothing was sent: the session could not be opened again for the job's other prompts.");
	}

	/** Takes the session, and starts what is left of its last run. It gives a text if another process has the session. */
	async #takeUp(waitsForReset: boolean): Promise<string | undefined> {
		const { ctx, home } = this.#session;
		const file = home.agentDir && ctx.sessionManager.getSessionFile();
		if (!this.#record.hasStarted) restoreFlags(this.#session);
		const reset = waitsForReset ? await earliestReset(this.#services) : undefined;
		const stoppedAtMs = file ? holderOf(file)?.beatAtMs : undefined;
		if (!(await this.#owner.take()) || (await this.#owner.isBehind())) {
			this.#owner.release();
			this.#owner.exitAsOwned();
			return `${OWNED} If it has ended since, open the session again.`;
		}
		await this.#record.onStart(stoppedAtMs);
		if (workLeft(ctx)) await this.#services.turn.resume(reset);
		else if (ctx.hasUI && !this.isUnderWay) this.#owner.release();
		return undefined;
	}

	/** Unlike pi, it stops at a step that fails, so that the next resume can go on from there. */
	async #runSteps(ctx: ReopenedContext): Promise<void> {
		await ctx.waitForIdle();
		const { steps, next } = this.#progress;
		if (this.#isFinished) {
			// The record starts anew, since it may be one of 0.4.0, or say that the run which has just finished had failed.
			storeRun(this.#session, { steps: [...steps], began: next - 1, ended: { step: next - 1, outcome: "finished" } });
		}
		for (let at = next; this.#isFinished; at++) {
			const step = steps[at];
			if (!step) return storeRun(this.#session, { steps: [] });
			const text = this.#textOf(step, steps.slice(at + 1));
			storeRun(this.#session, { began: at });
			await ctx.sendUserMessage(text, { expandPromptTemplates: true });
			await ctx.waitForIdle();
			if (this.#isFinished) storeRun(this.#session, { ended: { step: at, outcome: "finished" } });
		}
		failJob(this.#session);
	}

	#textOf(step: JobStep, later: readonly JobStep[]): string {
		const isLoaded = "prompt" in step || this.#session.pi.getCommands().some(({ name }) => name === step.command);
		if (isLoaded && !step.isPartial) return "prompt" in step ? step.prompt : nameOfStep(step);
		const why = isLoaded ? "a part of it may be secret, and so was not stored" : "no extension offers it now";
		throw new Error(`${nameOfStep(step)} was not run: ${why}. ${runByHandText([step, ...later])}`);
	}

	/** For a job with no step left. The entry lets the report see that without reading the messages. */
	#conclude({ steps }: Progress): void {
		if (!this.#isFinished) failJob(this.#session);
		else if (steps.length > 0) storeRun(this.#session, { steps: [] });
	}
}

function failedStepText(step: JobStep): string {
	return `Nothing was sent: ${nameOfStep(step)} got no whole answer, and the job has gone on without it. Send it again yourself.`;
}

function unsureStepsText({ steps, next, unsure }: Progress): string {
	const names = unsure.map(nameOfStep).join(" and ");
	return `The job is not known to be done: ${names} may have run, wholly or in part, and a resume runs nothing twice. ${runByHandText([...unsure, ...steps.slice(next)])}`;
}

function runByHandText(steps: readonly JobStep[]): string {
	return `Give pi what you still want of these steps yourself: ${steps.map(nameOfStep).join(", ")}.`;
}
