import type { ContextEvent, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { blocksOf, isSentReply } from "../../core/message.ts";
import { calculateContextTokens, estimateTokens } from "../../sdk.ts";

type Messages = ContextEvent["messages"];

/** What a model must be able to take. */
export interface ConversationSize {
	tokens: number;
	hasImages: boolean;
}

/** The provider's last count and an estimate for the rest. After any edit of the context, pi's own figure is all estimate. */
export function sizeOf(messages: Messages): ConversationSize {
	const compactedAtMs = messages.findLast(({ role }) => role === "compactionSummary")?.timestamp ?? -1;
	const countOf = (message: Messages[number] | undefined): number =>
		message?.role === "assistant" && isSentReply(message) && message.timestamp > compactedAtMs
			? calculateContextTokens(message.usage)
			: 0;
	const counted = messages.findLastIndex((message) => countOf(message) > 0);
	return {
		tokens: messages
			.slice(counted + 1)
			.reduce((sum, message) => sum + estimateTokens(message), countOf(messages[counted])),
		hasImages: messages.some((message) => blocksOf(message).some(({ type }) => type === "image")),
	};
}

export function conversationSize({ sessionManager }: ExtensionContext): ConversationSize {
	return sizeOf(sessionManager.buildSessionProjection().messages);
}
