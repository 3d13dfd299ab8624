import { expect, test } from "vitest";
import { blank, done, noCredit, shell } from "../../harness/replies.ts";
import { chain, expectDone, expectFailure, occurrences, open, resultsIn, said } from "../support.ts";

const NOTICE = { text: "You've hit your usage limit. Try again in 3 hours." };
const AS_TEXT = { text: '<tool_call>{"name":"bash","arguments":{"command":"touch ran"}}</tool_call>' };
const bigWrite = (index) => ({
	call: { name: "write", input: { path: "big", content: `${index}`.repeat(600) + "x y ".repeat(9) + "z".repeat(600) } },
	ending: "limit",
});

test("a limit notice sent as text is that error, and leaves the context", async () => {
	const pi = await open({ models: { prime: NOTICE, spare: done }, resilience: chain("spare") });
	expectDone(await pi.print());
	expect(pi.stored("resilience.attempt")).toMatchObject([{ class: "quota", resetAtMs: expect.any(Number) }]);
	expect(said(pi.requests.at(-1))).toEqual(["user: Go."]);
});

test("a call written as text is never run, and the model is told once", async () => {
	const pi = await open({ models: { prime: [AS_TEXT, done] } });
	expectDone(await pi.print());
	expect([pi.read("project/ran"), occurrences(pi.requests[1].text, "as a real tool call")]).toEqual([undefined, 1]);
});

test("a guard that is turned off leaves the reply alone", async () => {
	const pi = await open({ models: { prime: NOTICE }, resilience: { guards: { limitNotice: false } } });
	expect(await pi.print()).toEqual({ code: 0, stdout: `${NOTICE.text}\n`, stderr: "" });
});

test.each([
	["a stream that repeats", () => ({ text: "Again and again. ".repeat(5000), ending: "hang" }), 2],
	["a reply that repeats up to the limit", () => ({ text: "Again and again. ".repeat(200), ending: "limit" }), 2],
	["the same call that fails", () => shell("false"), 11],
	["a large write that is cut", ({ index }) => bigWrite(index), 3],
])("%s gets a word, then the fallback, then an error that names the loop", async (_kind, script, requestsEach) => {
	const pi = await open({ models: { "*": script }, resilience: chain("spare") });
	expectFailure(await pi.print(), "stuck in a loop");
	expect(pi.asked).toEqual([
		...Array(requestsEach).fill("prime"),
		...Array(pi.asked.length - requestsEach).fill("spare"),
	]);
	expect(pi.asked.length).toBeGreaterThan(requestsEach);
	expect(pi.requests.at(-1).text).not.toContain("Again and again.");
});

const doubts = (pi) => pi.stored("resilience.note").filter(({ kind }) => kind === "doubt");

test.each(["still building", "仍在构建"])(
	"polling for %s gets one word and pauses, and every call stays in view",
	async (state) => {
		const prime = (request) => (resultsIn(request) < 14 ? shell(`echo ${state}`) : done);
		const settings = { retry: { baseDelayMs: 50, maxAgentDelayMs: 200 } };
		const pi = await open({ models: { prime, spare: done }, settings, resilience: chain("spare") });
		expectDone(await pi.print());
		expect([pi.asked.length, pi.stored("resilience.attempt"), doubts(pi).length]).toEqual([15, [], 1]);
		expect(occurrences(pi.requests.at(-1).text, "If you are waiting")).toBe(1);
		expect(pi.requests[14].atMs - pi.requests[13].atMs).toBeGreaterThanOrEqual(200);
	},
);

test("a call that succeeds goes to the chain only after 100", async () => {
	const pi = await open({ models: { prime: shell("true"), spare: done }, resilience: chain("spare") });
	expectDone(await pi.print());
	expect(resultsIn(pi.requests.at(-1))).toBe(100);
});

test.each(["Word the error for a spent plan.", "把这句话译成英文：您已达到用量上限。"])(
	"the answer to %s stands, and cools nothing",
	async (prompt) => {
		const prime = ({ text }) => (text.includes(prompt) ? NOTICE : done);
		const pi = await open({ models: { prime, spare: done }, resilience: chain("spare") });
		expect(await pi.print(prompt)).toMatchObject({ code: 0, stdout: `${NOTICE.text}\n` });
		expect([pi.asked, doubts(pi).length, pi.read("agent/resilience")]).toEqual([["prime", "prime"], 1, undefined]);
	},
);

test.each([
	["Show one raw call.", []],
	["Zeig mir einen rohen Aufruf.", ["spare"]],
])("a model that insists on its answer to %s has answered, also when the chain %j is dead", async (prompt, entries) => {
	const pi = await open({ models: { prime: AS_TEXT, spare: noCredit }, resilience: chain(...entries) });
	expect(await pi.print(prompt)).toMatchObject({ code: 0, stdout: `${AS_TEXT.text}\n` });
	expect([pi.asked, doubts(pi).length, pi.read("project/ran")]).toEqual([["prime", "prime", ...entries], 1, undefined]);
});

test.each(["idle,0,0,0,0,0,0\n", "空闲,0,0,0,0,0,0\n"])(
	"a file of the row %j is written at the second time of asking",
	async (row) => {
		const write = { call: { name: "write", input: { path: "rows", content: row.repeat(5000) } } };
		const pi = await open({ models: { prime: [write, write, done] } });
		expectDone(await pi.print());
		expect([pi.read("project/rows") === row.repeat(5000), doubts(pi).length]).toEqual([true, 1]);
	},
);

test.each([
	["Send it, and say nothing.", "true", 0],
	["Envoie-le sans répondre.", "true", 0],
	["Send it.", "false", 1],
])("after %s and a call of %s, lasting silence exits with %i", async (prompt, command, code) => {
	const pi = await open({ models: { prime: [shell(command), blank] } });
	const result = await pi.print(prompt);
	expect([result.code, pi.requests.length, result.stderr.includes("check that the work is done")]).toEqual([
		code,
		5,
		code === 0,
	]);
});

test("a nudge never follows a tool's result directly, not even for pi alone", async () => {
	const pi = await open({ models: { prime: [shell("true"), blank, blank, done] } });
	expectDone(await pi.print());
	expectDone(await pi.print("More.", { args: ["--continue"], extensions: [] }));
	expect(pi.requests[4].conversation.map(({ role }) => role).join(" ")).toBe(
		"user assistant tool assistant user assistant user",
	);
});
