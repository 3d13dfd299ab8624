// What a scripted model can do in answer to a request.

export interface Reply {
	text?: string;
	thinking?: string;
	call?: { name: string; input: object };
	/** How the stream ends, if not in the ordinary way. `short_limit` is a length stop well under the model's limit. */
	ending?: "limit" | "short_limit" | "tool_stop" | "filter" | "drop" | "hang";
	streamError?: string;
	/** A whole HTTP response, in place of a stream. */
	raw?: { status: number; body: string | Buffer };
	/** Closes the socket without a response. */
	unreachable?: boolean;
	headers?: Record<string, string>;
	/** The reply is held back until this resolves. */
	after?: Promise<unknown>;
	inputTokens?: number;
	/** The cost that a gateway names in its usage. */
	reportedUsd?: number;
}

export const DONE = "All done.";
export const done: Reply = { text: DONE };
export const blank: Reply = {};

export function shell(command: string): Reply {
	return { call: { name: "bash", input: { command } } };
}

export function httpError(status: number, error: string | object, headers: Record<string, string> = {}): Reply {
	return {
		raw: { status, body: JSON.stringify({ error: typeof error === "string" ? { message: error } : error }) },
		headers,
	};
}

export function throttle(retryAfterSeconds?: number): Reply {
	const headers: Record<string, string> = retryAfterSeconds ? { "retry-after": String(retryAfterSeconds) } : {};
	return httpError(429, "Too many requests", headers);
}

export function spentFor(seconds: number): Reply {
	return httpError(429, { type: "usage_limit_reached", resets_in_seconds: seconds });
}

export const overload: Reply = httpError(503, "Service overloaded");
export const noCredit: Reply = httpError(429, { message: "Your balance is empty", type: "insufficient_quota" });
export const forbidden: Reply = httpError(403, "Forbidden");
export const badRequest: Reply = httpError(400, "Invalid schema for function 'bash'");
export const wrongKey: Reply = httpError(401, "Invalid API key");
export const overflow: Reply = httpError(400, "prompt is too long: 210000 tokens > 200000 maximum");
export const http2: Reply = { streamError: "stream error: stream ID 7; PROTOCOL_ERROR; received from peer" };
export const hang: Reply = { ending: "hang" };

export function repeat(count: number, reply: Reply): Reply[] {
	return Array.from({ length: count }, () => reply);
}
