import { type Block, blocksOf, callsOf, isSentReply, type Message, withRepliesBefore } from "../../../core/message.ts";
import type { Repair } from "../repair.ts";

const CALL = "(?:tool (?:call|use|result)|function (?:call|response)|call id|function\\.name)";
/** Some providers take a dot or a colon too. */
const VALID_NAME = /^[\w-]{1,64}$/;
const NINE_CHARACTERS = /^[a-z\d]{9}$/i;
const VALID_ID = /^[\w|+/=-]+$/;

const differs = (a: unknown, b: unknown): boolean => JSON.stringify(a) !== JSON.stringify(b);

/** A repair whose edit has no figures, and whose proof is that the edit changes something. */
function historyRepair(
	name: string,
	evidence: RegExp,
	description: string,
	edit: (history: readonly Message[]) => readonly Message[],
): Repair<true> {
	const holds = (history: readonly Message[]): boolean => differs(edit(history), history);
	return {
		name,
		scope: "provider",
		loss: () => "none",
		evidence: ({ words }) => evidence.test(words),
		propose: ({ history }, tried) => (!tried && holds(history)) || undefined,
		suspects: ({ history }) => (holds(history) ? [{ change: { repair: name, edit: true }, part: "structure" }] : []),
		describe: () => description,
		editHistory: edit,
	};
}

/**
 * Rebuilds each reply's calls, and puts their results straight after it. `change` gives a call as it should be, or
 * nothing to remove it along with its result. A result that answers no call goes.
 */
function withCalls(
	history: readonly Message[],
	change: (call: Block, isAnswered: boolean) => Block | undefined,
): readonly Message[] {
	return history.flatMap((message, index) => {
		if (message.role === "toolResult") return [];
		if (!isSentReply(message) || callsOf(message).length === 0) return [message];
		const unclaimed = resultsAfter(history, index);
		const results: Message[] = [];
		const content = blocksOf(message).flatMap((block) => {
			if (block.type !== "toolCall") return [block];
			const position = unclaimed.findIndex(({ toolCallId }) => toolCallId === block.id);
			const [result] = position < 0 ? [] : unclaimed.splice(position, 1);
			const call = change(block, result !== undefined);
			if (call && result)
				results.push({ ...result, toolCallId: call.id, ...(call.name !== block.name && { toolName: call.name }) });
			return call ? [call] : [];
		});
		return content.some(({ type }) => type !== "thinking") ? [{ ...message, content }, ...results] : [];
	});
}

function resultsAfter(history: readonly Message[], replyIndex: number): Message[] {
	let end = replyIndex + 1;
	while (end < history.length && !isSentReply(history[end] as Message)) end++;
	return history.slice(replyIndex + 1, end).filter(({ role }) => role === "toolResult");
}

export const NAMELESS_CALLS = historyRepair(
	"nameless-call",
	new RegExp(
		`(?:${CALL}|\\b(?:tool|function)\\b|input\\[\\d+\\]).{0,60}name.{0,80}(?:empty|at least 1|required|missing|pattern|too long|at most|must)` +
			"|(?:empty|missing|invalid) .{0,60}(?:tool|function)[ .]name|missing a name",
	),
	"respelled or removed tool calls without a valid name",
	(history) =>
		withCalls(history, (call) => {
			const name = (call.name ?? "")
				.trim()
				.replace(/[^\w-]/g, "_")
				.slice(0, 64);
			return VALID_NAME.test(name) ? { ...call, name } : undefined;
		}),
);

/** OpenAI's ids are `call|item`. Nine letters and digits suit every provider. */
function renumbered(history: readonly Message[], sound: RegExp): readonly Message[] {
	const seen = new Set<string>();
	return withCalls(history, (call) => {
		let [id = ""] = (call.id ?? "").split("|");
		const isSound = sound.test(id) && !seen.has(id);
		for (let number = seen.size; !sound.test(id) || seen.has(id); number++) id = `c${String(number).padStart(8, "0")}`;
		seen.add(id);
		return isSound ? call : { ...call, id };
	});
}

export const REUSED_IDS = historyRepair(
	"call-ids",
	new RegExp(
		`(?:duplicat|unique|already|more than once|multiple|single result).{0,80}(?:${CALL}|\\bids?\\b)` +
			`|${CALL}.{0,80}(?:duplicat|unique|already|more than once|\\bid\\b.{0,40}(?:pattern|empty))`,
	),
	"renumbered tool calls whose ids were reused or malformed",
	(history) => renumbered(history, VALID_ID),
);

/** Mistral's models take only nine characters, and OpenAI's 40 at most. */
export const LONG_IDS = historyRepair(
	"call-id-length",
	new RegExp(`${CALL}.{0,30}\\bid\\b.{0,120}(?:length|too long|at most)|call id.{0,120}(?:length|too long|at most)`),
	"gave tool calls ids of nine characters",
	(history) => renumbered(history, NINE_CHARACTERS),
);

export const UNPAIRED_CALLS = historyRepair(
	"unpaired-call",
	new RegExp(
		`(?:${CALL}|role .?tool).{0,160}(?:${CALL}|tool messages?|not found|no (?:call|result)|preced|previous message)` +
			`|no tool (?:call|output) found|(?:unexpected|orphan\\w*|unknown) ${CALL}`,
	),
	"put each tool result beside its call, and removed those without a partner",
	(history) => withCalls(history, (call, isAnswered) => (isAnswered ? call : undefined)),
);

export const ROLE_ORDER = historyRepair(
	"role-order",
	/role .?user.? after role .?tool|roles must alternate|successive user/,
	"put a line between messages whose roles may not follow each other",
	(history) => withRepliesBefore(history, ({ role }) => role !== "assistant" && role !== "toolResult"),
);
