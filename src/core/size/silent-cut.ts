// Some servers cut a prompt to their window and answer. Only their count of the input shows it, and some count oddly.
import { blocksOf, fillerReply, isSentReply, type Message, toolsOf } from "../message.ts";
import { said } from "../probe-messages.ts";
import { scrambled } from "./filler.ts";
import { tokensAtMost } from "./tokens.ts";

/** No window is so small that a cut leaves less. */
const SMALLEST_COUNT_TOKENS = 1000;
/** Of pi's estimate: no tokenizer counts less than the first, or more than the second. */
const [LEAST_SHARE, MOST_SHARE] = [0.6, 6];
/** What a template adds or a count leaves out. */
const SLACK_TOKENS = 16;
const FILLER_MESSAGE_CHARS = 600;
/** Of the request. Together they stay under three times its size. */
const FILLER_SHARES = [1.15, 1.6];

/** A request, and the provider's count of it. */
export interface Count {
	tokens: number;
	history: readonly Message[];
}

/** What is kept of a request that was whole. */
export interface Anchor {
	tokens: number;
	messages: number;
	estimate: number;
}

/** Without thinking and images, which servers count in ways of their own, and without the runs that they pack. */
function countedText(history: readonly Message[]): string {
	const parts = history.flatMap((message) =>
		message.role === "assistant" && !isSentReply(message)
			? []
			: blocksOf(message).map((block) => block.text ?? JSON.stringify(block.arguments) ?? ""),
	);
	const sections = Object.values(Object.assign({}, ...history.map((message) => message.sections)));
	const tools = toolsOf(history).map((tool) => JSON.stringify(tool));
	return [...sections, ...tools, ...parts].join("").replace(/(.)\1{3,}/gs, "$1$1");
}

export const estimateOf = (history: readonly Message[]): number => countedText(history).length / 4;

export function isPlausible({ tokens }: Count): boolean {
	return tokens >= SMALLEST_COUNT_TOKENS;
}

/** By the estimate, for a conversation that has only been added to. */
export function addedTokens({ history }: Count, before: Anchor | undefined): number | undefined {
	return before && history.length > before.messages ? estimateOf(history.slice(before.messages)) : undefined;
}

/** What was added, if the count has risen by about as much. Most turns are so, and then only what is new is read. */
function countedAddition(now: Count, before: Anchor | undefined): number | undefined {
	const [added, rise] = [addedTokens(now, before), now.tokens - (before?.tokens ?? 0)];
	return added !== undefined && rise > 0 && rise >= LEAST_SHARE * added - SLACK_TOKENS ? added : undefined;
}

export function anchorOf(now: Count, before?: Anchor): Anchor {
	const added = countedAddition(now, before);
	const estimate = before && added !== undefined ? before.estimate + added : estimateOf(now.history);
	return { tokens: now.tokens, messages: now.history.length, estimate };
}

/** Whether the count has stalled while the conversation grew; or, with none before it, is round or far too low. */
export function hasStalled(now: Count, before: Anchor | undefined): boolean {
	if (countedAddition(now, before) !== undefined) return false;
	const estimate = estimateOf(now.history);
	if (now.tokens > MOST_SHARE * estimate) return false;
	const growth = before ? estimate - before.estimate : 0;
	if (before && growth > 0) {
		const least = Math.max(1, LEAST_SHARE * growth - SLACK_TOKENS);
		return now.tokens - before.tokens + droppedThinkingTokens(now, before) < least;
	}
	const power = 2 ** Math.round(Math.log2(now.tokens));
	return (
		(power >= 2048 && Math.abs(now.tokens - power) <= 4 && estimate > 1.05 * power) ||
		now.tokens < LEAST_SHARE * estimate - SMALLEST_COUNT_TOKENS
	);
}

/** At a new prompt, servers stop counting the thinking of the turns before it. */
function droppedThinkingTokens(now: Count, { messages }: Anchor): number {
	const history = now.history.slice(0, messages);
	if (!now.history.slice(messages).some(({ role }) => role === "user" || role === "custom")) return 0;
	const thoughtful = history
		.slice(history.findLastIndex(({ role }) => role === "user"))
		.filter((message) => blocksOf(message).some(({ type }) => type === "thinking"));
	return thoughtful.reduce((sum, { usage }) => sum + (usage?.output ?? 0), 0);
}

/** The provider's tokens for each of the estimate, going by a request that was not cut. */
function scaleOf(whole: Anchor | undefined): number {
	return whole ? Math.min(MOST_SHARE, Math.max(LEAST_SHARE, whole.tokens / whole.estimate)) : 1;
}

/** Whether a request can have been over this window, and its count fails to show that it was whole. */
export function mayBeCutAt(windowTokens: number, now: Count, before: Anchor | undefined): boolean {
	if (now.tokens > windowTokens) return false;
	if (now.tokens >= windowTokens - 4) return true;
	const [text, scale] = [countedText(now.history), scaleOf(before)];
	const growth = text.length / 4 - (before ? before.estimate : 0);
	const known = before?.tokens ?? 0;
	const most = known + Math.max(1.1 * scale * growth, growth > 0 ? tokensAtMost(text.slice(-4 * growth)) : 0);
	// The oldest message goes first, and it may be short.
	const first = now.history
		.filter(({ role }) => role !== "system")
		.slice(0, -1)
		.slice(0, 1);
	const isNear = now.tokens + scale * estimateOf(first) + SLACK_TOKENS > windowTokens;
	return most > windowTokens && (isNear || now.tokens < known + (before ? 0.9 : 0.8) * scale * growth);
}

/** What a cut request shows of the tokenizer: it was over the window, whatever the estimate says. */
export function scaleShown(windowTokens: number, before: Anchor | undefined, estimate: number): number {
	return Math.min(MOST_SHARE, Math.max(scaleOf(before), (1.05 * windowTokens) / estimate));
}

/**
 * The most that the server counts, if it counts a small request truly and two large ones alike. `countOf` gives nothing
 * for a request that is refused, which a server that cuts does not do.
 */
export async function measuredWindow(
	now: Count,
	countOf: (history: readonly Message[]) => Promise<number | undefined>,
): Promise<number | "constant" | "whole"> {
	const small = await countOf(conversationOf("Hello.", 0));
	if (small === undefined) return "whole";
	if (small > now.tokens / 2) return "constant";
	const text = scrambled(countedText(now.history));
	const counts: number[] = [];
	for (const share of FILLER_SHARES) {
		const count = await countOf(conversationOf(text.repeat(2).slice(0, share * text.length), counts.length + 1));
		if (count === undefined) return "whole";
		counts.push(count);
	}
	const [first = 0, second = 0] = counts;
	const added = ((Number(FILLER_SHARES[1]) - Number(FILLER_SHARES[0])) * text.length) / 4;
	return second - first < (LEAST_SHARE / 2) * added && first > 2 * small ? Math.max(first, second) : "whole";
}

/** In many messages, since a server drops whole ones; and with a start of its own, so that no cache holds it. */
function conversationOf(text: string, serial: number): Message[] {
	const parts = text.match(new RegExp(`.{1,${FILLER_MESSAGE_CHARS}}`, "gsu")) ?? [];
	return [
		{ role: "system", content: `Test ${serial}. Reply with OK.`, timestamp: 0 },
		...parts.flatMap((part, at) => (at === 0 ? [said(`${part}.`)] : [fillerReply(), said(`${part}.`)])),
	];
}
