// Follows pi through the prompts and commands of a `pi -p`, and records where each begins and how it ends.

import type { InputEvent, SessionShutdownEvent } from "@earendil-works/pi-coding-agent";
import { withoutCredentials } from "../../../core/failure/redact.ts";
import { failJob } from "../../../pi/exit-status.ts";
import type { Session } from "../../../pi/session.ts";
import { cutOffBy } from "../../../pi/signals.ts";
import { processWide } from "../../../process-wide.ts";
import { type JobStep, type RunEntry, storeRun } from "../../../report/entries.ts";
import { outcomeAt } from "../../../report/outcome.ts";
import { parseArgs } from "../../../sdk.ts";
import { isOpen, nameOfStep, progressIn } from "./progress.ts";

const OWN_COMMAND = /^(?:retry|fallback|retry-model-config)(?::\d+)?$/;
/** The first prompt is stored only to be named. */
const FIRST_PROMPT_CHARS = 200;

/** It outlasts the session, since a command may move the job to another. */
interface Position {
	steps?: JobStep[];
	/** The step that is under way. */
	at: number;
	hasFailed: boolean;
}

const position = processWide<Position>("job-position.1", () => ({ at: -1, hasFailed: false }));

/** Another extension may take a credential out of a prompt before pi stores it. */
function asStored(step: JobStep): JobStep {
	if ("command" in step) return step;
	const prompt = withoutCredentials(step.prompt, []);
	return prompt === step.prompt ? step : { prompt, isPartial: true };
}

export class StepTracker {
	readonly #session: Session;
	/** This session's transcript holds the steps, and has not been told that they are done. */
	#isRecorded = false;
	#hasBegun = false;
	/** The last entry before the step that is under way. */
	#leafId: string | null;

	constructor(session: Session) {
		this.#session = session;
		this.#leafId = session.ctx.sessionManager.getLeafId();
	}

	/** Whether pi is going through steps of its own command line. A resume then leaves them to it. */
	get isActive(): boolean {
		return this.#hasBegun;
	}

	get #steps(): JobStep[] {
		position.steps ??= this.#stepsInArguments();
		return position.steps;
	}

	onInput({ text, source }: InputEvent): void {
		if (source === "extension") return;
		const steps = this.#steps;
		const [first = ""] = parseArgs(process.argv.slice(2)).messages;
		// pi joins stdin and files to its first message, which is then a prompt whatever it starts with.
		const isJoined = steps.length === 0 || ("command" in (steps[0] ?? {}) && text.endsWith(first));
		if (position.at < 0 && isJoined) steps[0] = { prompt: text.slice(0, FIRST_PROMPT_CHARS) };
		const ahead = steps.flatMap((step, at) => (at > position.at && "prompt" in step ? { ...step, at } : []));
		// Prompts come in order, whatever an extension makes of their text. One that swallows a prompt hides it from us.
		const step = ahead.find(({ prompt }) => prompt === text) ?? ahead[0];
		if (step) this.#begin(step.at);
	}

	/** A run that starts before any prompt of the job's is a command's. */
	onRunStart(): void {
		const at = Math.max(0, position.at);
		if (!this.#hasBegun && this.#steps[at]) this.#begin(at);
	}

	onSettled(): void {
		const [current, next] = this.#steps.slice(position.at, position.at + 2);
		if (!this.#hasBegun || !current || "command" in current) return;
		// pi runs a command as soon as the prompt before it has ended, well or not.
		if (next && "command" in next) this.#begin(position.at + 1);
		else if (!next) this.#closeIfDone();
	}

	onShutdown(reason: SessionShutdownEvent["reason"] | undefined): void {
		const { ctx } = this.#session;
		if (reason === undefined || reason === "reload" || cutOffBy(ctx.mode)) return;
		// For want of a credential, pi exits in the middle of its list.
		if (!ctx.model || !(this.#session.whyLeftToPi || ctx.modelRegistry.hasConfiguredAuth(ctx.model))) return;
		if (this.#hasBegun) this.#closeIfDone();
		else if (reason === "quit") this.#closeIfRunByHand();
	}

	#begin(at: number): void {
		const { sessionManager } = this.#session.ctx;
		const steps = this.#steps;
		const ended = this.#end();
		const isWorthRecording = steps.length > 1 || steps.some((step) => "command" in step);
		if (isWorthRecording) {
			// The steps go in an entry of their own, since the report skips a very long line.
			if (!this.#isRecorded) storeRun(this.#session, { steps: steps.map(asStored) });
			storeRun(this.#session, { began: at, ended });
		} else if (progressIn(sessionManager.getBranch()).steps.length > 0) {
			storeRun(this.#session, { steps: [] });
		}
		this.#isRecorded = isWorthRecording;
		this.#hasBegun = true;
		this.#leafId = sessionManager.getLeafId();
		position.at = at;
	}

	/** Ends the step that is under way, or whatever ran before the first. */
	#end(): RunEntry["ended"] {
		const { outcome, error } = this.#outcome();
		const step = this.#steps[position.at];
		if (outcome !== "finished") {
			const what = step ? nameOfStep(step) : "A prompt";
			this.#session.output.notice(`${what} got no whole answer, so the job will count as failed. ${error}`.trim());
			failJob(this.#session);
			position.hasFailed ||= step !== undefined;
		}
		return step && { step: position.at, outcome };
	}

	/** Of the last run that the step has caused. One that caused none has nothing left to do. */
	#outcome(): { outcome: NonNullable<RunEntry["outcome"]>; error: string } {
		const { sessionManager } = this.#session.ctx;
		let entry = sessionManager.getLeafEntry();
		while (entry && entry.id !== this.#leafId) {
			const outcome = outcomeAt(entry);
			const reply = entry.type === "message" && entry.message.role === "assistant" ? entry.message : undefined;
			if (outcome) return { outcome, error: reply?.errorMessage ?? "" };
			entry = sessionManager.getEntry(entry.parentId ?? "");
		}
		return { outcome: "finished", error: "" };
	}

	#closeIfDone(): void {
		if (!this.#isRecorded || position.hasFailed || this.#outcome().outcome !== "finished") return;
		this.#isRecorded = false;
		storeRun(this.#session, { steps: [] });
	}

	/** A resume that cannot run a command tells the user to. This process has done so, if it had all that was left. */
	#closeIfRunByHand(): void {
		const given = this.#steps.flatMap((step) => ("command" in step ? step.command : []));
		if (given.length === 0) return;
		const progress = progressIn(this.#session.ctx.sessionManager.getBranch());
		const left = [...progress.unsure, ...progress.steps.slice(progress.next)];
		const isAllRun = left.every((step) => "command" in step && given.includes(step.command));
		if (isOpen(progress) && !progress.failed && isAllRun) storeRun(this.#session, { steps: [] });
	}

	/** Our own commands are left out: they do none of the job's work. */
	#stepsInArguments(): JobStep[] {
		const commands = this.#session.pi.getCommands().filter(({ source }) => source === "extension");
		return parseArgs(process.argv.slice(2)).messages.flatMap((text, at): JobStep[] => {
			const [, command = "", rest] = text.match(/^\/([^ ]*) ?(.*)$/s) ?? [];
			if (!commands.some(({ name }) => name === command))
				return [{ prompt: at === 0 ? text.slice(0, FIRST_PROMPT_CHARS) : text }];
			return OWN_COMMAND.test(command) ? [] : [{ command, ...(rest && { isPartial: true }) }];
		});
	}
}
