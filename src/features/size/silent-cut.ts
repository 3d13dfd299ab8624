// Ollama and LM Studio cut a prompt to their window, and answer as if nothing had happened. Only their count of the
// prompt shows it. A count that is merely odd proves nothing, so each test here needs the window that they state.
import { type Block, blocksOf, isSentReply, type Message, toolsOf } from "../../core/message.ts";
import { tokensAtMost } from "../../core/tokens.ts";

const CHARS_PER_TOKEN = 4;
/** No tokenizer counts less than the first, or more than the second, for each token of pi's estimate. */
const LEAST_SCALE = 0.6;
const MOST_SCALE = 6;
/** A prompt that is cut to the window is counted within a few tokens of it. */
const WINDOW_SLACK_TOKENS = 4;
/** What pi's estimate gives an image, and the most that a local model counts for one. */
const IMAGE_TOKENS = { estimated: 1200, most: 4096 };
/** What a chat template adds to a message. */
const MOST_FRAME_TOKENS = 32;

/** A request, and the server's count of it. */
export interface Count {
	tokens: number;
	history: readonly Message[];
}

export function standsAtWindow(tokens: number, windowTokens: number): boolean {
	return tokens <= windowTokens && tokens >= windowTokens - WINDOW_SLACK_TOKENS;
}

/** `before` is the latest request that was whole. */
export function isCut(now: Count, before: Count | undefined, windowTokens: number): boolean {
	if (standsAtWindow(now.tokens, windowTokens)) return true;
	if (!before || now.tokens > windowTokens) return false;
	return hasRisenTooLittle(now, before) && before.tokens + addedAtMost(now, before) > windowTokens;
}

/** A history that another extension has pruned has not grown, and so cannot have risen too little. */
export function hasRisenTooLittle(now: Count, before: Count): boolean {
	const addedChars = packedText(now.history).length - packedText(before.history).length;
	const riseTokens = now.tokens - before.tokens + droppedThinkingAtMost(now, before);
	return addedChars > 0 && riseTokens < (LEAST_SCALE * addedChars) / CHARS_PER_TOKEN;
}

/** The server's tokens for each of pi's estimate. The request that was cut was over the window, whatever that says. */
export function scaleShown(cut: Count, before: Count | undefined, windowTokens: number): number {
	const least = (1.05 * windowTokens) / estimatedTokens(cut.history);
	return Math.min(MOST_SCALE, Math.max(before ? scaleOf(before) : 1, least));
}

function addedAtMost(now: Count, before: Count): number {
	const added = now.history.slice(before.history.length);
	const text = textOf(added) + thinkingOf(added);
	const byScale = (1.1 * scaleOf(before) * text.length) / CHARS_PER_TOKEN;
	return Math.max(byScale, tokensAtMost(text)) + imagesIn(added) * IMAGE_TOKENS.most + added.length * MOST_FRAME_TOKENS;
}

/** Qwen's templates drop the earlier thinking at a new prompt. pi sends a tool's image as a prompt too. */
function droppedThinkingAtMost(now: Count, before: Count): number {
	const added = now.history.slice(before.history.length);
	if (!added.some(({ role }) => role === "user") && imagesIn(added) === 0) return 0;
	const promptAt = before.history.findLastIndex(({ role }) => role === "user");
	return before.history.slice(promptAt + 1).reduce((sum, reply) => {
		const thinking = thinkingOf([reply]);
		return sum + (thinking ? Math.max(reply.usage?.output ?? 0, tokensAtMost(thinking)) : 0);
	}, 0);
}

function scaleOf({ tokens, history }: Count): number {
	return Math.min(MOST_SCALE, Math.max(LEAST_SCALE, tokens / estimatedTokens(history)));
}

/** As pi estimates it, with thinking and images. */
function estimatedTokens(history: readonly Message[]): number {
	const chars = textOf(history).length + thinkingOf(history).length;
	return chars / CHARS_PER_TOKEN + imagesIn(history) * IMAGE_TOKENS.estimated;
}

function sentBlocks(messages: readonly Message[]): Block[] {
	return messages.filter((message) => message.role !== "assistant" || isSentReply(message)).flatMap(blocksOf);
}

function textOf(messages: readonly Message[]): string {
	const sections = Object.values(Object.assign({}, ...messages.map((message) => message.sections)));
	const tools = toolsOf(messages).map((tool) => JSON.stringify(tool));
	const written = sentBlocks(messages).map((block) => block.text ?? JSON.stringify(block.arguments) ?? "");
	return [...sections, ...tools, ...written].join("");
}

/** Tokenizers pack a run of one character, such as padding, into very few tokens. */
function packedText(messages: readonly Message[]): string {
	return textOf(messages).replace(/(.)\1{3,}/gs, "$1$1");
}

function thinkingOf(messages: readonly Message[]): string {
	return sentBlocks(messages)
		.map(({ thinking = "" }) => thinking)
		.join("");
}

function imagesIn(messages: readonly Message[]): number {
	return sentBlocks(messages).filter(({ type }) => type === "image").length;
}
