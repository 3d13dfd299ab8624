import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { gatherEvidence } from "../../src/core/failure/evidence.ts";
import { blocksOf, callsOf, textOf } from "../../src/core/message.ts";
import { plainSchema } from "../../src/features/repair/kinds/tools.ts";
import { MAX_NAMED_REPAIRS, RepairSearch } from "../../src/features/repair/repair-search.ts";
import {
	describe as describeChange,
	editedEffort,
	editedHistory,
	editedPayload,
	REPAIRS,
} from "../../src/features/repair/repairs.ts";
import { classOf } from "./class-of.ts";
import { call, holds, reply, text, user } from "./support.ts";

const image = (name, chars = 100) => ({
	type: "image",
	mimeType: "image/png",
	data: `iVBORw0KGg${name}`.padEnd(chars, "A"),
});
const shown = (...images) => ({ role: "user", content: [text("Look."), ...images] });
const result = (toolCallId, said = "ok") => ({ role: "toolResult", toolCallId, content: [text(said)] });
const thought = (seal, timestamp) => ({
	...reply({ type: "thinking", thinking: "Hm.", thinkingSignature: seal }, text("So.")),
	timestamp,
});
const imagesIn = (history) =>
	history
		.flatMap(blocksOf)
		.flatMap(({ data }) => data?.[10] ?? [])
		.join("");
const sealsIn = (history) =>
	history.flatMap(blocksOf).flatMap((block) => block.thinkingSignature ?? block.thoughtSignature ?? []);
const shapeOf = (history) =>
	history
		.map(
			(one) =>
				one.toolCallId ??
				(callsOf(one)
					.map(({ id }) => `>${id}`)
					.join("") ||
					one.role),
		)
		.join(" ");

/** Has the request rejected with each error in turn, and gives what would be sent after the last. */
function treat(
	errors,
	{ history = [], payload = {}, effort = "medium", size = { counted: 0, uncounted: 100 }, foreign = [] },
) {
	const record = new RepairSearch();
	const edit = (one, sized = size) => editedPayload(record.unproven, one, { effort, size: () => sized }, foreign);
	const options = [errors].flat().map((errorMessage) => {
		const sent = {
			...gatherEvidence({ errorMessage }, 0),
			provider: "a",
			history,
			effort,
			size,
			foreign,
			payload: edit(payload),
		};
		const failure = classOf(errorMessage);
		const lead = record.lead(failure, sent, [], []);
		if (lead) record.follow(lead, failure);
		else record.dropNamed(failure, sent);
		return lead && { name: lead.changes[0].repair, ...describeChange(lead.changes[0]) };
	});
	const changes = record.unproven;
	return {
		history: editedHistory(changes, history),
		payload: edit(payload),
		effort: editedEffort(changes, effort),
		name: options.at(-1)?.name,
		description: options.at(-1)?.description,
		changes,
		edit,
	};
}

const THOUGHTS = { history: [user("Go."), thought("first", 1), user("On."), thought("second", 2)] };
const SCREENS = { history: [..."1234"].map((name) => shown(image(name, 1000))) };
const CAPPED = { payload: { max_tokens: 32_000, messages: [] } };
const WITH_CALL = {
	payload: { messages: [{ role: "user" }, { role: "assistant", tool_calls: [{ id: "x" }, { id: "y" }] }] },
};
const SYSTEM = {
	role: "system",
	toolsAdded: [
		{ name: "bash", parameters: { type: "object", properties: {} } },
		{ name: "tag", parameters: { type: "object", properties: { ids: { type: "array", enum: [1] } } } },
		...[..."abcdef"].map((name) => ({ name, parameters: { type: "object", properties: {} } })),
	],
};
const SOUND = {
	history: [user("Go."), reply(call("abcdefghi")), result("abcdefghi")],
	payload: { messages: [{ role: "user" }] },
};

/** For each repair: a request that holds the offending thing, errors that name it, and near misses. */
const CASES = {
	"unsigned-calls": [
		WITH_CALL,
		["400 Function call is missing a thought_signature", "400 A thought signature is required"],
		["400 Function call is missing"],
	],
	"stale-reasoning": [
		THOUGHTS,
		[
			"400 Invalid `signature` in `thinking` block",
			"400 Corrupted thought signature",
			"400 The encrypted content could not be verified",
			"400 Invalid `data` in `redacted_thinking` block",
			"400 `thinking` blocks in the latest assistant message cannot be modified",
			"404 Item with id 'rs_1' not found",
			"400 Item 'fc_1' was provided without its required 'reasoning' item",
		],
		[
			"403 The request signature does not match",
			"400 thinking is not supported",
			"429 Too many thinking signature checks",
		],
	],
	"missing-reasoning": [
		WITH_CALL,
		["400 reasoning_content is missing in the tool call message", "400 The reasoning_content must be passed back"],
		["400 reasoning_content is too long"],
	],
	"too-many-images": [
		SCREENS,
		[
			"400 Too many images",
			"400 At most 2 image(s) may be provided",
			"400 4 images exceed the limit",
			"400 Exceeded maximum images",
			"400 This model does not support image input",
		],
		["400 Too many tools", "429 Too many images per minute"],
	],
	"request-too-large": [
		SCREENS,
		["413 Hm.", "400 Request body too large", "400 The payload exceeds the allowed size"],
		["413 Request too large: 9000 tokens", "400 The prompt is too long"],
	],
	"unreadable-image": [
		SCREENS,
		["400 Invalid image", "400 Could not process image", "400 The image is corrupt", "400 图片解析失败"],
		["400 Invalid request", "400 Could not process the request"],
	],
	"nameless-call": [
		{ history: [user("Go."), reply(call("x", "")), result("x")] },
		[
			"400 messages.1.tool_use.name: String should have at least 1 character",
			"400 Empty function name",
			"400 Invalid 'input[1].name': empty string",
		],
		["400 The model name is required"],
	],
	"call-id-length": [
		{ history: [user("Go."), reply(call("chatcmpl-tool-1")), result("chatcmpl-tool-1")] },
		[
			"400 Tool call id was chatcmpl-tool-1 but must have a length of 9",
			"400 Invalid 'tool_calls[0].id': string too long",
		],
		["400 The request id is too long"],
	],
	effort: [
		{ payload: { reasoning_effort: "medium" } },
		[
			"400 reasoning_effort 'medium' is not one of 'low', 'high'",
			"400 Reasoning is mandatory here",
			"400 Unknown parameter: reasoning.effort",
		],
		["400 The reasoning is too long", "500 A best effort failed"],
	],
	"tool-schema": [
		{ history: [SYSTEM, user("Go.")], payload: { tools: [{ name: "bash" }, { name: "tag" }] } },
		["400 Invalid schema for function 'tag'", "400 tools.1.name: this name is reserved"],
		[
			"400 Invalid schema for function 'other'",
			"400 The 'tag' field is unknown",
			"400 tools.0.name: this name is reserved",
		],
	],
	"too-many-tools": [
		{ history: [SYSTEM, user("Go.")] },
		[
			"400 Invalid 'tools': array too long. Expected maximum length 6, but got 8",
			"400 At most 5 functions are allowed",
		],
		["400 tools.3.name: at most 6 characters", "400 Too many tools: the maximum is 128"],
	],
	"call-ids": [
		{ history: [user("Go."), reply(call("x")), result("x"), reply(call("x")), result("x")] },
		["400 `tool_use` ids must be unique", "400 Duplicate value for 'tool_call_id'"],
		["400 Tool names must differ"],
	],
	"role-order": [
		{ history: [...SOUND.history, user("On.")] },
		["400 Unexpected role 'user' after role 'tool'", "400 Roles must alternate"],
		["400 Unknown role"],
	],
	"unpaired-call": [
		{ history: [user("Go."), result("x"), user("On.")] },
		[
			"400 Each tool_result needs a tool_use before it",
			"400 No tool call found for that output",
			"400 Messages with role 'tool' must follow a preceding message",
		],
		["400 The tool schema is invalid"],
	],
	"output-cap": [
		CAPPED,
		["400 max_tokens: 32000 > 8192", "402 You can only afford 9000"],
		["400 max_tokens must be an integer", "400 The prompt is too long: 210000 tokens > 200000"],
	],
	"optional-parameter": [
		{ payload: { store: false, tools: [], temperature: 1 } },
		["400 Unknown parameter: 'store'", "422 store: Extra inputs are not permitted"],
		["400 Unsupported parameter: 'temperature'", "400 Unsupported parameter: 'tools'", "400 Unknown data-store"],
	],
	"faulty-replica": [
		{ payload: { maxTokens: 5, topP: 1 } },
		[
			"400 Unknown parameter: 'seed'",
			'400 {"message":"Unsupported","param":"seed"}',
			"400 prompt_cache_retention is not supported",
		],
		[
			"400 Unknown parameter: 'top_p'",
			"400 Unknown parameter: 'max_tokens'",
			'400 {"message":"Unsupported","param":"model"}',
			"400 Unexpected: missing parameter 'seed'",
			"500 Unknown parameter: 'seed'",
		],
	],
};

/** Blocked text is found only by experiment; see diagnosis.test.ts. */
const NAMED_REPAIRS = REPAIRS.filter(({ evidence }) => evidence).map(({ name }) => name);

describe.each(NAMED_REPAIRS)("%s", (name) => {
	const [request, errors, nearMisses] = CASES[name];

	test("answers each error that names it, and says what it does", () => {
		for (const error of errors)
			expect(treat(error, request), error).toMatchObject({ name, description: expect.stringMatching(/^\w+ \w+/) });
	});

	test("spares each near miss, and a request that does not hold the thing", () => {
		expect(nearMisses.filter((error) => treat(error, request).name)).toEqual([]);
		const innocent = name === "faulty-replica" ? { payload: { seed: 1, prompt_cache_retention: 1 } } : SOUND;
		expect(errors.filter((error) => treat(error, innocent).name === name)).toEqual([]);
	});
});

test.each([
	["medium", "400 reasoning_effort must be 'low' or 'high'", "low"],
	["medium", "400 reasoning_effort must be 'high' or 'max'", "high"],
	["xhigh", "400 Unsupported value for reasoning_effort", "high"],
	["off", "400 reasoning_effort must be 'low' or 'high'", "low"],
	["off", "400 reasoning_effort must be 'high'", "off"],
])("the effort %s, after %s, becomes %s", (effort, error, expected) => {
	expect(treat(error, { effort, payload: { reasoning_effort: "x" } }).effort).toBe(expected);
});

test("a schema is mended before its tool is left out, and keeps what it says", () => {
	const [request, [error]] = CASES["tool-schema"];
	const toolsAfter = (errors) => treat(errors, request).history[0].toolsAdded;
	expect(toolsAfter(error)[1].parameters.properties.ids).toEqual({
		type: "array",
		description: "Values: [1]",
		items: { type: "string" },
	});
	expect(toolsAfter([error, error]).map(({ name }) => name)).toEqual(["bash", ..."abcdef"]);
	const $defs = { node: { properties: { next: { $ref: "#/$defs/node" } } } };
	const mode = { anyOf: [{ const: "a" }, { const: "b" }, { type: "null" }] };
	const { properties } = plainSchema({ $defs, properties: { mode, tree: { $ref: "#/$defs/node" } } });
	expect(properties).toMatchObject({ mode: { type: "string", enum: ["a", "b"] }, tree: { type: "object" } });
});

test("a dot in a called name is respelled, and the call stays", () => {
	const history = [user("Go."), reply(call("x", "multi.parallel")), result("x")];
	const after = treat("400 Invalid 'tool_calls[0].function.name': does not match pattern", { history });
	expect(after.history.flatMap(callsOf).map(({ name }) => name)).toEqual(["multi_parallel"]);
});

describe("reasoning", () => {
	const BAD = "400 messages.1.content.0: Invalid signature in thinking block";
	const payload = { messages: [{}, { content: [{ signature: "second" }] }] };

	test("that is named goes first, then all so far, and new reasoning stays", () => {
		expect(sealsIn(treat(BAD, { ...THOUGHTS, payload }).history)).toEqual(["first"]);
		const { changes } = treat([BAD, BAD], { ...THOUGHTS, payload });
		expect(sealsIn(editedHistory(changes, [...THOUGHTS.history, thought("new", 3)]))).toEqual(["new"]);
	});

	test("is found by OpenAI's item id, and is left alone if it is another provider's", () => {
		const history = ["rs_1", "rs_2"].map((id) => thought(JSON.stringify({ id }), 1));
		expect(sealsIn(treat("404 Item with id 'rs_2' not found", { history }).history)).toEqual(['{"id":"rs_1"}']);
		expect(treat(BAD, { history: history.map((one) => ({ ...one, provider: "b" })) }).name).toBeUndefined();
	});

	test("is supplied blank, and only to replies that lack it", () => {
		const messages = [{ role: "user" }, { role: "assistant" }, { role: "assistant", reasoning_content: "Hm." }];
		const sent = treat("400 reasoning_content is missing", { payload: { messages } }).payload.messages;
		expect(sent.map((one) => one.reasoning_content)).toEqual([undefined, " ", "Hm."]);
	});

	test("gets Google's placeholder on the first call of a reply, and keeps a real signature", () => {
		const [error] = CASES["unsigned-calls"][1];
		const contents = [
			{ parts: [{ text: "So." }, { functionCall: {} }, { functionCall: {} }] },
			{ parts: [{ functionCall: {}, thoughtSignature: "real" }] },
		];
		const parts = treat(error, { payload: { contents } }).payload.contents.flatMap(({ parts }) => parts);
		expect(parts.map((part) => part.thoughtSignature)).toEqual([
			undefined,
			"skip_thought_signature_validator",
			undefined,
			"real",
		]);
		expect(treat(error, WITH_CALL).payload.messages).toEqual([
			{ role: "user" },
			{
				role: "assistant",
				tool_calls: [
					{ id: "x", extra_content: { google: { thought_signature: "skip_thought_signature_validator" } } },
					{ id: "y" },
				],
			},
		]);
	});
});

describe("images", () => {
	const BAD = "400 Could not process image";

	test.each([
		[["400 At most 3 images; you sent 4"], "234"],
		[["400 Too many images"], "34"],
		[["400 Too many images", "400 Too many images"], "4"],
		[["400 This model does not support image input"], ""],
		[["413 Hm."], "34"],
		[["413 Hm.", "413 Hm."], "4"],
		[[BAD], "123"],
		[[BAD, BAD], "124"],
		[Array(5).fill(BAD), ""],
		[Array(6).fill(BAD), "1234"],
	])("after %j, those left are %j", (errors, left) => {
		expect(imagesIn(treat(errors, SCREENS).history)).toBe(left);
	});

	test("go several at a time, to spare the prompt cache", () => {
		const count = (sent, error) =>
			imagesIn(treat(error, { history: [shown(...Array(sent).fill(image("1")))] }).history).length;
		expect([count(101, "400 At most 100 images"), count(21, "400 Too large for many-image requests")]).toEqual([
			81, 17,
		]);
	});

	test("one that the error points to, or that is no image, is suspected first", () => {
		const payload = { messages: [{ content: [{ data: image("2", 1000).data }] }] };
		expect(imagesIn(treat("400 messages.0.content.0.image: Invalid image", { ...SCREENS, payload }).history)).toBe(
			"134",
		);
		const history = [shown({ ...image("0"), mimeType: "image/jpeg" }), ...SCREENS.history];
		expect(imagesIn(treat(BAD, { history }).history)).toBe("1234");
	});

	test("are not blamed for a request that is mostly text, but a lone huge one is", () => {
		expect(treat("413 Hm.", { ...SCREENS, payload: { text: "x".repeat(20_000) } }).name).toBeUndefined();
		const lone = (chars) =>
			treat("413 Hm.", { history: [shown(image("1", 1000))], payload: { text: "x".repeat(chars) } }).name;
		expect([lone(1900), lone(2000)]).toEqual(["unreadable-image", undefined]);
	});

	test("leave a line that says so", () => {
		expect(textOf(treat("413 Hm.", SCREENS).history[0])).toBe(
			"Look.[An image was left out here: the request was too large.]",
		);
	});
});

test.each([
	["nameless-call", [reply(call("x", ""), call("y")), result("x"), result("y")], ">y y"],
	["nameless-call", [reply({ type: "thinking" }, call("x", " ")), result("x")], ""],
	[
		"call-ids",
		[reply(call("x|1"), call("x|2"), call("")), result("x|2"), result("x|1"), result("")],
		">x|1>c00000001>c00000002 x|1 c00000001 c00000002",
	],
	[
		"unpaired-call",
		[reply(call("x"), call("y")), user("On."), result("y"), reply(text("So.")), result("x")],
		">y y user assistant",
	],
	[
		"role-order",
		[
			user("Go."),
			{ role: "system" },
			{ ...reply(text("Hal")), stopReason: "error" },
			user("On."),
			reply(call("x")),
			result("x"),
		],
		"user system assistant assistant user >x x",
	],
])("%s mends a history", (name, history, shape) => {
	expect(shapeOf(treat(CASES[name][1][0], { history }).history)).toBe(shape);
});

describe("the output cap", () => {
	test.each([
		["400 max_tokens: 32000 > 8,192, the maximum", 8028],
		[
			"400 The maximum context length is 131072 tokens. You requested 142000 tokens (110000 in the messages, 32000 in the completion)",
			20_586,
		],
		["400 input length and max_tokens exceed context limit: 190000 + 32000 > 200000", 9736],
		[
			"400 max_tokens is too large: 32000. The maximum context length is 16384 and your request has 4000 input tokens",
			12_072,
		],
		["400 max_tokens=32000 cannot be greater than max_model_len=8192", 7817],
		["413 tokens per minute (TPM): Limit 8000, Requested 35000", 4836],
		["402 You requested up to 32000 tokens, but can only afford 9000", 7200],
		["402 You can only afford 1024", 1025],
		["402 You can only afford 1023", 32_000],
		["400 input length and max_tokens exceed context limit: 199000 + 32000 > 200000", 32_000],
		["400 The maximum context length is 16384, with max_tokens, and you have 40000 input tokens", 32_000],
	])("after %s is %i", (error, tokens) => {
		expect(treat(error, CAPPED).payload.max_tokens).toBe(tokens);
	});

	test("takes the thinking budget down with it, in each format", () => {
		const lowered = (payload) => treat("400 max_tokens: at most 8000", { payload }).payload;
		expect(lowered({ max_tokens: 32_000, thinking: { budget_tokens: 16_000 } })).toEqual({
			max_tokens: 7840,
			thinking: { budget_tokens: 5880 },
		});
		expect(
			lowered({ config: { maxOutputTokens: 32_000, topK: 9000, thinkingConfig: { thinkingBudget: 2000 } } }),
		).toEqual({
			config: { maxOutputTokens: 7840, topK: 9000, thinkingConfig: { thinkingBudget: 2000 } },
		});
	});

	test("follows a conversation as it grows, by the provider's count where there is one", () => {
		const size = { counted: 170_000, uncounted: 5000 };
		const { edit } = treat("400 max_tokens: 180000 + 32000 > 200000", { ...CAPPED, size });
		const sizes = [
			size,
			{ counted: 180_000, uncounted: 100 },
			{ counted: 199_000, uncounted: 0 },
			{ counted: 9000, uncounted: 0 },
		];
		expect(sizes.map((one) => edit(CAPPED.payload, one).max_tokens)).toEqual([19_536, 19_340, 4096, 32_000]);
	});

	test("takes vLLM's 'at least' for no count", () => {
		const error =
			"400 The maximum context length is 48000 tokens. You requested 32000 output tokens and your prompt contains at least 16001 input tokens, for a total of at least 48001 tokens.";
		expect(treat(error, { ...CAPPED, size: { counted: 20_000, uncounted: 4000 } }).payload.max_tokens).toBe(21_496);
	});
});

test.each([
	[
		"reasoning_content must go",
		{ messages: [{ reasoning_content: "Hm." }] },
		{ messages: [{}] },
		"did without reasoning_content$",
	],
	["stream_options", { stream_options: {} }, {}, "supportsUsageInStreaming"],
	[
		"strict",
		{ tools: [{ function: { name: "a", strict: true } }, { strict: true }] },
		{ tools: [{ function: { name: "a" } }, {}] },
		"supportsStrictMode",
	],
	[
		"cache_control",
		{ system: [{ cache_control: {} }], messages: [{ content: [{ text: "a", cache_control: {} }] }] },
		{ system: [{}], messages: [{ content: [{ text: "a" }] }] },
		"did without cache_control$",
	],
	[
		"developer",
		{ messages: [{ role: "developer" }, { role: "user" }] },
		{ messages: [{ role: "system" }, { role: "user" }] },
		"supportsDeveloperRole",
	],
	[
		"max_tokens; use max_completion_tokens",
		{ max_tokens: 5 },
		{ max_completion_tokens: 5 },
		'"maxTokensField": "max_completion_tokens"',
	],
])("an objection to %s is met, and names the setting", (name, payload, expected, advice) => {
	const treated = treat(`400 Unsupported: ${name}`, { payload });
	const words = Object.values(describeChange(treated.changes[0])).join("");
	expect([treated.payload, words]).toEqual([expected, expect.stringMatching(advice)]);
});

describe("a case", () => {
	const [STORE, TOO_MANY, REPLICA] = [
		"400 Unknown parameter: 'store'",
		"400 At most 1 image",
		"400 Unknown parameter: 'seed'",
	];
	const request = { ...SCREENS, payload: { store: false } };

	test("combines repairs", () => {
		const { history, payload } = treat([STORE, "413 Hm."], request);
		expect([imagesIn(history), payload]).toEqual(["34", {}]);
	});

	test("leaves alone a field that another extension has set", () => {
		expect(treat(STORE, { ...request, foreign: ["store"] }).payload).toEqual({ store: false });
		const payload = { reasoning_effort: "medium" };
		expect(treat("400 reasoning_effort is unsupported", { payload, foreign: ["reasoning_effort"] }).payload).toEqual(
			payload,
		);
	});

	test("undoes the repair that did not help, and only that one", () => {
		const { history, payload, name } = treat([STORE, TOO_MANY, TOO_MANY], request);
		expect([imagesIn(history), payload, name]).toEqual(["1234", {}, undefined]);
	});

	test("resends to a faulty replica twice, and is bounded for one request", () => {
		expect([2, 3].map((count) => treat(Array(count).fill(REPLICA), request).name)).toEqual([
			"faulty-replica",
			undefined,
		]);
		const errors = Array.from(
			{ length: MAX_NAMED_REPAIRS + 1 },
			(_, index) => `400 max_tokens: at most ${30_000 - 1000 * index}`,
		);
		expect([treat(errors.slice(1), CAPPED).name, treat(errors, CAPPED).name]).toEqual(["output-cap", undefined]);
	});
});

describe("on any conversation", () => {
	const id = fc.constantFrom("x", "y", "z|1", "", "a b");
	const picture = fc.constantFrom(..."1234").map((name) => image(name));
	const block = fc.oneof(
		fc.string().map(text),
		fc.constantFrom("s1", "s2").map((seal) => thought(seal).content[0]),
		fc.tuple(id, fc.constantFrom("bash", "")).map(([callId, name]) => call(callId, name)),
	);
	const message = fc.oneof(
		fc
			.tuple(fc.string(), fc.array(picture, { maxLength: 3 }))
			.map(([said, images]) => ({ role: "user", content: [text(said), ...images] })),
		fc
			.tuple(fc.array(block, { minLength: 1, maxLength: 4 }), fc.constantFrom("stop", "stop", "error"))
			.map(([content, stopReason]) => ({ ...reply(...content), stopReason })),
		id.map(result),
	);
	const histories = fc.array(message, { minLength: 3, maxLength: 12 });
	const userTexts = (history) => history.filter(({ role }) => role === "user").map(({ content }) => content[0].text);
	const sent = (history) => history.filter(({ stopReason }) => stopReason !== "error");

	/** What a strict provider would object to. */
	function faultsIn(history) {
		const calls = sent(history).flatMap(callsOf);
		const expected = sent(history).flatMap((one) =>
			one.role === "toolResult" ? [] : [one.role, ...callsOf(one).map((own) => own.id)],
		);
		const faults = {
			"nameless-call": calls.some(({ name }) => !name),
			"call-ids": new Set(calls.map((one) => one.id).filter((one) => /^\S+$/.test(one))).size < calls.length,
			"unpaired-call":
				sent(history)
					.map((one) => one.toolCallId ?? one.role)
					.join() !== expected.join(),
			"empty-reply": sent(history).some((one) => blocksOf(one).length === 0),
		};
		return Object.keys(faults).filter((name) => faults[name]);
	}

	test.each(NAMED_REPAIRS)(
		"%s keeps it valid and keeps the user's words, and changes nothing when applied again",
		(name) => {
			const [{ payload = {} }, errors] = CASES[name];
			let repairs = 0;
			holds(
				fc.property(histories, fc.constantFrom(...errors), (messages, error) => {
					const history = [SYSTEM, ...messages];
					const before = structuredClone({ history, payload });
					const after = treat(error, { history, payload });
					repairs += Number(after.name === name);
					expect({ history, payload }).toEqual(before);
					expect(userTexts(after.history)).toEqual(userTexts(history));
					expect(faultsIn(history)).toEqual(expect.arrayContaining(faultsIn(after.history)));
					expect(faultsIn(after.history)).not.toContain(after.name);
					expect(editedHistory(after.changes, after.history)).toEqual(after.history);
					expect(after.edit(after.payload)).toEqual(after.payload);
				}),
				200,
			);
			expect(repairs).toBeGreaterThan(20);
		},
	);
});

describe("tools", () => {
	const tool = (name, more = {}) => ({
		name,
		parameters: { type: "object", properties: { id: { type: "string", ...more } } },
	});
	const offered = (history) => history.flatMap(({ toolsAdded = [] }) => toolsAdded.map(({ name }) => name)).join(" ");
	const system = (...toolsAdded) => ({ role: "system", toolsAdded });

	test("that are core, in use or asked for stay when there are too many", () => {
		const history = [
			system(...["t1", "t2", "t3", "t4", "t5", "read", "bash"].map((name) => tool(name))),
			user("Use t4."),
			reply(call("x", "t5")),
		];
		expect(offered(treat("400 Too many tools: the maximum is 5", { history }).history)).toBe("t1 t4 t5 read bash");
	});

	test("with the same odd keyword are mended at once", () => {
		const history = [
			system(
				tool("a", { format: "uri", title: "A" }),
				tool("b", { title: "B" }),
				tool("c", { format: "uri", title: "C" }),
			),
		];
		expect(treat("400 Invalid schema for function 'a'", { history }).changes[0].edit).toEqual({
			a: "mended",
			c: "mended",
		});
	});

	test("that are core, and the last one, stay whatever a stored cure says", () => {
		const omitting = (...names) => [
			{ repair: "tool-schema", edit: Object.fromEntries(names.map((name) => [name, "omitted"])) },
		];
		expect(offered(editedHistory(omitting("bash", "a"), [system(tool("bash"), tool("a"))]))).toBe("bash");
		expect(offered(editedHistory(omitting("a", "b"), [system(tool("a"), tool("b"))]))).toBe("a");
	});
});
