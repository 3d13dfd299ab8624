import type { ContextEvent, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { blocksOf, isSentReply, promptTokensOf } from "../../core/message.ts";
import type { Target } from "../../core/target.ts";
import type { InputSize } from "../../core/window.ts";
import { calculateContextTokens, estimateTokens } from "../../sdk.ts";

type Messages = ContextEvent["messages"];

/** What a model must be able to take. */
export interface ConversationSize extends InputSize {
	tokens: number;
	/** By pi's estimate alone. */
	estimated: number;
	/** What no compaction takes away: the system prompt, the tools and the latest prompt. */
	fixed: number;
	hasImages: boolean;
}

/** The provider's last count and an estimate for the rest. After any edit of the context, pi's own figure is all estimate. */
export function sizeOf(messages: Messages): ConversationSize {
	const compactedAtMs = messages.findLast(({ role }) => role === "compactionSummary")?.timestamp ?? -1;
	const countOf = (message: Messages[number] | undefined): number =>
		message?.role === "assistant" && isSentReply(message) && message.timestamp > compactedAtMs
			? calculateContextTokens(message.usage)
			: 0;
	const countedAt = messages.findLastIndex((message) => countOf(message) > 0);
	const sizes = messages.map((message) => estimateTokens(message));
	const sum = (isIn: (at: number) => boolean): number =>
		sizes.reduce((total, tokens, at) => total + (isIn(at) ? tokens : 0), 0);
	const [counted, uncounted] = [countOf(messages[countedAt]), sum((at) => at > countedAt)];
	const promptAt = messages.findLastIndex(({ role }) => role === "user");
	return {
		counted,
		uncounted,
		tokens: counted + uncounted,
		estimated: sum(() => true),
		fixed: sum((at) => at === promptAt || messages[at]?.role === "system"),
		hasImages: messages.some((message) => blocksOf(message).some(({ type }) => type === "image")),
	};
}

export function conversationSize({ sessionManager }: ExtensionContext): ConversationSize {
	return sizeOf(sessionManager.buildSessionProjection().messages);
}

/** By the provider's own count. */
export function largestAnsweredTokens({ sessionManager }: ExtensionContext, { provider, model }: Target): number {
	return sessionManager.getBranch().reduce((largest, entry) => {
		const reply = entry.type === "message" && entry.message.role === "assistant" ? entry.message : undefined;
		// An empty reply has a count too, but is no answer.
		const isAnswer = reply && isSentReply(reply) && reply.content.length > 0;
		return isAnswer && reply.provider === provider && reply.model === model
			? Math.max(largest, promptTokensOf(reply))
			: largest;
	}, 0);
}

/** Whether the provider has given a reply on this branch of the session. */
export function hasAnswered({ sessionManager }: ExtensionContext, provider: string): boolean {
	return sessionManager.getBranch().some((entry) => {
		const reply = entry.type === "message" && entry.message.role === "assistant" ? entry.message : undefined;
		return reply?.provider === provider && isSentReply(reply) && reply.content.length > 0;
	});
}
