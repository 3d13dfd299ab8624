// The short conversations that probes carry. Each keeps what providers demand of a history: calls with their results,
// and the reasoning that came with them.
import {
	type Block,
	blocksOf,
	callsOf,
	fillerReply,
	isSentReply,
	type Message,
	textOf,
	toolsOf,
} from "../../../core/message.ts";
import { SHORT_MESSAGE, withTools } from "../../../core/probe-messages.ts";
import { isSealed, withoutReasoning } from "../kinds/reasoning.ts";
import type { Request } from "../repair.ts";

const NEUTRAL = "Noted.";

/** Claude binds its thinking to all that came before it, so no excerpt can hold that. */
export function bindsThinking({ api = "" }: Pick<Request, "api">): boolean {
	return /^(?:anthropic|bedrock)/.test(api);
}

/**
 * The messages at `kept`, whole, in the rounds of calls that they belong to. Everything that the user and the model
 * said is made neutral. Without `kept` it is the skeleton: every round, with no content.
 */
export function excerptOf(request: Pick<Request, "history" | "api">, kept?: ReadonlySet<number>): Message[] {
	const { history } = request;
	let round = -1;
	const rounds = history.map((message, at) => {
		if (message.role !== "toolResult") round = callsOf(message).length > 0 ? at : -1;
		return round;
	});
	const keptRounds = new Set(rounds.filter((_round, at) => !kept || kept.has(at)));
	const messages = history.flatMap((message, at): Message[] => {
		const isUnsent = message.role === "system" || (message.role === "assistant" && !isSentReply(message));
		if (isUnsent || (rounds[at] !== -1 && !keptRounds.has(Number(rounds[at])))) return [];
		const content = blocksOf(message).flatMap((block) => neutral(block, message.role, kept?.has(at) ?? false));
		return [
			{
				...message,
				content: content.length > 0 || message.role === "assistant" ? content : [{ type: "text", text: NEUTRAL }],
			},
		];
	});
	const called = new Set(messages.flatMap(callsOf).map(({ name }) => name));
	const tools = toolsOf(history).filter(({ name }, at) => called.has(name) || (at === 0 && called.size > 0));
	const isSigned = (message: Message): boolean => blocksOf(message).some(isSealed);
	if (!bindsThinking(request) || !messages.some(isSigned)) return withTools(tools, messages);
	// Only a turn that is over may lack its thinking.
	const unsigned = messages.flatMap((message) => (isSigned(message) ? withoutReasoning(message) : message));
	return withTools(tools, [...unsigned, fillerReply(), SHORT_MESSAGE]);
}

function neutral(block: Block, role: string, isKept: boolean): Block[] {
	if (block.type === "image") return isKept ? [block] : [];
	if (block.type === "toolCall") return [isKept ? block : { ...block, arguments: {} }];
	if (block.type === "thinking") return [isSealed(block) ? block : { ...block, thinking: NEUTRAL }];
	return [
		!block.text || (isKept && role === "toolResult")
			? block
			: { ...block, text: role === "user" ? textOf(SHORT_MESSAGE) : NEUTRAL },
	];
}
