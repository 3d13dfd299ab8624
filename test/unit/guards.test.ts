import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { DEFAULT_SETTINGS } from "../../src/config/settings.ts";
import { textOf } from "../../src/core/message.ts";
import { CallStreak } from "../../src/features/guards/call-streak.ts";
import { adviceForBrokenCall, GUARDS, objectionTo } from "../../src/features/guards/guards.ts";
import { hasOpenEnding } from "../../src/features/guards/open-ending.ts";
import { RepetitionWatch } from "../../src/features/guards/repetition.ts";
import { call, holds, reply, text, user } from "./support.ts";

const KB = 1024;
const LINE = "I will now check the file again. ";
const TABLE = Array.from({ length: 8000 }, (_, row) => `| ${row} | same | same |\n`).join("");
const BIG_WRITE = call("c", "write", { path: "big", content: TABLE.slice(0, 2 * KB) });
const cut = (...content) => ({ ...reply(...content), stopReason: "length" });
const broken = (errorMessage, ...content) => ({ ...reply(...content), stopReason: "error", errorMessage });

/** The rule that fires. A sample is a reply's text, or the fields of an inspection. */
function ruleFor(sample, guards = DEFAULT_SETTINGS.guards) {
	const {
		prompt = "Fix the build.",
		said,
		reply: given,
		...streak
	} = typeof sample === "string" ? { said: sample } : sample;
	const message = given ?? reply(text(said));
	const inspection = {
		reply: message,
		text: textOf(message).trim(),
		streak: { sameCalls: 1, cutCalls: 0, ...streak },
		tools: () => ["bash", "write"],
		history: () => [user(prompt), reply(text(said ?? ""))],
	};
	const finding = objectionTo(inspection, guards);
	return finding?.errorMessage ? "as-error" : finding?.rule;
}

const XML_CALL = "<function=bash><parameter=command>ls</parameter></function>";
const JSON_CALL = '{"name": "bash", "arguments": {"command": "ls"}}';

/** For each guard: the rule that it gives, its samples, and its near misses. */
const CASES = {
	limitNotice: [
		"as-error",
		[
			"You've hit your limit · resets 3pm (Europe/Berlin)",
			"⚠️ You have reached your weekly usage limit. Upgrade your plan, or try again later.",
			"API Error: 429 Rate limit exceeded. Retry in 20s.",
			"Claude AI usage limit reached|1773144000",
			"You're out of extra usage",
			"Credit balance is too low",
		],
		[
			"The rate limit is 60 requests a minute.",
			"You have reached the limit of what a regex can do.",
			"Rate limit exceeded, so I will retry later.",
			"You've hit your limit. The loop in main.c runs once too often.",
			'"Credit balance is too low" means that the account is empty.',
			`You've hit your limit. ${"Try again later. ".repeat(30)}`,
			"Se alcanzó el límite de uso en la prueba, así que la corregí.",
			{ said: "You're out of extra usage", prompt: "Say: You're out of extra usage" },
			{ reply: reply(text("Credit balance is too low"), call("c")) },
		],
	],
	standIn: [
		"stand-in",
		["(no content)", "[System: Empty message content sanitised to satisfy protocol]", "<empty response>", "(no reply)"],
		[
			"No content.",
			"(no content) is what it printed",
			"It says (no content)",
			"OK",
			"（没有内容）",
			{ said: "(no content)", prompt: "Reply with (no content)" },
		],
	],
	callAsText: [
		"call-as-text",
		[
			`Let me look.\n<tool_call>\n${XML_CALL}\n</tool_call>`,
			'<function_calls><invoke name="bash"><parameter name="command">ls</parameter></invoke></function_calls>',
			"<tool_call>bash\n<arg_key>command</arg_key><arg_value>ls</arg_value></tool_call>",
			`<tool_call>${JSON_CALL}</tool_call>`,
			"<|tool_call_begin|>functions.bash:0<|tool_call_argument_begin|>{}<|tool_call_end|>",
			"<｜tool▁call▁begin｜>function<｜tool▁sep｜>bash\n{}<｜tool▁call▁end｜>",
			`[TOOL_CALLS][${JSON_CALL}]`,
			`\`\`\`\ncode\n\`\`\`\n${JSON_CALL}`,
		],
		[
			`\`\`\`xml\n${XML_CALL}\n\`\`\``,
			`~~~\n${JSON_CALL}`,
			`For example:\n\n    ${XML_CALL}`,
			`> ${XML_CALL}`,
			`${XML_CALL} is how Qwen writes it.`,
			XML_CALL.replace("bash", "weather"),
			'{"name": "bash", "parameters": {"type": "object", "properties": {}}}',
			"Now I will run the tests.",
			`调用的写法如下：\n\`\`\`json\n${JSON_CALL}\n\`\`\``,
		],
	],
	repetition: [
		"repetition",
		[
			text(LINE.repeat(40)),
			text(TABLE.slice(0, 3 * KB).repeat(6)),
			{ type: "thinking", thinking: "\n".repeat(KB) },
			call("c", "write", { path: "a", content: LINE.repeat(40) }),
		].map((block) => ({ reply: cut(text("So."), block) })),
		[
			LINE.repeat(400),
			{ reply: cut(text(TABLE)) },
			{ reply: cut(text(TABLE.replaceAll("same", "相同"))) },
			{ reply: cut(text(LINE.repeat(20))) },
			{ reply: cut(call("c", "write", { lines: 5 })) },
		],
	],
	cutCall: [
		"cut-call",
		[{ reply: cut(BIG_WRITE), cutCalls: 2 }],
		[
			{ reply: cut(BIG_WRITE), cutCalls: 1 },
			{ reply: reply(call("c", "write", { path: "说明", content: "很长的文件。".repeat(900) })), cutCalls: 0 },
			{ reply: broken("504 Gateway Time-out", BIG_WRITE), cutCalls: 3 },
			{ reply: broken("terminated", BIG_WRITE), cutCalls: 9 },
			{ reply: broken("timed out"), cutCalls: 3 },
		],
	],
	sameCall: [
		"same-call",
		[
			{ reply: reply(call("c")), sameCalls: 10, isFailing: true },
			{ reply: reply(call("c")), sameCalls: 101 },
		],
		[
			{ reply: reply(call("c")), sameCalls: 9, isFailing: true },
			{ reply: reply(call("c")), sameCalls: 100 },
			{ reply: broken("503"), sameCalls: 101 },
			{ reply: { ...reply(call("c")), stopReason: "aborted" }, sameCalls: 101 },
		],
	],
};

describe.each(Object.keys(GUARDS))("%s", (name) => {
	const [rule, samples, nearMisses] = CASES[name];

	test("fires on each sample, unless it is turned off", () => {
		expect(samples.filter((sample) => ruleFor(sample) !== rule)).toEqual([]);
		expect(samples.filter((sample) => ruleFor(sample, { ...DEFAULT_SETTINGS.guards, [name]: false }) === rule)).toEqual(
			[],
		);
	});

	test("spares each near miss", () => {
		expect(nearMisses.filter((sample) => ![undefined, "output-limit"].includes(ruleFor(sample)))).toEqual([]);
	});
});

test.each([
	[reply(text(" \n")), "blank"],
	[reply({ type: "thinking", thinking: "Hm." }), "thinking-only"],
	[{ ...reply(), stopReason: "toolUse" }, "tool-stop-without-call"],
	[cut(), "limit-before-text"],
	[cut(text("Half")), "output-limit"],
	[broken("503"), undefined],
])("%j falls short as %s", (message, rule) => {
	expect(ruleFor({ reply: message })).toBe(rule);
});

describe("a stream", () => {
	/** How many KB have come when it is taken for a loop. */
	function endedAtKb(channel, whole, chunkChars = 64) {
		const watch = new RepetitionWatch();
		for (let at = 0; at < whole.length; at += chunkChars) {
			if (watch.add(channel, whole.slice(at, at + chunkChars))) return (at + chunkChars) / KB;
		}
	}

	test.each([
		["text", LINE, 64],
		["arguments", LINE, 64],
		["thinking", LINE, 16],
		["text", " \n", 8],
	])("of %s that repeats %j ends at %i KB", (channel, block, kb) => {
		expect(endedAtKb(channel, block.repeat(9000))).toBe(kb);
	});

	test("is spared if it is a table, or if its repetition ends", () => {
		expect(endedAtKb("thinking", TABLE)).toBeUndefined();
		expect(endedAtKb("text", `${LINE.repeat(1000)}Next.`.repeat(9))).toBeUndefined();
		const watch = new RepetitionWatch();
		expect(["text", "arguments", "text"].some((channel) => watch.add(channel, LINE.repeat(1500)))).toBe(false);
	});

	test("that repeats any block of up to 4 KB ends, however it is cut into chunks", () => {
		holds(
			fc.property(fc.integer({ min: 1, max: 4 * KB }), fc.integer({ min: 50, max: 9000 }), (blockChars, chunkChars) => {
				const loop = TABLE.slice(0, blockChars).repeat(Math.ceil((40 * KB) / blockChars));
				expect(endedAtKb("thinking", `Well.${loop}`, chunkChars)).toBeLessThan(30);
			}),
			50,
		);
	});
});

describe("a streak of calls", () => {
	/** Plays rounds of a reply and its result. */
	function after(rounds, streak = new CallStreak(() => ["path"])) {
		for (const {
			command = "ls",
			message = reply(text(String(Math.random())), call("c", "bash", { command })),
			result = "same",
			tookMs = 5,
		} of rounds) {
			streak.onReply(message, 1000);
			if (result) streak.onResult({ content: result }, 1000 + tookMs);
		}
		return streak;
	}
	const calling = (input) => ({ message: reply(call("c", "read", input)) });
	const times = (count, round) => Array.from({ length: count }, (_, index) => round(index));

	test.each([
		["the same call and result", times(10, () => ({})), 10],
		[
			"the same with errors between",
			times(19, (index) => (index % 2 ? { message: broken("503"), result: "" } : {})),
			10,
		],
		["a changing result", times(10, (index) => ({ result: `${index}` })), 1],
		["a changing call", times(10, (index) => ({ command: `ls ${index}` })), 1],
		["a command with a word for waiting in it", times(10, () => ({ command: "cat wait.log" })), 10],
		["keys in any order", times(10, (index) => calling(index % 2 ? { a: 1, b: 2 } : { b: 2, a: 1 })), 10],
		["an option that comes and goes", times(10, (index) => calling(index % 3 ? { a: 1 } : { a: 1, timeout: 9 })), 10],
		["a call that adds a required argument", times(10, (index) => calling(index < 9 ? {} : { path: "a" })), 1],
		["an option that changes", times(10, (index) => calling({ a: 1, offset: index })), 1],
		["a cycle of three", times(10, (index) => ({ command: `ls ${index % 3}` })), 10],
		["a cycle of five", times(20, (index) => ({ command: `ls ${index % 5}` })), 1],
		["a tool that takes a second", times(10, () => ({ tookMs: 1000 })), 1],
		["replies without a call", times(10, () => ({ message: reply(text("Yes.")), result: "" })), 1],
	])("counts %s", (_name, rounds, sameCalls) => {
		expect(after(rounds).sameCalls).toBe(sameCalls);
	});

	test.each([
		["a large call that is cut", [cut(BIG_WRITE), broken("504", BIG_WRITE), cut(BIG_WRITE)], 3],
		[
			"one to another file",
			[cut(BIG_WRITE), cut({ ...BIG_WRITE, arguments: { ...BIG_WRITE.arguments, path: "other" } })],
			1,
		],
		["one that gets through", [cut(BIG_WRITE), reply(BIG_WRITE)], 0],
		["a small one", [cut(call("c")), cut(call("c"))], 0],
	])("counts the cuts of %s", (_name, messages, cutCalls) => {
		const streak = after(messages.map((message) => ({ message })));
		expect([streak.cutCalls, adviceForBrokenCall(streak) !== undefined]).toEqual([cutCalls, cutCalls >= 2]);
	});

	test("knows a loop that goes on, also on another model, which gets a count of its own", () => {
		for (const [isForAnotherModel, sameCalls] of [
			[false, 11],
			[true, 1],
		]) {
			const streak = after(times(10, () => ({})));
			streak.flag(isForAnotherModel);
			expect(after([{}], streak)).toMatchObject({ resumesLoop: true, sameCalls });
			expect(after([{ command: "pwd" }, {}], streak).resumesLoop).toBe(false);
		}
	});
});

test.each([
	[reply(text("Now the second step:\n")), true],
	[reply(text("接下来：")), true],
	[reply(text("Best regards,\nAnna")), false],
	[reply(text("Run this:\n```sh\nnpm test")), false],
	[reply(text("Next:"), call("c")), false],
	[reply(text("Dear Sir:")), false],
])("%j has an open ending: %s", (given, expected) => {
	expect(hasOpenEnding(given, () => [user("Say this. Dear Sir:")])).toBe(expected);
});
