import { spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Settings } from "../config/settings.ts";
import type { Output } from "./output.ts";
import { duration } from "./phrases.ts";

const GRACE_AT_EXIT_MS = 3000;
const TEST_MS = 10_000;

export type AlertEvent =
	| "gave_up"
	| "switched"
	| "long_wait"
	| "recovered"
	| "spend_warning"
	| "spend_limit"
	| "unfinished"
	| "long_command"
	| "check";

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
		const running: Promise<void> = this.#run(event, model, message).then((problem) => {
			// After `finish` has given up on it, the session is gone.
			if (this.#running.delete(running) && problem) output.warnOnce(`alert.command ${problem}.`);
		});
		this.#running.add(running);
	}

	/** Sends a test alert, and gives what is wrong if that fails. */
	test(model: string): Promise<string | undefined> {
		const sent = this.#run("check", model, "A test from /fallback check.");
		return within(TEST_MS, sent, `has not ended after ${duration(TEST_MS)}`);
	}

	/** Gives the commands that are still running a moment. */
	async finish(): Promise<void> {
		if (this.#running.size === 0) return;
		await within(GRACE_AT_EXIT_MS, Promise.all(this.#running), []);
		this.#running.clear();
	}

	#run(event: AlertEvent, model: string, message: string): Promise<string | undefined> {
		const { ctx, settings } = this.#host;
		const child = spawn(settings.alert.command, { shell: true, cwd: ctx.cwd, stdio: ["pipe", "ignore", "ignore"] });
		const alert = {
			version: 1,
			event,
			time: new Date().toISOString(),
			model,
			message,
			cwd: ctx.cwd,
			session: ctx.sessionManager.getSessionFile(),
			name: ctx.sessionManager.getSessionName(),
		};
		// A command need not read its input.
		child.stdin.on("error", () => {}).end(`${JSON.stringify(alert)}\n`);
		child.unref();
		return new Promise((resolve) => {
			const settle = (result: unknown): void => resolve(result ? `failed (${result})` : undefined);
			child.on("error", settle).on("exit", (code, signal) => settle(code ?? signal));
		});
	}
}

async function within<Result>(limitMs: number, work: Promise<Result>, otherwise: Result): Promise<Result> {
	const finished = new AbortController();
	const late = sleep(limitMs, otherwise, { signal: finished.signal }).catch(() => otherwise);
	return Promise.race([work, late]).finally(() => finished.abort());
}
