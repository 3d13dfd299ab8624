import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text as readText } from "node:stream/consumers";
import { httpError, type Reply } from "./replies.ts";

export interface WireMessage {
	role: string;
	content: unknown;
}

export interface Received {
	model: string;
	/** How many requests this model had before. */
	index: number;
	atMs: number;
	repliedAtMs?: number;
	text: string;
	headers: IncomingMessage["headers"];
	/** The credential that it carried. */
	key?: string;
	body: { messages: WireMessage[]; tools?: unknown[]; reasoning_effort?: string };
	/** The messages without the system prompt. */
	conversation: WireMessage[];
	reply?: Reply;
}

/** A list is played in order, and its last reply is repeated. */
export type Script = Reply | Reply[] | ((request: Received) => Reply);

export const MAX_OUTPUT_TOKENS = 4000;

type Frame = [event: string | undefined, data: object | string];

/** Scripted models on loopback, in OpenAI's chat format and in Anthropic's. */
export class Provider {
	readonly requests: Received[] = [];
	readonly scripts: Record<string, Script>;
	/** Off for long runs, where every body together would not fit in memory. */
	keepsBodies = true;
	url = "";
	readonly #counts = new Map<string, number>();
	readonly #server = createServer((request, response) => {
		this.#serve(request, response).catch(() => response.destroy());
	});

	constructor(scripts: Record<string, Script>) {
		this.scripts = scripts;
	}

	async start(): Promise<this> {
		await once(this.#server.listen(0, "127.0.0.1"), "listening");
		this.url = `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
		return this;
	}

	dropConnections(): void {
		this.#server.closeAllConnections();
	}

	stop(): void {
		this.#server.close();
		this.dropConnections();
	}

	async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
		const text = await readText(request);
		const atMs = performance.now();
		const body = text.startsWith("{") ? JSON.parse(text) : {};
		const model: string = body.model ?? "*";
		const index = this.#counts.get(model) ?? 0;
		this.#counts.set(model, index + 1);
		const conversation = (body.messages ?? []).filter(
			({ role }: WireMessage) => role !== "system" && role !== "developer",
		);
		const { headers } = request;
		const key = String(headers["x-api-key"] ?? headers.authorization?.replace("Bearer ", ""));
		const received: Received = { model, index, atMs, text, headers, key, body, conversation };
		this.requests.push(received);

		const script = this.scripts[model] ?? this.scripts["*"] ?? httpError(404, `No such model: ${model}`);
		const reply =
			typeof script === "function" ? script(received) : (([script].flat()[index] ?? [script].flat().at(-1)) as Reply);
		received.reply = reply;
		if (!this.keepsBodies) Object.assign(received, { text: "", body: {}, conversation: [] });
		await reply.after;
		received.repliedAtMs = performance.now();
		if (reply.unreachable) return void request.socket.destroy();
		if (reply.raw)
			return void response
				.writeHead(reply.raw.status, { "content-type": "application/json", ...reply.headers })
				.end(reply.raw.body);

		response.writeHead(200, { "content-type": "text/event-stream", ...reply.headers });
		const usage = {
			input: reply.inputTokens ?? Math.round(text.length / 4),
			output: reply.ending === "limit" ? MAX_OUTPUT_TOKENS : 10,
		};
		const frames = (request.url?.includes("/messages") ? anthropicFrames : openAiFrames)(
			reply,
			`id${this.requests.length}`,
			usage,
		);
		const isCut = reply.ending === "drop" || reply.ending === "hang";
		// In both formats the last two frames close the reply.
		for (const [event, data] of isCut ? frames.slice(0, -2) : frames) {
			response.write(
				`${event ? `event: ${event}\n` : ""}data: ${typeof data === "string" ? data : JSON.stringify(data)}\n\n`,
			);
		}
		if (!isCut) return void response.end();
		const timer = setInterval(
			() => (reply.ending === "drop" ? response.destroy() : response.write(": keep-alive\n\n")),
			25,
		);
		response.on("close", () => clearInterval(timer));
	}
}

interface Usage {
	input: number;
	output: number;
}

function stopReason({ ending, call }: Reply, [stop, length, tool, filter]: string[]): string | undefined {
	if (ending === "limit" || ending === "short_limit") return length;
	if (ending === "filter") return filter;
	return call || ending === "tool_stop" ? tool : stop;
}

function openAiFrames(reply: Reply, id: string, usage: Usage): Frame[] {
	if (reply.streamError) return [[undefined, { error: { message: reply.streamError } }]];
	const { thinking, text, call } = reply;
	const toolCall = call && {
		index: 0,
		id,
		type: "function",
		function: { name: call.name, arguments: JSON.stringify(call.input) },
	};
	const deltas = [
		{ role: "assistant" },
		thinking && { reasoning_content: thinking },
		text && { content: text },
		toolCall && { tool_calls: [toolCall] },
	];
	const closing = {
		choices: [
			{ index: 0, delta: {}, finish_reason: stopReason(reply, ["stop", "length", "tool_calls", "content_filter"]) },
		],
		usage: { prompt_tokens: usage.input, completion_tokens: usage.output, cost: reply.reportedUsd },
	};
	return [
		...deltas.filter(Boolean).map((delta): Frame => [undefined, { id, choices: [{ index: 0, delta }] }]),
		[undefined, closing],
		[undefined, "[DONE]"],
	];
}

function anthropicFrames(reply: Reply, id: string, usage: Usage): Frame[] {
	const frame = (type: string, fields: object = {}): Frame => [type, { type, ...fields }];
	const opening = frame("message_start", {
		message: { id, role: "assistant", content: [], usage: { input_tokens: usage.input } },
	});
	if (reply.streamError) return [opening, frame("error", { error: { type: "api_error", message: reply.streamError } })];
	const { thinking, text, call } = reply;
	const blocks: [start: object, delta: object][] = [];
	if (thinking)
		blocks.push([
			{ type: "thinking", thinking: "", signature: "signed" },
			{ type: "thinking_delta", thinking },
		]);
	if (text)
		blocks.push([
			{ type: "text", text: "" },
			{ type: "text_delta", text },
		]);
	if (call)
		blocks.push([
			{ type: "tool_use", id, name: call.name, input: {} },
			{ type: "input_json_delta", partial_json: JSON.stringify(call.input) },
		]);
	return [
		opening,
		...blocks.flatMap(([content_block, delta], index) => [
			frame("content_block_start", { index, content_block }),
			frame("content_block_delta", { index, delta }),
			frame("content_block_stop", { index }),
		]),
		frame("message_delta", {
			delta: { stop_reason: stopReason(reply, ["end_turn", "max_tokens", "tool_use", "refusal"]) },
			usage: { output_tokens: usage.output },
		}),
		frame("message_stop"),
	];
}
