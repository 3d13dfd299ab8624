import { appendFileSync, mkdirSync, renameSync, statSync, writeSync } from "node:fs";
import { dirname } from "node:path";
import { stripVTControlCharacters } from "node:util";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";

const MAX_LOG_BYTES = 512 * 1024;

export type Level = "info" | "warning" | "error";

/** Text that a terminal shows and does not obey: no escape sequence, control character or change of direction. */
export function plain(text: string): string {
	return stripVTControlCharacters(text).replace(/[^\P{Cc}\n]|[\u202A-\u202E\u2066-\u2069]/gu, " ");
}

export function oneLine(text: string): string {
	return plain(text).replace(/\s+/g, " ").trim();
}

/** `process.stderr` would report a closed pipe later, as an error that ends pi. */
export function toStderr(text: string): void {
	try {
		writeSync(process.stderr.fd, text);
	} catch {
		// A line that cannot be shown never ends a run.
	}
}

/** Everything that we say goes through here. Stdout is pi's alone. */
export class Output {
	readonly #ctx: ExtensionContext;
	readonly #logPath: string | undefined;
	readonly #mayUseStderr: boolean;
	readonly #onProblem: (problem: string) => void;
	readonly #said = new Set<string>();

	constructor(
		ctx: ExtensionContext,
		logPath: string | undefined,
		mayUseStderr: boolean,
		onProblem: (problem: string) => void,
	) {
		this.#ctx = ctx;
		this.#logPath = logPath;
		this.#mayUseStderr = mayUseStderr;
		this.#onProblem = onProblem;
	}

	get logDestination(): string {
		return this.#mayUseStderr ? "stderr" : (this.#logPath ?? "none, since there is no agent folder");
	}

	notice(text: string, level: Level = "info"): void {
		if (this.#ctx.hasUI) this.#ctx.ui.notify(plain(text), level);
		else this.progress(text);
	}

	/** For what the TUI shows as an entry of the transcript, and other modes do not. */
	beside(text: string): void {
		if (this.#ctx.mode !== "tui") this.notice(text);
	}

	warnOnce(problem: string): void {
		if (this.#said.has(problem)) return;
		this.#said.add(problem);
		this.#onProblem(plain(problem));
		this.notice(this.#ctx.hasUI ? `pi-resilience: ${problem}` : problem, "warning");
	}

	/** For runs without a UI, which have no live line. */
	progress(text: string): void {
		if (!this.#ctx.hasUI && this.#mayUseStderr) toStderr(`pi-resilience: ${plain(text)}\n`);
	}

	log(text: string): void {
		const line = `${new Date().toISOString()} [pi-resilience ${process.pid}] ${oneLine(text)}\n`;
		if (this.#mayUseStderr) return void toStderr(line);
		if (!this.#logPath) return;
		try {
			mkdirSync(dirname(this.#logPath), { recursive: true });
			appendFileSync(this.#logPath, line);
			if (statSync(this.#logPath).size > MAX_LOG_BYTES) renameSync(this.#logPath, `${this.#logPath}.old`);
		} catch (error) {
			this.warnOnce(`The debug log cannot be written: ${(error as Error).message}`);
		}
	}
}
