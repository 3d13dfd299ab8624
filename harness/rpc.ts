import type { ChildProcess } from "node:child_process";
import { until } from "./until.ts";

export interface RpcEvent {
	type: string;
	[field: string]: unknown;
}

/** A client of `pi --mode rpc`. */
export class Rpc {
	readonly child: ChildProcess;
	readonly events: RpcEvent[] = [];
	stderr = "";
	settledRuns = 0;
	#lastId = 0;

	constructor(child: ChildProcess) {
		this.child = child;
		let partial = "";
		child.stdout?.setEncoding("utf8").on("data", (chunk: string) => {
			const lines = (partial + chunk).split("\n");
			partial = lines.pop() ?? "";
			for (const event of lines.map((line): RpcEvent => JSON.parse(line))) {
				if (event.type === "agent_settled") this.settledRuns++;
				this.events.push(event);
			}
		});
		child.stderr?.setEncoding("utf8").on("data", (chunk: string) => {
			this.stderr += chunk;
		});
	}

	get notices(): string[] {
		return this.events.filter(({ method }) => method === "notify").map(({ message }) => String(message));
	}

	/** The text that the footer has now under this key. */
	status(key: string): unknown {
		return this.events.findLast(({ statusKey }) => statusKey === key)?.statusText;
	}

	send(type: string, fields: object = {}): Promise<RpcEvent> {
		const id = `call-${++this.#lastId}`;
		this.child.stdin?.write(`${JSON.stringify({ ...fields, type, id })}\n`);
		return until(
			() => this.events.findLast((event) => event.id === id),
			() => this.stderr,
		);
	}

	/** Starts a run, and returns once pi has taken the prompt. */
	start(message = "Go."): Promise<RpcEvent> {
		return this.send("prompt", { message });
	}

	/** Runs a prompt until pi settles. */
	async run(message = "Go."): Promise<void> {
		const before = this.settledRuns;
		await this.start(message);
		await this.settled(before + 1);
	}

	async settled(runs = 1): Promise<void> {
		await until(
			() => this.settledRuns >= runs,
			() => this.stderr,
		);
	}

	/** Resolves with the countdown once a wait is under way. */
	waiting(): Promise<unknown> {
		return until(
			() => this.status("resilience.wait"),
			() => this.stderr,
		);
	}

	/** Runs a slash command, and returns what it says. */
	async command(text: string): Promise<string> {
		await this.send("get_state");
		const before = this.notices.length;
		await this.start(text);
		return this.notices.slice(before).join("\n");
	}
}
