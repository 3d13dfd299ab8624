// Some servers, such as Mistral's, send `content` as a list of typed parts. pi's adapter for OpenAI's format adds the
// list to its text, where it reads "[object Object]".

import type { AssistantMessage } from "@earendil-works/pi-ai";
import { textOf } from "../../core/message.ts";

export interface Delta {
	content?: unknown;
	tool_calls?: unknown;
}

function textIn(content: unknown): string {
	if (typeof content === "string") return content;
	if (Array.isArray(content)) return content.map(textIn).join("");
	const { type, text } = Object(content);
	return isThinking(type) || typeof text !== "string" ? "" : text;
}

function isThinking(type: unknown): boolean {
	return typeof type === "string" && /thinking|reasoning/.test(type);
}

function thinkingIn(content: unknown): string {
	const parts = Array.isArray(content) ? content.map(Object) : [];
	return parts.map(({ type, thinking, text }) => (isThinking(type) ? textIn(thinking ?? text) : "")).join("");
}

/** The reply with the text and the thinking that the parts hold. Nothing means that pi has read the reply rightly. */
export function withTypedParts(reply: AssistantMessage, deltas: readonly Delta[]): AssistantMessage | undefined {
	const isMisread = deltas.some(({ content }) => Array.isArray(content)) && textOf(reply).includes("[object Object]");
	if (!isMisread) return undefined;
	const text = deltas.map(({ content }) => textIn(content)).join("");
	const known = reply.content.filter(({ type }) => type === "thinking");
	const thinking = known.length > 0 ? "" : deltas.map(({ content }) => thinkingIn(content)).join("");
	const content: AssistantMessage["content"] = [
		...known,
		...(thinking ? [{ type: "thinking" as const, thinking }] : []),
		...(text ? [{ type: "text" as const, text }] : []),
		...reply.content.filter(({ type }) => type === "toolCall"),
	];
	return { ...reply, content };
}
