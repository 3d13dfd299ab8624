// Each protocol that pi speaks, as far as a fault matrix needs it: a reply, a reply that breaks off, and an error.
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { createServer as createHttp2Server } from "node:http2";
import type { AddressInfo, Socket } from "node:net";
import { buffer } from "node:stream/consumers";
import { crc32, zstdDecompressSync } from "node:zlib";
import { WebSocketServer } from "ws";

export type Move =
	| { text: string; ending?: "cut" | "hang" | "left open" }
	| { status: number; message: string; code?: string; headers?: Record<string, string> };

export interface Heard {
	body: string;
	headers: string;
	atMs: number;
}

type Frame = Record<string, unknown>;

export interface Protocol {
	api: string;
	/** Those that carry the text, and those that close the reply. */
	frames(text: string): [Frame[], Frame[]];
	via?: "http2" | "websocket";
	key?(name: string): string;
	provider?: object;
}

const chat: Protocol["frames"] = (content) => [
	[{ id: "r", choices: [{ index: 0, delta: { content } }] }],
	[{ id: "r", choices: [{ index: 0, delta: {}, finish_reason: "stop" }] }],
];

const responses: Protocol["frames"] = (text) => {
	const item = { type: "message", id: "msg_r", role: "assistant", content: [{ type: "output_text", text }] };
	return [
		[
			{ type: "response.output_item.added", output_index: 0, item: { ...item, content: [] } },
			{ type: "response.output_text.delta", output_index: 0, delta: text },
		],
		[
			{ type: "response.output_item.done", output_index: 0, item },
			{ type: "response.completed", response: { id: "r", status: "completed", output: [item] } },
		],
	];
};

const messages: Protocol["frames"] = (text) => [
	[
		{ type: "message_start", message: { id: "r", usage: {} } },
		{ type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
		{ type: "content_block_delta", index: 0, delta: { type: "text_delta", text } },
	],
	[
		{ type: "content_block_stop", index: 0 },
		{ type: "message_delta", delta: { stop_reason: "end_turn" }, usage: {} },
		{ type: "message_stop" },
	],
];

const google: Protocol["frames"] = (text) => [
	[{ candidates: [{ content: { parts: [{ text }] } }] }],
	[{ candidates: [{ content: { parts: [] }, finishReason: "STOP" }] }],
];

const interactions: Protocol["frames"] = (text) => [
	[
		{ event_type: "step.start", index: 0, step: { type: "model_output" } },
		{ event_type: "step.delta", index: 0, delta: { type: "text", text } },
	],
	[
		{ event_type: "step.stop", index: 0 },
		{ event_type: "interaction.completed", interaction: { id: "r", status: "completed" } },
	],
];

const converse: Protocol["frames"] = (text) => [
	[
		{ event: "messageStart", role: "assistant" },
		{ event: "contentBlockDelta", contentBlockIndex: 0, delta: { text } },
	],
	[
		{ event: "contentBlockStop", contentBlockIndex: 0 },
		{ event: "messageStop", stopReason: "end_turn" },
	],
];

const codexKey = (name: string): string =>
	`e30.${btoa(JSON.stringify({ "https://api.openai.com/auth": { chatgpt_account_id: name } }))}.${name}`;

export const PROTOCOLS: Record<string, Protocol> = {
	"chat completions": { api: "openai-completions", frames: chat },
	responses: { api: "openai-responses", frames: responses },
	Azure: { api: "azure-openai-responses", frames: responses },
	"Codex over SSE": { api: "openai-codex-responses", frames: responses, key: codexKey },
	"Codex on a WebSocket": { api: "openai-codex-responses", frames: responses, key: codexKey, via: "websocket" },
	Anthropic: { api: "anthropic-messages", frames: messages },
	Gemini: { api: "google-generative-ai", frames: google },
	Vertex: { api: "google-vertex", frames: google },
	"Google's interactions": { api: "google-interactions", frames: interactions, provider: { authHeader: true } },
	Bedrock: { api: "bedrock-converse-stream", frames: converse, via: "http2" },
	Mistral: { api: "mistral-conversations", frames: chat },
};

/** One message of AWS's binary event stream. */
export function awsFrame(headers: Record<string, string>, payload: object): Buffer {
	const u32 = (value: number): Buffer => Buffer.from(new Uint32Array([value]).buffer).reverse();
	const head = Buffer.concat(
		Object.entries(headers).map(([name, value]) =>
			Buffer.from([name.length, ...Buffer.from(name), 7, 0, value.length, ...Buffer.from(value)]),
		),
	);
	const body = Buffer.from(JSON.stringify(payload));
	const prelude = Buffer.concat([u32(head.length + body.length + 16), u32(head.length)]);
	const message = Buffer.concat([prelude, u32(crc32(prelude)), head, body]);
	return Buffer.concat([message, u32(crc32(message))]);
}

function encoded({ event, ...frame }: Frame): Buffer | string {
	if (event) return awsFrame({ ":message-type": "event", ":event-type": String(event) }, frame);
	return `${frame.type ? `event: ${frame.type}\n` : ""}data: ${JSON.stringify(frame)}\n\n`;
}

/** Serves one protocol on loopback. `script` is given each request, and all so far. */
export async function serveProtocol(
	protocol: Protocol,
	script: (request: Heard, heard: Heard[]) => Move,
): Promise<{ url: string; heard: Heard[]; stop(): void }> {
	const heard: Heard[] = [];
	const moveFor = (body: string, headers: object): Move => {
		heard.push({ body, headers: JSON.stringify(headers), atMs: performance.now() });
		return script(heard.at(-1) as Heard, heard);
	};
	const framesOf = ({ text, ending }: { text: string; ending?: string }): Frame[] =>
		protocol
			.frames(text)
			.slice(0, ending === "cut" || ending === "hang" ? 1 : 2)
			.flat();

	async function onRequest(request: IncomingMessage, response: ServerResponse): Promise<void> {
		const bytes = await buffer(request);
		const isPacked = request.headers["content-encoding"] === "zstd";
		const move = moveFor(String(isPacked ? zstdDecompressSync(bytes) : bytes), request.headers);
		if ("status" in move) {
			const { status, headers, ...error } = move;
			const body = protocol.via === "http2" ? error : { error };
			return void response
				.writeHead(status, { "content-type": "application/json", ...headers })
				.end(JSON.stringify(body));
		}
		response.writeHead(200, { "content-type": "text/event-stream" });
		for (const frame of framesOf(move)) response.write(encoded(frame));
		if (move.ending === undefined || move.ending === "cut") response.end();
	}

	const server = protocol.via === "http2" ? createHttp2Server(onRequest as never) : createServer(onRequest);
	if (protocol.via === "websocket") {
		new WebSocketServer({ server: server as never }).on("connection", (socket, { headers }) =>
			socket.on("message", (data) => {
				const move = moveFor(String(data), headers);
				const frames =
					"status" in move
						? [
								{
									type: "error",
									status: move.status,
									headers: move.headers,
									error: { message: move.message, code: move.code },
								},
							]
						: framesOf(move);
				for (const frame of frames) socket.send(JSON.stringify(frame));
				if ("text" in move && move.ending === "cut") socket.close();
			}),
		);
	}
	const sockets: Socket[] = [];
	server.on("connection", (socket: Socket) => sockets.push(socket));
	await once(server.listen(0, "127.0.0.1"), "listening");
	const stop = (): void => {
		for (const socket of sockets) socket.destroy();
		server.close();
	};
	return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, heard, stop };
}
