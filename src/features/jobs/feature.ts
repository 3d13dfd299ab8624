import type { Feature } from "../../pi/feature.ts";
import type { Services } from "../../pi/services.ts";
import type { Session } from "../../pi/session.ts";
import { Owner } from "./owner.ts";
import { RunRecord } from "./run-record.ts";
import { ShellCommands } from "./shell-commands.ts";
import { isStartedTwice } from "./twice.ts";

/** Lets an unattended run be found, owned by one process and resumed. */
export class JobsFeature implements Feature {
	readonly owner: Owner;
	readonly record: RunRecord;
	readonly #session: Session;
	readonly #shells: ShellCommands;

	constructor(services: Services) {
		const { session, alerts } = services;
		this.#session = session;
		this.owner = new Owner(session);
		this.record = new RunRecord(session, alerts);
		this.#shells = new ShellCommands(session, alerts);
		services.on("input", async ({ text }) =>
			!this.record.hasStarted && (await isStartedTwice(session, this.owner, text)) ? { action: "handled" } : undefined,
		);
		services.on("tool_call", (call) => this.#shells.onCall(call));
		services.on("tool_execution_end", ({ toolCallId }) => this.#shells.onEnd(toolCallId));
	}

	onPrompt(): Promise<void> {
		this.owner.takeIfFree();
		return this.record.onStart();
	}

	onSettled(isAborted: boolean): void {
		this.record.onSettled(isAborted);
		// A job's next prompt follows at once.
		if (this.#session.ctx.hasUI || !this.#session.isJob) this.owner.release();
	}

	close(): void {
		this.owner.release();
		this.#shells.close();
	}
}
