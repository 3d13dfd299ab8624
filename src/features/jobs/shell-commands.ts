import type { ToolCallEvent } from "@earendil-works/pi-coding-agent";
import type { Session } from "../../pi/session.ts";
import type { Alerts } from "../../report/alerts.ts";
import { duration } from "../../report/phrases.ts";

const SHELL_TOOLS = ["bash", "powershell"];
const LONG_COMMAND_MS = 30 * 60_000;
/** pi refuses more. */
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

/** Keeps a command that never returns from holding a run unnoticed. */
export class ShellCommands {
	readonly #session: Session;
	readonly #alerts: Alerts;
	readonly #timers = new Map<string, NodeJS.Timeout>();

	constructor(session: Session, alerts: Alerts) {
		this.#session = session;
		this.#alerts = alerts;
	}

	/** pi's own timeout does the rest: it ends the process tree, and gives the model the output and the reason. */
	onCall({ toolName, toolCallId, input }: ToolCallEvent): void {
		if (!SHELL_TOOLS.includes(toolName)) return;
		const { settings, modelName } = this.#session;
		const limitMs = Math.min(settings.stall.toolTimeoutMs, LONGEST_TIMEOUT_MS);
		if (limitMs > 0) (input as { timeout?: number }).timeout ??= limitMs / 1000;
		if (!settings.alert.command.trim()) return;
		// The command's text may hold a credential, so the alert leaves it out.
		const message = `A ${toolName} command has been running for ${duration(LONG_COMMAND_MS)}.`;
		const alert = (): void => this.#alerts.send("long_command", modelName, message);
		this.onEnd(toolCallId);
		this.#timers.set(toolCallId, setTimeout(alert, LONG_COMMAND_MS).unref());
	}

	onEnd(toolCallId: string): void {
		clearTimeout(this.#timers.get(toolCallId));
		this.#timers.delete(toolCallId);
	}

	close(): void {
		for (const toolCallId of this.#timers.keys()) this.onEnd(toolCallId);
	}
}
