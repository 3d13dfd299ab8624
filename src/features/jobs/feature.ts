import type {
	ExtensionCommandContext,
	InputEvent,
	InputEventResult,
	SessionShutdownEvent,
} from "@earendil-works/pi-coding-agent";
import type { Interceptor } from "../../pi/attempt/attempt.ts";
import type { Feature } from "../../pi/feature.ts";
import type { Services } from "../../pi/services.ts";
import type { Session } from "../../pi/session.ts";
import { Owner, TAKEN_OVER } from "./owner.ts";
import { Resume } from "./resume.ts";
import { RunRecord } from "./run-record.ts";
import { ShellCommands } from "./shell-commands.ts";
import { StepTracker } from "./steps/tracker.ts";
import { isStartedTwice } from "./twice.ts";

/** Lets an unattended run be found, owned by one process and resumed. */
export class JobsFeature implements Feature {
	readonly #session: Session;
	readonly #owner: Owner;
	readonly #record: RunRecord;
	readonly #shells: ShellCommands;
	readonly #tracker: StepTracker | undefined;
	readonly #resume: Resume;

	constructor(services: Services) {
		const { session, alerts } = services;
		this.#session = session;
		this.#owner = new Owner(session);
		this.#record = new RunRecord(session, alerts);
		this.#shells = new ShellCommands(session, alerts);
		this.#tracker = session.isUnattendedJob ? new StepTracker(session) : undefined;
		this.#resume = new Resume(services, this.#owner, this.#record, this.#tracker);
		services.on("input", (input) => this.#onInput(input));
		services.on("tool_call", async (call) => {
			if (!(await this.#owner.confirm())) return { block: true, reason: `It was not run: ${TAKEN_OVER}.` };
			return this.#shells.onCall(call);
		});
		services.on("tool_execution_end", async ({ toolCallId }) => {
			this.#shells.onEnd(toolCallId);
			await this.#owner.confirm();
		});
	}

	/** `/retry now` and `/retry wait`. It gives the notice to show, and throws to show an error. */
	resume(ctx: ExtensionCommandContext, waitsForReset: boolean): Promise<string | undefined> {
		return this.#resume.start(ctx, waitsForReset);
	}

	onPrompt(): Promise<void> {
		this.#owner.takeIfFree();
		if (!this.#resume.isUnderWay) this.#tracker?.onRunStart();
		return this.#record.onStart();
	}

	intercept(): Interceptor {
		return {
			refuse: async () =>
				(await this.#owner.confirm())
					? undefined
					: { kind: "stop", step: { action: "stop", skipped: [], reason: TAKEN_OVER } },
		};
	}

	/** pi is about to store the reply. */
	async onAttemptEnd(): Promise<void> {
		await this.#owner.confirm();
	}

	onSettled(isAborted: boolean): void {
		if (this.#owner.hasLostRun) return;
		this.#record.onSettled(isAborted);
		this.#tracker?.onSettled();
		// A job's next step follows at once.
		if (!this.#session.isUnattendedJob && !this.#resume.isUnderWay) this.#owner.release();
	}

	close(reason: SessionShutdownEvent["reason"] | undefined): void {
		this.#tracker?.onShutdown(reason);
		this.#owner.release();
		this.#shells.close();
	}

	async #onInput(input: InputEvent): Promise<InputEventResult | undefined> {
		if (!this.#record.hasStarted && (await isStartedTwice(this.#session, this.#owner, input.text)))
			return { action: "handled" };
		this.#tracker?.onInput(input);
		return undefined;
	}
}
