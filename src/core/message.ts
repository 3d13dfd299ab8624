// The parts of pi's messages that the core reads. pi's own types fit these.

export interface Block {
	type: string;
	text?: string;
	textSignature?: string;
	/** Of an image. */
	data?: string;
	mimeType?: string;
	/** Of thinking. */
	thinking?: string;
	thinkingSignature?: string;
	/** Of a tool call. */
	id?: string;
	name?: string;
	arguments?: object;
	thoughtSignature?: string;
}

export interface Tool {
	name: string;
	parameters: object;
}

export interface Message {
	role: string;
	content?: string | readonly Block[];
	timestamp?: number;
	/** Of a reply. */
	provider?: string;
	model?: string;
	stopReason?: string;
	errorMessage?: string;
	usage?: { input: number; output: number; cacheRead: number; cacheWrite: number };
	/** Of a tool's result. */
	toolCallId?: string;
	toolName?: string;
	isError?: boolean;
	/** Of a system message. */
	sections?: Readonly<Record<string, string | null>>;
	toolsAdded?: readonly Tool[];
	toolsRemoved?: readonly { name: string }[];
}

export function blocksOf({ content = [] }: Message): readonly Block[] {
	return typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []);
}

export function textOf(message: Message): string {
	return blocksOf(message)
		.map((block) => (block.type === "text" ? block.text : ""))
		.join("");
}

export function callsOf(message: Message): Block[] {
	return blocksOf(message).filter(({ type }) => type === "toolCall");
}

/** The provider's count of the request that a reply answers. */
export function promptTokensOf({ usage }: Message): number {
	return usage ? usage.input + usage.cacheRead + usage.cacheWrite : 0;
}

/** The size of a conversation. An image costs about the same whatever its bytes, so those are left out. */
export function charsOf(history: readonly Message[]): number {
	const unsent = ["data", "details", "usage"];
	return JSON.stringify(history, (key, value) => (unsent.includes(key) ? "" : value)).length;
}

/** The tools that the system messages leave in force. */
export function toolsOf(history: readonly Message[]): Tool[] {
	const tools = new Map<string, Tool>();
	for (const { toolsRemoved = [], toolsAdded = [] } of history) {
		for (const { name } of toolsRemoved) tools.delete(name);
		for (const tool of toolsAdded) tools.set(tool.name, tool);
	}
	return [...tools.values()];
}

/** Changes the blocks of a message, and gives the message itself if none has changed. */
export function withBlocks(message: Message, change: (block: Block) => Block): Message {
	const blocks = blocksOf(message);
	const content = blocks.map(change);
	return content.every((block, at) => block === blocks[at]) ? message : { ...message, content };
}

/** pi leaves a failed reply out of every request. */
export function isSentReply({ role, stopReason }: Message): boolean {
	return role === "assistant" && stopReason !== "error" && stopReason !== "aborted";
}

/** Stands where an API wants a reply between two messages that are not the model's. */
export const NO_REPLY = "(no reply)";

export function fillerReply(timestamp = 0): Message {
	const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 };
	const details = { api: "", provider: "", model: "", usage: { ...cost, totalTokens: 0, cost } };
	return { role: "assistant", content: [{ type: "text", text: NO_REPLY }], stopReason: "stop", timestamp, ...details };
}

/** Puts a reply before each message that `needsOne`, unless the model had the last word. */
export function withRepliesBefore(
	history: readonly Message[],
	needsOne: (message: Message, previous: Message) => boolean,
): readonly Message[] {
	let previous: Message | undefined;
	return history.flatMap((message) => {
		const isSent =
			message.role === "assistant" ? isSentReply(message) && blocksOf(message).length > 0 : message.role !== "system";
		if (!isSent) return [message];
		const isMissing = previous && previous.role !== "assistant" && needsOne(message, previous);
		previous = message;
		return isMissing ? [fillerReply(message.timestamp), message] : [message];
	});
}
