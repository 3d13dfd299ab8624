// The short conversations that probes carry.
import { blocksOf, callsOf, isSentReply, type Message, textOf, toolsOf, withBlocks } from "../message.ts";

const CLIPPED_CHARS = 80;

const said = (text: string): Message => ({ role: "user", content: [{ type: "text", text }], timestamp: 0 });
const isSystem = ({ role }: Message): boolean => role === "system";

export const SHORT_MESSAGE: Message = said("Reply with OK.");

/** An image costs about the same whatever its bytes, and is a suspect of its own. */
export function charsOf(history: readonly Message[]): number {
	return JSON.stringify(history, (key, value) => (key === "data" || key === "details" || key === "usage" ? "" : value))
		.length;
}

/** The request's tools, under a system prompt of a few words. */
export function withTools(history: readonly Message[], messages: readonly Message[], only?: Set<unknown>): Message[] {
	const toolsAdded = toolsOf(history).filter(({ name }) => !only || only.has(name));
	return [{ role: "system", content: "Be brief.", toolsAdded, timestamp: 0 }, ...messages];
}

export function systemPromptOf(history: readonly Message[]): Message[] {
	return [...history.filter(isSystem), SHORT_MESSAGE];
}

/** The last reply and what follows it, which no answered request has held. */
export function newPartOf(history: readonly Message[]): Message[] {
	const start = history.findLastIndex(isSentReply);
	const part = history.slice(Math.max(0, start)).filter((message) => !isSystem(message));
	const called = new Set(part.flatMap(callsOf).map(({ name }) => name));
	return withTools(history, start < 0 ? part : [SHORT_MESSAGE, ...part], called);
}

/** What the user has said since the last reply, without any image. */
export function promptOf(history: readonly Message[]): Message[] {
	const prompts = history.slice(history.findLastIndex(isSentReply) + 1).filter(({ role }) => role === "user");
	return prompts.length > 0 ? [said(prompts.map(textOf).join("\n"))] : [];
}

/** Every message, call, image and signature, with next to none of the text. */
export function skeletonOf(history: readonly Message[]): Message[] {
	const clipped = history
		.filter((message) => !isSystem(message) && blocksOf(message).length > 0)
		.map((message) =>
			withBlocks(message, (block) => {
				if (block.type === "toolCall") return { ...block, arguments: {} };
				return block.text ? { ...block, text: block.text.slice(0, CLIPPED_CHARS).toWellFormed() } : block;
			}),
		);
	return withTools(history, clipped);
}

/** As large as the part, with nothing in it to object to. */
export function fillerFor(part: readonly Message[]): Message[] {
	const chars = charsOf(part);
	return [said(`Reply with OK.${" and so on 17".repeat(Math.ceil(chars / 13))}`)];
}
