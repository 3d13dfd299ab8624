// Each protocol that pi speaks, served on loopback: a reply, one that breaks off, and an error.
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { createServer as createHttp2Server } from "node:http2";
import type { AddressInfo, Socket } from "node:net";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { crc32, zstdDecompressSync } from "node:zlib";
import { WebSocketServer } from "ws";
import {
	chat,
	converse,
	type Dialect,
	type Frame,
	google,
	interactions,
	messages,
	responses,
	type Said,
} from "./frames.ts";

export type Move =
	/** `pauseMs`, `after` and an `error` come before the frames that close the reply. */
	| (Said & { ending?: "cut" | "hang" | "left open"; pauseMs?: number; after?: Promise<unknown>; error?: string })
	| { status: number; message: string; code?: string; headers?: Record<string, string> }
	| { reset: true };

export interface Heard {
	url: string;
	body: string;
	headers: string;
	atMs: number;
}

export interface Protocol {
	api: string;
	dialect: Dialect;
	via?: "http2" | "websocket";
	key?(name: string): string;
	provider?: object;
}

const codexKey = (name: string): string =>
	`e30.${btoa(JSON.stringify({ "https://api.openai.com/auth": { chatgpt_account_id: name } }))}.${name}`;

export const PROTOCOLS: Record<string, Protocol> = {
	"chat completions": { api: "openai-completions", dialect: chat },
	responses: { api: "openai-responses", dialect: responses },
	Azure: { api: "azure-openai-responses", dialect: responses },
	"Codex over SSE": { api: "openai-codex-responses", dialect: responses, key: codexKey },
	"Codex on a WebSocket": { api: "openai-codex-responses", dialect: responses, key: codexKey, via: "websocket" },
	Anthropic: { api: "anthropic-messages", dialect: messages },
	Gemini: { api: "google-generative-ai", dialect: google },
	Vertex: { api: "google-vertex", dialect: google },
	"Google's interactions": { api: "google-interactions", dialect: interactions, provider: { authHeader: true } },
	Bedrock: { api: "bedrock-converse-stream", dialect: converse, via: "http2" },
	Mistral: { api: "mistral-conversations", dialect: chat },
};

/** Keeps the AWS client from retrying by itself, and from looking for credentials elsewhere. */
export const AWS_ENV = { AWS_REGION: "us-east-1", AWS_MAX_ATTEMPTS: "1", AWS_EC2_METADATA_DISABLED: "true" };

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

function encoded({ event, exception, ...frame }: Frame): Buffer | string {
	if (exception) return awsFrame({ ":message-type": "exception", ":exception-type": String(exception) }, frame);
	if (event) return awsFrame({ ":message-type": "event", ":event-type": String(event) }, frame);
	return `${frame.type ? `event: ${frame.type}\n` : ""}data: ${JSON.stringify(frame)}\n\n`;
}

/** Serves one protocol on loopback. `script` is given each request, and all so far. Any GET is answered with `listing`. */
export async function serveProtocol(
	protocol: Protocol,
	script: (request: Heard, heard: Heard[]) => Move,
	listing: object = {},
): Promise<{ url: string; heard: Heard[]; stop(): void }> {
	const heard: Heard[] = [];
	const moveFor = (body: string, { url = "", headers }: IncomingMessage): Move => {
		heard.push({ url, body, headers: JSON.stringify(headers), atMs: performance.now() });
		return script(heard.at(-1) as Heard, heard);
	};
	async function stream(move: Extract<Move, Said>, send: (frame: Frame) => void): Promise<void> {
		const [content, closing] = protocol.dialect.frames(move);
		content.forEach(send);
		if (move.pauseMs) await sleep(move.pauseMs);
		await move.after;
		if (move.error) send(protocol.dialect.error(move.error));
		else if (move.ending !== "cut" && move.ending !== "hang") closing.forEach(send);
	}

	async function onRequest(request: IncomingMessage, response: ServerResponse): Promise<void> {
		if (request.method === "GET") return void response.end(JSON.stringify(listing));
		// A client that is killed sends only part of its request.
		const bytes = await buffer(request).catch(() => undefined);
		if (!bytes || !request.complete) return;
		const isPacked = request.headers["content-encoding"] === "zstd";
		const move = moveFor(String(isPacked ? zstdDecompressSync(bytes) : bytes), request);
		if ("reset" in move) return void response.destroy(new Error("reset"));
		if ("status" in move) {
			const { status, headers, ...error } = move;
			const body = protocol.via === "http2" ? error : { error };
			return void response
				.writeHead(status, { "content-type": "application/json", ...headers })
				.end(JSON.stringify(body));
		}
		response.writeHead(200, { "content-type": "text/event-stream" });
		await stream(move, (frame) => response.write(encoded(frame)));
		if (move.ending === undefined || move.ending === "cut") response.end();
	}

	const server = protocol.via === "http2" ? createHttp2Server(onRequest as never) : createServer(onRequest);
	if (protocol.via === "websocket") {
		new WebSocketServer({ server: server as never }).on("connection", (socket, request) =>
			socket.on("message", async (data) => {
				const move = moveFor(String(data), request);
				const send = (frame: Frame): void => socket.send(JSON.stringify(frame));
				if ("reset" in move) return socket.terminate();
				if ("status" in move)
					return send({
						type: "error",
						status: move.status,
						headers: move.headers,
						error: { message: move.message, code: move.code },
					});
				await stream(move, send);
				if (move.ending === "cut") socket.close();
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
