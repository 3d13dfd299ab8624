import { fingerprint } from "../../../core/failure/redact.ts";
import { type Block, blocksOf, isSentReply, type Message } from "../../../core/message.ts";
import type { Payload } from "../../../core/payload.ts";
import { objectsIn } from "../../../core/payload.ts";
import { namedPart, type Repair, type Suspect, wireText } from "../repair.ts";

const UNSIGNED_CALL = /missing (?:a |the )?thought signature|thought signature (?:is )?(?:missing|required)/;
const BAD_SEAL = [
	/(?:thinking|thought|reasoning)\b.{0,80}signature|signature.{0,80}\b(?:thinking|thought|reasoning)/,
	/encrypted (?:content|reasoning)|invalid (?:data|base64) in redacted thinking/,
	/thinking\b.{0,80}can not be modified/,
	/\bitem\b.{0,20}\brs .{0,100}(?:not found|required following)|required .?reasoning.? item/,
	// Copilot binds the ids of items to the account that made them.
	/item id does not belong/,
];
/** Google's documented value for a call that Gemini did not make. Vertex takes no other, and not in base64. */
const PLACEHOLDER_SIGNATURE = "skip_thought_signature_validator";

const ALWAYS_MS = Number.MAX_SAFE_INTEGER;
const UNSIGNED = " (unsigned)";
/** In chat completions, pi keeps the name of the reasoning's field where a signature would be. */
const FIELD_NAME = /^reasoning(?:_content|_text)?$/;

export function isSealed({ thinkingSignature = "" }: Block): boolean {
	return thinkingSignature !== "" && !FIELD_NAME.test(thinkingSignature);
}

function sealsOf(message: Message): string[] {
	if (!isSentReply(message) || message.model?.endsWith(UNSIGNED)) return [];
	// OpenAI's item ids are bound as its reasoning is. A call's follows a `|`.
	const itemOf = (block: Block): string | undefined => block.textSignature || block.id?.split("|")[1];
	return blocksOf(message).flatMap(
		(block) => (isSealed(block) && block.thinkingSignature) || block.thoughtSignature || itemOf(block) || [],
	);
}

/** OpenAI's seal is the JSON of a reasoning item, whose id is what an error or a payload shows. */
function isNamedBy(text: string, seal: string): boolean {
	return text.includes(JSON.stringify(seal)) || text.includes(seal.match(/\brs_[\w-]+/)?.[0] ?? "\0");
}

/** A reply that held nothing else goes whole. */
export function withoutReasoning(reply: Message): Message[] {
	const content = blocksOf(reply)
		.filter(({ type }) => type !== "thinking")
		.map(({ thoughtSignature: _seal, textSignature: _item, ...block }): Block => block);
	// As another model's reply, it also loses the item ids that OpenAI ties to the reasoning.
	return content.length > 0 ? [{ ...reply, content, model: `${reply.model}${UNSIGNED}` }] : [];
}

export const STALE_REASONING: Repair<{ seals: string[] } | { throughMs: number }> = {
	name: "stale-reasoning",
	scope: "provider",
	loss: () => "quality",
	isPrivate: () => true,
	evidence: ({ words }) => BAD_SEAL.some((pattern) => pattern.test(words)) && !UNSIGNED_CALL.test(words),
	propose(rejection, tried) {
		const sealed = rejection.history.filter((one) => one.provider === rejection.provider && sealsOf(one).length > 0);
		if (sealed.length === 0 || (tried && "throughMs" in tried)) return undefined;
		const pointer = rejection.text + namedPart(rejection);
		const named = sealed.flatMap(sealsOf).filter((seal) => isNamedBy(pointer, seal));
		// Providers name only the first bad block, so a second one suggests that there are many.
		if (!tried && named.length > 0) return { seals: [...new Set(named.map(fingerprint))] };
		return { throughMs: sealed.reduce((latestMs, { timestamp = 0 }) => Math.max(latestMs, timestamp), 0) };
	},
	suspects({ history, provider }) {
		const sealed = history.filter((one) => one.provider === provider && sealsOf(one).length > 0);
		// Where newer reasoning is rejected too, every step would need a diagnosis of its own.
		const hasRecurred = history.some((one) => one.provider === provider && one.model?.endsWith(UNSIGNED));
		const latestMs = sealed.reduce((latest, { timestamp = 0 }) => Math.max(latest, timestamp), 0);
		const throughMs = hasRecurred ? ALWAYS_MS : latestMs;
		const edit =
			sealed.length === 1 && !hasRecurred ? { seals: sealed.flatMap(sealsOf).map(fingerprint) } : { throughMs };
		return sealed.length > 0 ? [{ change: { repair: "stale-reasoning", edit }, part: "structure", sparing: [] }] : [];
	},
	describe(edit) {
		if ("seals" in edit) return "left out the reasoning that was rejected";
		return edit.throughMs === ALWAYS_MS ? "left out all earlier reasoning" : "left out the reasoning so far";
	},
	editHistory(history, edit) {
		const isStale = (message: Message, seal: string): boolean =>
			"seals" in edit ? edit.seals.includes(fingerprint(seal)) : (message.timestamp ?? 0) <= edit.throughMs;
		return history.flatMap((one) => (sealsOf(one).some((seal) => isStale(one, seal)) ? withoutReasoning(one) : one));
	},
};

const addition = (repair: string): Suspect[] => [{ change: { repair, edit: true }, part: "structure", adds: true }];

const lacksReasoning = ({ role, reasoning_content }: Payload): boolean => role === "assistant" && !reasoning_content;

export const MISSING_REASONING: Repair<true> = {
	name: "missing-reasoning",
	scope: "model",
	loss: () => "none",
	evidence: ({ words }) =>
		words.includes("reasoning content") &&
		/missing|passed back|required|must|缺少|传回/.test(words) &&
		!words.includes("unsupported"),
	propose: ({ payload }) => objectsIn(payload.messages).some(lacksReasoning) || undefined,
	suspects: ({ payload, api }) =>
		api === "openai-completions" && objectsIn(payload.messages).some(lacksReasoning)
			? addition("missing-reasoning")
			: [],
	describe: () => "gave earlier replies a blank reasoning_content",
	// Some models take an empty one for a missing one.
	editPayload: (payload) => ({
		...payload,
		messages: objectsIn(payload.messages).map((one) =>
			lacksReasoning(one) ? { ...one, reasoning_content: " " } : one,
		),
	}),
};

/** Gemini signs only the first of a reply's calls, and checks only that one. */
export function withSignedCalls(payload: Payload): Payload {
	const signFirst = (list: unknown, isCall: (item: Payload) => unknown, sign: (call: Payload) => Payload): unknown => {
		const first = objectsIn(list).find(isCall);
		return objectsIn(list).map((item) => (item === first ? sign(item) : item));
	};
	if (Array.isArray(payload.contents)) {
		const sign = (call: Payload): Payload => ({
			...call,
			thoughtSignature: call.thoughtSignature || PLACEHOLDER_SIGNATURE,
		});
		const contents = objectsIn(payload.contents).map((content) => ({
			...content,
			parts: signFirst(content.parts, (part) => part.functionCall, sign),
		}));
		return { ...payload, contents };
	}
	if (!Array.isArray(payload.messages)) return payload;
	// Google's endpoint for OpenAI's format.
	const sign = (call: Payload): Payload => ({
		extra_content: { google: { thought_signature: PLACEHOLDER_SIGNATURE } },
		...call,
	});
	const messages = objectsIn(payload.messages).map((message) =>
		message.tool_calls ? { ...message, tool_calls: signFirst(message.tool_calls, Boolean, sign) } : message,
	);
	return { ...payload, messages };
}

export const UNSIGNED_CALLS: Repair<true> = {
	name: "unsigned-calls",
	scope: "model",
	loss: () => "none",
	evidence: ({ words }) => UNSIGNED_CALL.test(words),
	propose: ({ payload }) => wireText(withSignedCalls(payload)) !== wireText(payload) || undefined,
	suspects: ({ payload, api = "" }) =>
		/^google|^openai-completions/.test(api) && wireText(withSignedCalls(payload)) !== wireText(payload)
			? addition("unsigned-calls")
			: [],
	describe: () => "put Google's placeholder signature on tool calls that had none",
	editPayload: withSignedCalls,
};
