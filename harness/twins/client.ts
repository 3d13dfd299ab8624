// A job as an RPC client runs it: with steering, with a follow-up, or aborted in a wait.
import { setTimeout as sleep } from "node:timers/promises";
import type { Rpc } from "../rpc.ts";
import type { Finished } from "../sandbox.ts";
import { PROMPTS } from "./job.ts";
import type { Plan } from "./plan.ts";

/** Long enough for the refusal to reach pi, and shorter than any wait. */
const INTO_THE_WAIT_MS = 400;
/** Longer than pi's first delay. */
const WATCH_AFTER_ABORT_MS = 2500;

export class Client {
	/** When pi confirmed the abort. */
	abortedAtMs: number | undefined;
	readonly #rpc: Rpc;
	readonly #way: Plan["client"];
	#sending: Promise<unknown> | undefined;

	constructor(rpc: Rpc, way: Plan["client"]) {
		this.#rpc = rpc;
		this.#way = way;
	}

	/** The first answer is streaming. It ends once the second prompt is queued behind it. */
	onAnswer(): Promise<unknown> | undefined {
		if (this.#way === "abort") return undefined;
		this.#sending ??= this.#rpc.send("prompt", { message: PROMPTS[1], streamingBehavior: this.#way });
		return this.#sending;
	}

	onRefusal(): void {
		if (this.#way !== "abort") return;
		this.#sending ??= sleep(INTO_THE_WAIT_MS)
			.then(() => this.#rpc.send("abort"))
			.then(() => {
				this.abortedAtMs = performance.now();
			});
	}

	/** In the form of a `pi -p` that has ended. */
	async run(): Promise<Finished> {
		const rpc = this.#rpc;
		await rpc.start(PROMPTS[0]);
		while (rpc.settledRuns === 0 && rpc.child.exitCode === null && !rpc.child.killed) await sleep(10);
		if (this.#way === "abort") await sleep(WATCH_AFTER_ABORT_MS);
		const { data } = await rpc.send("get_messages");
		const { messages } = data as { messages: { role: string; stopReason?: string; errorMessage?: string }[] };
		const last = messages.findLast(({ role }) => role === "assistant");
		if (last?.stopReason !== "stop") return { code: 1, stdout: "", stderr: last?.errorMessage ?? "" };
		const { text } = (await rpc.send("get_last_assistant_text")).data as { text?: string };
		return { code: 0, stdout: `${text}\n`, stderr: rpc.notices.join("\n") };
	}
}
