import { describe, expect, test } from "vitest";
import { Clinic, Machine } from "../../harness/clinic.ts";
import { conversation } from "../../harness/hidden-causes.ts";
import { blocksOf, charsOf, textOf } from "../../src/core/message.ts";
import { callInText } from "../../src/features/guards/false-finish.ts";
import { refusalIn } from "../../src/features/guards/refused-summary.ts";
import { isPrivateUrl } from "../../src/features/slow-server/private-address.ts";
import { MINUTE } from "./support.ts";

const history = conversation(30_000);
const LIMIT_CHARS = 160_000;

/** The requests have their times from the first. */
async function ask(rejects, error, messages = history) {
	const machine = new Machine((request) => rejects({ ...request, atMs: request.atMs - startMs }) && error);
	const startMs = machine.nowMs;
	const result = await new Clinic(machine).ask(messages);
	const probesAtMs = result.requests.filter(({ isProbe }) => isProbe).map(({ atMs }) => atMs - startMs);
	return { ...result, probesAtMs, tookMs: machine.nowMs - startMs };
}
const isOver = (chars) => (request) => charsOf(request.history) > chars;

describe("a limit that looks like an outage", () => {
	test.each(["408 The body was not read in time.", "Connection error.", "terminated"])(
		"is found in 60 to 90 s for %j",
		async (error) => {
			const { outcome, probesAtMs, tookMs } = await ask(isOver(LIMIT_CHARS), error);
			expect([outcome, probesAtMs[0] >= 14_000, probesAtMs[1] - probesAtMs[0] >= 59_000, tookMs < 90_000]).toEqual([
				"room",
				true,
				true,
				true,
			]);
		},
	);

	test.each(["503 Service Unavailable", "429 Too many requests", "Overloaded"])(
		"is not looked for in five minutes of %j",
		async (error) => {
			const result = await ask((request) => isOver(LIMIT_CHARS)(request) && request.atMs < 5 * MINUTE, error);
			expect(result).toMatchObject({ outcome: "answered", probesAtMs: [] });
		},
	);

	test("is not blamed for a fault that passes within the minute, or that also stops what was answered before", async () => {
		for (const [chars, lastsMs] of [
			[LIMIT_CHARS, 70_000],
			[50_000, 5 * MINUTE],
		]) {
			const result = await ask((request) => isOver(chars)(request) && request.atMs < lastsMs, "terminated");
			expect(result).toMatchObject({ outcome: "answered", changes: [] });
		}
	});

	test("costs a real outage at most one control request a minute", async () => {
		const { outcome, probesAtMs } = await ask(({ atMs }) => atMs < 10 * MINUTE, "terminated");
		const gapsMs = probesAtMs.slice(1).map((atMs, at) => atMs - probesAtMs[at]);
		expect([outcome, gapsMs.length > 3, Math.min(...gapsMs) >= MINUTE]).toEqual(["answered", true, true]);
	});
});

describe("a cause that it takes the whole request to show", () => {
	test("is the size, where a server drops the prompt and then misses it", async () => {
		const losesPrompt = (request) => request.history.length > 3 && isOver(LIMIT_CHARS)(request);
		expect(await ask(losesPrompt, "500 no user query found in messages")).toMatchObject({
			outcome: "room",
			changes: [],
		});
	});

	test("is the number of images, however little text there is beside them", async () => {
		const images = Array.from({ length: 9 }, (_, at) => ({ type: "image", data: `extra ${at}` }));
		const messages = conversation(10).map((one) => (one.toolCallId === "1b" ? { ...one, content: images } : one));
		const isTooMany = (request) => request.history.flatMap(blocksOf).filter(({ data }) => data).length > 10;
		expect((await ask(isTooMany, "422 No.", messages)).changes).toEqual([
			{ repair: "too-many-images", edit: { max: 10 } },
		]);
	});
});

test("reasoning that is rejected again after a repair is left out from then on", async () => {
	const isSealed = ({ history }) => history.flatMap(blocksOf).some(({ thinkingSignature }) => thinkingSignature);
	const session = new Clinic(new Machine((request) => isSealed(request) && "400 No."));
	const steps = [5, 8, 11].map((length) => conversation().slice(0, length));
	for (const step of steps.slice(0, 2)) await session.ask(step);
	expect(await session.ask(steps[2])).toMatchObject({ outcome: "answered", requests: [{ isProbe: false }] });
});

test("a key that is refused for the control request too gets six requests, over 14 s", async () => {
	const { outcome, requests, tookMs } = await ask(() => true, "401 Incorrect API key provided.");
	expect([outcome, requests.length, Math.round(tookMs / 2000)]).toEqual(["stopped", 6, expect.closeTo(7.5, -0.5)]);
	expect(requests.filter(({ isProbe }) => isProbe).map((probe) => textOf(probe.history.at(-1)))).toEqual([
		"Reply with OK.",
	]);
});

test.each([
	["<|tool_call_begin|>functions.bash:0<|tool_call_argument_begin|>{}<|tool_call_end|>", true],
	["<|channel|>commentary to=functions.bash <|constrain|>json<|message|>{}", true],
	["Let me look.\nbash<arg_key>command</arg_key><arg_value>ls</arg_value></tool_call>", true],
	["<function=bash>\n<parameter=command>ls</parameter>\n</function>\n</tool_call>", true],
	['{"name": "bash", "arguments": {}}\n</tool_call>', true],
	["<tool_call>bash<arg_key>command</arg_key><arg_value>ls</arg_value></tool_call>", false],
	['{"name": "bash", "arguments": {}}', false],
])("%j shows that the server has no parser: %s", (text, isUnparsed) =>
	expect(callInText(text)).toEqual({ tool: "bash", isUnparsed }),
);

test.each([
	["I'm sorry, but I can't help with that.", true],
	["I am unable to summarize this conversation.", true],
	["The user asked for a fix. I cannot continue without the key.", false],
	[`I can't complete the build, so here is the state. ${"The tests pass. ".repeat(30)}`, false],
])("the summary %j is a refusal: %s", (content, isRefusal) =>
	expect(refusalIn({ role: "assistant", stopReason: "stop", content }) !== undefined).toBe(isRefusal),
);

test.each([
	...["localhost:11434", "127.0.0.1", "[::1]:80", "192.168.1.9", "100.101.0.2", "gpu-box", "mac.local"].map((host) => [
		host,
		true,
	]),
	...["example.com", "172.32.0.1", "[2001:db8::1]", "10.example.com", ""].map((host) => [host, false]),
])("%j is a private address: %s", (host, isPrivate) =>
	expect(isPrivateUrl(host && `http://${host}/v1`)).toBe(isPrivate),
);
