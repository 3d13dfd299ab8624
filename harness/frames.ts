// A reply, as each of pi's protocols streams it.

export interface Said {
	id?: string;
	thinking?: string;
	text?: string;
	/** `json` is the arguments, as the server spells them. */
	calls?: { id: string; name: string; json: string; index?: number }[];
	/** In chat completions, the text comes as a list of typed parts. */
	isInParts?: boolean;
	/** Without it, the reply has no usage. */
	inputTokens?: number;
}

export type Frame = Record<string, unknown>;

export interface Dialect {
	/** Those that carry the content, and those that close the reply. */
	frames(said: Said): [Frame[], Frame[]];
	/** An error that comes after status 200. */
	error(message: string): Frame;
}

export const OUTPUT_TOKENS = 10;
const SIGNATURE = "c2lnbmVk";

const usageOf = ({ inputTokens }: Said, input: string, output: string): object | undefined =>
	inputTokens === undefined ? undefined : { [input]: inputTokens, [output]: OUTPUT_TOKENS };
const given = <Item>(...items: (Item | "" | undefined)[]): Item[] =>
	items.filter((item): item is Item => Boolean(item));
/** The last block stays open until the reply closes. */
const closing = (blocks: Frame[], ...last: Frame[]): [Frame[], Frame[]] => [
	blocks.slice(0, -1),
	[...blocks.slice(-1), ...last],
];

export const chat: Dialect = {
	frames(said) {
		const { id = "r", thinking, text = "", calls = [] } = said;
		const deltas = given<object>(
			thinking && { reasoning_content: thinking },
			{ content: said.isInParts ? [{ type: "text", text }] : text },
			...calls.map(({ id, name, json, index: givenIndex }, at) => ({
				tool_calls: [{ index: givenIndex ?? at, id, type: "function", function: { name, arguments: json } }],
			})),
		);
		const choices = [{ index: 0, delta: {}, finish_reason: calls.length > 0 ? "tool_calls" : "stop" }];
		return [
			deltas.map((delta) => ({ id, choices: [{ index: 0, delta }] })),
			[{ id, choices, usage: usageOf(said, "prompt_tokens", "completion_tokens") }],
		];
	},
	error: (message) => ({ error: { message } }),
};

export const responses: Dialect = {
	frames(said) {
		const { id = "r", thinking, text, calls = [] } = said;
		const items = given<[item: object, start: object, delta: string, text: string]>(
			thinking && [
				{
					type: "reasoning",
					id: `rs_${id}`,
					summary: [{ type: "summary_text", text: thinking }],
					encrypted_content: SIGNATURE,
				},
				{ summary: [] },
				"reasoning_summary_text",
				thinking,
			],
			text === undefined
				? undefined
				: [
						{ type: "message", id: `msg_${id}`, role: "assistant", content: [{ type: "output_text", text }] },
						{ content: [] },
						"output_text",
						text,
					],
			...calls.map(({ id, name, json }, at): [object, object, string, string] => [
				{ type: "function_call", id: `fc_${id}_${at}`, call_id: id, name, arguments: json },
				{ arguments: "" },
				"function_call_arguments",
				json,
			]),
		);
		const blocks = items.flatMap(([item, start, kind, delta], output_index) => [
			{ type: "response.output_item.added", output_index, item: { ...item, ...start } },
			{ type: `response.${kind}.delta`, output_index, delta },
			{ type: "response.output_item.done", output_index, item },
		]);
		const response = {
			id,
			status: "completed",
			output: items.map(([item]) => item),
			usage: usageOf(said, "input_tokens", "output_tokens"),
		};
		return closing(blocks, { type: "response.completed", response });
	},
	error: (message) => ({
		type: "response.failed",
		response: { status: "failed", error: { code: "server_error", message } },
	}),
};

export const messages: Dialect = {
	frames({ id = "r", thinking, text, calls = [], inputTokens }) {
		const parts = given<object[]>(
			thinking && [
				{ type: "thinking", thinking: "" },
				{ type: "thinking_delta", thinking },
				{ type: "signature_delta", signature: SIGNATURE },
			],
			text === undefined
				? undefined
				: [
						{ type: "text", text: "" },
						{ type: "text_delta", text },
					],
			...calls.map(({ id, name, json }) => [
				{ type: "tool_use", id, name, input: {} },
				{ type: "input_json_delta", partial_json: json },
			]),
		);
		const blocks = parts.flatMap(([content_block, ...deltas], index) => [
			{ type: "content_block_start", index, content_block },
			...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
			{ type: "content_block_stop", index },
		]);
		return closing(
			[{ type: "message_start", message: { id, usage: { input_tokens: inputTokens } } }, ...blocks],
			{
				type: "message_delta",
				delta: { stop_reason: calls.length > 0 ? "tool_use" : "end_turn" },
				usage: { output_tokens: inputTokens && OUTPUT_TOKENS },
			},
			{ type: "message_stop" },
		);
	},
	error: (message) => ({ type: "error", error: { type: "api_error", message } }),
};

export const google: Dialect = {
	frames(said) {
		const { thinking, text, calls = [] } = said;
		const parts = given<object>(
			thinking && { text: thinking, thought: true },
			text === undefined ? undefined : { text },
			...calls.map(({ id, name, json }) => ({
				functionCall: { id, name, args: JSON.parse(json) },
				thoughtSignature: SIGNATURE,
			})),
		);
		const usageMetadata = usageOf(said, "promptTokenCount", "candidatesTokenCount");
		return [
			parts.map((part) => ({ candidates: [{ content: { parts: [part] } }] })),
			[{ candidates: [{ content: { parts: [] }, finishReason: "STOP" }], usageMetadata }],
		];
	},
	error: (message) => ({ error: { code: 500, status: "INTERNAL", message } }),
};

export const interactions: Dialect = {
	frames(said) {
		const { id = "r", thinking, text, calls = [] } = said;
		const steps = given<object[]>(
			thinking && [
				{ type: "thought" },
				{ type: "thought_summary", content: { type: "text", text: thinking } },
				{ type: "thought_signature", signature: SIGNATURE },
			],
			text === undefined ? undefined : [{ type: "model_output" }, { type: "text", text }],
			...calls.map(({ id, name, json }) => [
				{ type: "function_call", id, name },
				{ type: "arguments_delta", arguments: json },
			]),
		);
		const blocks = steps.flatMap(([step, ...deltas], index) => [
			{ event_type: "step.start", index, step },
			...deltas.map((delta) => ({ event_type: "step.delta", index, delta })),
			{ event_type: "step.stop", index },
		]);
		const interaction = {
			id,
			status: calls.length > 0 ? "requires_action" : "completed",
			usage: usageOf(said, "total_input_tokens", "total_output_tokens"),
		};
		return closing(blocks, { event_type: "interaction.completed", interaction });
	},
	error: (message) => ({ event_type: "error", error: { message } }),
};

export const converse: Dialect = {
	frames(said) {
		const { thinking, text, calls = [] } = said;
		const parts = given<[start: object | undefined, ...deltas: object[]]>(
			thinking && [undefined, { reasoningContent: { text: thinking } }, { reasoningContent: { signature: SIGNATURE } }],
			text === undefined ? undefined : [undefined, { text }],
			...calls.map(({ id, name, json }): [object, object] => [
				{ toolUse: { toolUseId: id, name } },
				{ toolUse: { input: json } },
			]),
		);
		const blocks = parts.flatMap(([start, ...deltas], contentBlockIndex) => [
			...given(start && { event: "contentBlockStart", contentBlockIndex, start }),
			...deltas.map((delta) => ({ event: "contentBlockDelta", contentBlockIndex, delta })),
			{ event: "contentBlockStop", contentBlockIndex },
		]);
		const usage = usageOf(said, "inputTokens", "outputTokens");
		return closing(
			[{ event: "messageStart", role: "assistant" }, ...blocks],
			{ event: "messageStop", stopReason: calls.length > 0 ? "tool_use" : "end_turn" },
			...given(usage && { event: "metadata", usage }),
		);
	},
	error: (message) => ({ exception: "modelStreamErrorException", message }),
};
