import { describe, expect, test } from "vitest";
import { badRequest, done, httpError, noCredit, overload, repeat, shell, throttle } from "../../harness/replies.ts";
import { API_KEY, FAST } from "../../harness/sandbox.ts";
import { until } from "../../harness/until.ts";
import { expectDone, expectFailure, held, occurrences, open, said } from "../support.ts";

describe.each([
	["OpenAI", "acme/prime", "prime"],
	["Anthropic", "cove/anchor", "anchor"],
])("in %s's format", (_format, model, id) => {
	test("a run survives a mix of faults, runs its tool once and shows the model none of them", async () => {
		const brokenCall = { ...shell("echo never >> ran"), ending: "drop" };
		const faults = [throttle(), overload, { text: "Half", ending: "drop" }, { streamError: "Overloaded" }, brokenCall];
		const pi = await open({ models: { [id]: [shell("echo once >> ran"), ...faults, done] } });
		expectDone(await pi.print("Go.", { model }));
		expect(pi.requests).toHaveLength(7);
		expect(pi.requests[6].conversation).toEqual(pi.requests[1].conversation);
		expect(pi.read("project/ran")).toBe("once\n");
	});

	test("no request comes before a stated wait is over", async () => {
		const pi = await open({ models: { [id]: [throttle(1), done] } });
		expectDone(await pi.print("Go.", { model }));
		expect(pi.requests[1].atMs - pi.requests[0].repliedAtMs).toBeGreaterThanOrEqual(999);
	});

	test("a refusal stops the run, though there is a chain", async () => {
		const pi = await open({ models: { [id]: { ending: "filter" }, spare: done } });
		expectFailure(await pi.print("Go.", { model, args: ["--fallback", "spare"] }), "Reword the request");
		expect(pi.asked).toEqual([id]);
	});
});

test("a healthy run says nothing, stores only its command line and leaves no file of ours", async () => {
	const pi = await open({ models: { prime: [shell("true"), done] }, resilience: { fallback: { chain: ["spare"] } } });
	expect(await pi.print()).toEqual({ code: 0, stdout: "All done.\n", stderr: "" });
	expect(pi.transcript().flatMap(({ customType }) => customType ?? [])).toEqual(["resilience.run"]);
	expect(pi.read("agent/resilience")).toBeUndefined();
});

test.each([
	["rate limit", throttle(), 101],
	["overload", overload, 26],
	["400 with no body", { raw: { status: 400, body: "" } }, 4],
	["empty balance", noCredit, 1],
	["bad request", badRequest, 4],
	["forbidden retry", httpError(503, "Busy", { "x-should-retry": "false" }), 1],
])("%s: pi adds no retries to ours, and the error says what happened", async (_name, reply, requests) => {
	const pi = await open({ models: { prime: reply } });
	expectFailure(await pi.print(), String(reply.raw.status), /Tried acme\/prime/, /\/retry now/);
	expect(pi.requests).toHaveLength(requests);
});

test("a good reply resets the budget", async () => {
	const pi = await open({ models: { prime: [...repeat(25, overload), shell("true"), ...repeat(25, overload), done] } });
	expectDone(await pi.print());
});

test("a higher retry.maxRetries of pi's raises the budget", async () => {
	const pi = await open({ models: { prime: overload }, settings: { retry: { ...FAST.retry, maxRetries: 30 } } });
	expectFailure(await pi.print(), "all 30 retries");
	expect(pi.requests).toHaveLength(31);
});

test("RPC set_auto_retry stops retries on the same model", async () => {
	const pi = await open({ models: { prime: [overload, done] } });
	const rpc = pi.rpc();
	await rpc.send("set_auto_retry", { enabled: false });
	await rpc.run();
	expect(pi.requests).toHaveLength(1);
});

test("JSON mode shows one run and no failed reply", async () => {
	const pi = await open({ models: { prime: [throttle(), overload, done] } });
	const { stdout } = await pi.print("Go.", { args: ["--mode", "json"] });
	const events = stdout
		.trim()
		.split("\n")
		.map((line) => JSON.parse(line));
	expect(events.filter(({ type }) => type === "agent_end")).toHaveLength(1);
	expect(events.filter(({ type, message }) => type === "message_end" && message.stopReason === "error")).toEqual([]);
});

test("each attempt is stored small, without credentials or terminal codes", async () => {
	const message = `\x1b[2J\x1b]0;owned\x07Busy for ${API_KEY} and sk-abcdefghijklmnop123 ${"界".repeat(2_000_000)}`;
	const pi = await open({
		models: { anchor: httpError(503, message) },
		resilience: { retry: { maxRetries: { transient: 1 } } },
	});
	const { stderr } = await pi.print("Go.", { model: "cove/anchor" });
	const [attempt] = pi.stored("resilience.attempt");
	expect(attempt).toMatchObject({
		version: 1,
		class: "transient",
		label: "Cove temporary error — retry 1/1",
		status: 503,
	});
	expect(Buffer.byteLength(attempt.error)).toBeLessThanOrEqual(2048);
	const everything = stderr + JSON.stringify(pi.transcript());
	expect(everything.length).toBeLessThan(40_000);
	for (const unwanted of [API_KEY, "sk-abcdef", "\x1b"]) expect(everything).not.toContain(unwanted);
});

test("an abort ends the wait, and nothing is sent after it", async () => {
	const pi = await open({ models: { prime: [throttle(600), done] } });
	const rpc = pi.rpc();
	await rpc.start();
	expect(await rpc.waiting()).toMatch(/^⏳ Acme rate limit — retry 1\/100 in 10m/);
	await rpc.send("abort");
	await rpc.settled();
	expect(pi.requests).toHaveLength(1);
	expect(pi.stored("resilience.burst")).toMatchObject([{ outcome: "cancelled" }]);
});

test("an abort during a wait leaves a queued follow-up in its queue", async () => {
	const pi = await open({ models: { prime: [throttle(600), done] } });
	const rpc = pi.rpc();
	await rpc.start();
	await rpc.waiting();
	await rpc.send("follow_up", { message: "Later." });
	await rpc.send("abort");
	expect((await rpc.send("get_state")).data.pendingMessageCount).toBe(1);
	expect(pi.requests).toHaveLength(1);
});

test("a run that a tool ends on purpose stays ended", async () => {
	const tool = `export default (pi) => pi.registerTool({ name: "finish", label: "f", description: "f",
		parameters: { type: "object", properties: {} }, execute: async () => ({ content: [], details: {}, terminate: true }) });`;
	const pi = await open({
		models: { prime: [overload, { call: { name: "finish", input: {} } }, done] },
		files: { "agent/extensions/finish.js": tool },
	});
	expect((await pi.print()).code).toBe(0);
	expect(pi.requests).toHaveLength(2);
});

test.each([
	[
		"follow-ups",
		[
			["follow_up", "F1"],
			["follow_up", "F2"],
		],
		[["Go."], ["Go.", "F1"], ["Go.", "F1", "F2"]],
	],
	[
		"steering and a follow-up",
		[
			["follow_up", "F"],
			["steer", "S"],
		],
		[
			["Go.", "S"],
			["Go.", "S", "F"],
		],
	],
])("%s queued during a failure keep their order", async (_name, queued, expected) => {
	const first = held(overload);
	const pi = await open({ models: { prime: [first.reply, overload, overload, done] } });
	const rpc = pi.rpc();
	await rpc.start();
	await until(() => pi.requests.length);
	for (const [kind, message] of queued) await rpc.send(kind, { message });
	first.release();
	await rpc.settled();
	const prompts = pi.requests.slice(3).map((request) => said(request).filter((line) => line.startsWith("user")));
	expect(prompts).toEqual(expected.map((texts) => texts.map((text) => `user: ${text}`)));
});

test("a user's pattern makes an error transient, and one that backtracks is named once", async () => {
	const error = httpError(400, `gremlins ${"a".repeat(60)}!`);
	const pi = await open({
		models: { prime: [error, error, error, done] },
		resilience: { retry: { patterns: ["(a+)+$", "GREM\\w+"] } },
	});
	const result = await pi.print();
	expectDone(result);
	expect(occurrences(result.stderr, '"(a+)+$" ran for over')).toBe(1);
});

test("a fault of ours is reported once, and pi's own retry takes over", async () => {
	const saboteur = `export default (pi) => pi.on("session_start", (_event, ctx) => {
		ctx.modelRegistry.getProviderDisplayName = () => { throw new Error("sabotaged"); }; });`;
	const pi = await open({
		models: { prime: [overload, overload, done] },
		files: { "agent/extensions/saboteur.js": saboteur },
	});
	const result = await pi.print();
	expectDone(result);
	expect(occurrences(result.stderr, "sabotaged")).toBe(1);
});

test("giving up gives the cause, the provider's words without their JSON, and one next step", async () => {
	const pi = await open({
		models: { prime: overload },
		resilience: { notify: false, retry: { maxRetries: { transient: 1 } } },
	});
	expect((await pi.print()).stderr.trim().split("\n")).toEqual([
		"Acme keeps failing (HTTP 503).",
		"Service overloaded",
		"Stopped: its one retry is used up. Tried acme/prime (temporary error ×2).",
		'The words "out of budget" cancel pi\'s own retry.',
		"Add a model to fall back to with /fallback add, then resume with /retry now.",
	]);
});

test("where only the wording says stop, pi's three retries come first", async () => {
	const pi = await open({ models: { prime: httpError(503, "Insufficient credits") } });
	expectFailure(await pi.print(), "quota");
	expect(pi.requests).toHaveLength(4);
});

test("a host that has answered is tried past the budget, and one that never has is named", async () => {
	const gone = { unreachable: true };
	const pi = await open({ models: { prime: [shell("true"), ...repeat(40, gone), done], twin: gone } });
	expectDone(await pi.print());
	expectFailure(await pi.print("Go.", { model: "acme/twin" }), "all 25 retries", `the address ${pi.provider.url}/v1`);
});

test("a wait that the adapter leaves out of its error is read from the body", async () => {
	const loading = { raw: { status: 503, body: '{"error":"It is currently loading","estimated_time":1.0}' } };
	const pi = await open({ models: { prime: [loading, done] } });
	expectDone(await pi.print());
	expect(pi.requests[1].atMs - pi.requests[0].repliedAtMs).toBeGreaterThanOrEqual(999);
});

test.each([{}, { retry: { enabled: false } }])(
	"with %j, an echo of the key is masked however it is written",
	async (resilience) => {
		const key = "Zm9v+YmFy/cXV4=tail0123";
		const echoes = [
			encodeURIComponent(key),
			key.replace("+", "&#43;"),
			key.slice(0, 13),
			`${key.slice(0, 6)}\x1b[1m${key.slice(6)}`,
		];
		const pi = await open({ models: { anchor: httpError(401, `Bad key: ${echoes.join(" ")}`) }, resilience });
		const launch = { model: "cove/anchor", args: ["--api-key", key] };
		const outputs = [
			await pi.print("Go.", launch),
			await pi.print("Go.", { ...launch, args: [...launch.args, "--mode", "json"] }),
		];
		expect(JSON.stringify([outputs, pi.transcript()])).not.toMatch(/Zm9v|YmFy|tail0123/);
		expect(outputs[0].stderr).toContain("Bad key: [redacted]");
	},
);

test.each([[[]], [["--keep-trying", "10m"]]])(
	"a brief 503 that states an hour gets pi's own retries, given %j",
	async (args) => {
		const backInAnHour = httpError(503, "Service Unavailable", { "retry-after": "3600" });
		const pi = await open({ models: { prime: [backInAnHour, backInAnHour, done] } });
		expectDone(await pi.print("Go.", { args }));
	},
);
