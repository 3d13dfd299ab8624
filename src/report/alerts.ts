import { spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Settings } from "../config/settings.ts";
import type { Output } from "./output.ts";

const GRACE_AT_EXIT_MS = 3000;

export type AlertEvent =
	"gave_up" | "switched" | "long_wait" | "recovered" | "spend_warning" | "spend_limit" | "unfinished" | "long_command";

interface Host {
	ctx: ExtensionContext;
	settings: Settings;
	output: Output;
}

/** Runs the user's `alert.command`. Nothing waits for it, and only stdin carries what a provider said. */
export class Alerts {
	readonly #host: Host;
	readonly #running = new Set<Promise<void>>();

	constructor(host: Host) {
		this.#host = host;
	}

	send(event: AlertEvent, model: string, message: string): void {
		const { ctx, settings, output } = this.#host;
		if (event === "gave_up" && ctx.mode === "tui") process.stdout.write("\x07");
		if (!settings.alert.command.trim()) return;
		const child = spawn(settings.alert.command, { shell: true, cwd: ctx.cwd, stdio: ["pipe", "ignore", "ignore"] });
		const alert = { version: 1, event, model, message, cwd: ctx.cwd, session: ctx.sessionManager.getSessionFile() };
		// A command need not read its input.
		child.stdin.on("error", () => {}).end(`${JSON.stringify(alert)}\n`);
		child.unref();
		const running: Promise<void> = new Promise((resolve) => child.on("error", resolve).on("exit", resolve)).then(
			(result) => {
				// After `finish` has given up on it, the session is gone.
				if (this.#running.delete(running) && result) output.warnOnce(`alert.command failed (${result}).`);
			},
		);
		this.#running.add(running);
	}

	/** Gives the commands that are still running a moment. */
	async finish(): Promise<void> {
		if (this.#running.size === 0) return;
		const finished = new AbortController();
		const grace = sleep(GRACE_AT_EXIT_MS, undefined, { signal: finished.signal }).catch(() => {});
		await Promise.race([Promise.all(this.#running), grace]);
		finished.abort();
		this.#running.clear();
	}
}
