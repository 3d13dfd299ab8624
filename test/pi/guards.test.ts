import { expect, test } from "vitest";
import { blank, done, shell } from "../../harness/replies.ts";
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
	expect(said(pi.requests[1])).toEqual(["user: Go."]);
});

test("a call written as text is never run, and the model is told once", async () => {
	const pi = await open({ models: { prime: [AS_TEXT, AS_TEXT, done] } });
	expectDone(await pi.print());
	expect([pi.read("project/ran"), occurrences(pi.requests[2].text, "as a real tool call")]).toEqual([undefined, 1]);
});

test("a guard that is turned off leaves the reply alone", async () => {
	const pi = await open({ models: { prime: NOTICE }, resilience: { guards: { limitNotice: false } } });
	expect(await pi.print()).toEqual({ code: 0, stdout: `${NOTICE.text}\n`, stderr: "" });
});

test.each([
	["a stream that repeats", () => ({ text: "Again and again. ".repeat(5000), ending: "hang" }), 2],
	["a reply that repeats up to the limit", () => ({ text: "Again and again. ".repeat(200), ending: "limit" }), 2],
	["the same call", () => shell("echo same"), 11],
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
	expect(resultsIn(pi.requests[requestsEach - 1])).toBeLessThanOrEqual(1);
});

test("polling that waits is no loop", async () => {
	const pi = await open({ models: { prime: ({ index }) => (index < 12 ? shell("sleep 0; echo same") : done) } });
	expectDone(await pi.print());
	expect(pi.stored("resilience.attempt")).toEqual([]);
});

test("a nudge never follows a tool's result directly, not even for pi alone", async () => {
	const pi = await open({ models: { prime: [shell("true"), blank, blank, done] } });
	expectDone(await pi.print());
	expectDone(await pi.print("More.", { args: ["--continue"], extensions: [] }));
	expect(pi.requests[4].conversation.map(({ role }) => role).join(" ")).toBe(
		"user assistant tool assistant user assistant user",
	);
});
