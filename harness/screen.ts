import type { ChildProcess } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import xterm from "@xterm/headless";
import { KEYS } from "./keys.ts";
import { until } from "./until.ts";

/** pi's TUI in a terminal emulator. */
export class Screen {
	readonly #child: ChildProcess;
	readonly #terminal: xterm.Terminal;
	/** All that pi has written, including what it has drawn over since. */
	written = "";

	constructor(child: ChildProcess, cols: number, rows: number) {
		this.#child = child;
		this.#terminal = new xterm.Terminal({ cols, rows, allowProposedApi: true });
		child.stdout?.setEncoding("utf8").on("data", (data: string) => {
			this.written += data;
			this.#terminal.write(data);
		});
		child.stderr?.on("data", (data: Buffer) => this.#terminal.write(data));
		this.#terminal.onData((answer) => child.stdin?.write(answer));
		child.stdin?.on("error", () => {});
	}

	get text(): string {
		const buffer = this.#terminal.buffer.active;
		const lines = Array.from({ length: buffer.length }, (_, row) =>
			buffer.getLine(row)?.translateToString(true).trimEnd(),
		);
		return lines.join("\n").trim();
	}

	/** Each row's cells, for a picture. */
	get rows(): xterm.IBufferCell[][] {
		const buffer = this.#terminal.buffer.active;
		return Array.from({ length: buffer.length }, (_, row) =>
			Array.from({ length: this.#terminal.cols }, (_cell, column) => buffer.getLine(row)?.getCell(column) ?? []).flat(),
		);
	}

	/** pi draws a moment before it takes a prompt. */
	async ready(): Promise<this> {
		await this.shows(/%\/\d/);
		await sleep(500);
		return this;
	}

	async press(...keys: string[]): Promise<void> {
		for (const key of keys) {
			this.#child.stdin?.write(key);
			await sleep(40);
		}
	}

	submit(text: string): Promise<void> {
		return this.press(text, KEYS.enter);
	}

	async shows(wanted: string | RegExp): Promise<string> {
		await until(
			() => this.#has(wanted),
			() => `${wanted} on:\n${this.text}`,
		);
		return this.text;
	}

	async hides(unwanted: string | RegExp): Promise<string> {
		await until(
			() => !this.#has(unwanted),
			() => `no ${unwanted} on:\n${this.text}`,
		);
		return this.text;
	}

	resize(columns: number, rows: number): void {
		this.#terminal.resize(columns, rows);
		this.#child.send({ columns, rows });
	}

	#has(wanted: string | RegExp): boolean {
		return typeof wanted === "string" ? this.text.includes(wanted) : wanted.test(this.text);
	}
}
