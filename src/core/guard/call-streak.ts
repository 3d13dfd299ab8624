import { callsOf, type Message } from "../message.ts";

/** A tool that takes this long may be waiting for something, which is no loop. */
const WAITING_MS = 1000;
const WAITS = /\b(?:sleep|wait|watch|delay|start-sleep)\b/i;
const LARGE_CALL_CHARS = 1024;

/** Counts the tool calls that a model makes again and again. */
export class CallStreak {
	#calls = "";
	#results = "";
	#earlierResults = "";
	#calledAtMs = 0;
	#cutCall = "";
	/** Replies in a row, the latest included, that made the same calls after getting the same results. */
	sameCalls = 0;
	/** Replies in a row, the latest included, that were cut inside a large call to the same tool and file. */
	cutCalls = 0;

	/** Whether the latest reply goes on with a streak that was taken for a loop. */
	resumesLoop = false;
	#flagged: string[] = [];

	/** Takes the streak for a loop. Another model that takes over gets a count of its own. */
	flag(isForAnotherModel: boolean): void {
		const flagged = [this.#calls, this.#cutCall].filter((text) => text !== "" && text !== "[]");
		if (isForAnotherModel) this.reset();
		this.#flagged = flagged;
	}

	reset(): void {
		this.#flagged = [];
		this.#calls = "";
		this.#cutCall = "";
		this.sameCalls = 0;
		this.cutCalls = 0;
	}

	onResult({ content }: Message, nowMs: number): void {
		this.#results += JSON.stringify(content);
		if (nowMs - this.#calledAtMs >= WAITING_MS) this.#calls = "";
	}

	onReply(reply: Message, nowMs: number): void {
		const calls = callsOf(reply);
		const isCut = reply.stopReason === "length" || reply.stopReason === "error";
		if (calls.length === 0 && reply.stopReason === "error") return;
		const text = JSON.stringify(calls.map((call) => [call.name, call.arguments]));
		const { name, arguments: input = {} } = calls.at(-1) ?? {};
		const cutCall = isCut && text.length >= LARGE_CALL_CHARS ? `${name} ${(input as { path?: unknown }).path}` : "";
		this.cutCalls = cutCall ? (cutCall === this.#cutCall ? this.cutCalls : 0) + 1 : 0;
		this.#cutCall = cutCall;
		this.resumesLoop = this.#flagged.includes(text) || this.#flagged.includes(cutCall);
		if (!this.resumesLoop) this.#flagged = [];
		if (reply.stopReason === "error") return;

		// A call that was stopped before it ran has no results, and keeps the streak going.
		const results = this.#results || this.#earlierResults;
		if (text !== this.#calls || calls.length === 0 || WAITS.test(text)) this.sameCalls = 1;
		else this.sameCalls = results === this.#earlierResults ? this.sameCalls + 1 : 2;
		[this.#calls, this.#earlierResults, this.#results, this.#calledAtMs] = [text, results, "", nowMs];
	}
}
