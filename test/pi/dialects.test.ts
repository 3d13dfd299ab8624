// Sound replies that pi alone misreads, and the broken ones that look like them.
import { expect, test } from "vitest";
import { DONE, done, shell } from "../../harness/replies.ts";
import { chain, expectDone, expectFailure, open, resultsIn, said } from "../support.ts";

const chunk = (delta, finish_reason?) => ({ choices: [{ index: 0, delta, finish_reason }] });
const USAGE = { choices: [], usage: { prompt_tokens: 900, completion_tokens: 9 } };
const stream = (...frames) => ({
	raw: {
		status: 200,
		body: frames.map((frame) => `data: ${frame === "[DONE]" ? frame : JSON.stringify(frame)}\n\n`).join(""),
	},
	headers: { "content-type": "text/event-stream" },
});
const call = (id, json) => chunk({ tool_calls: [{ index: 0, id, function: { name: "bash", arguments: json } }] });
const echo = (word) => JSON.stringify({ command: `echo ${word} >> ran` });
const unfinishedText = (text) => stream(chunk({ content: text }), USAGE, "[DONE]");

test("a server that never sends a finish reason is believed the third time, and after a restart at once", async () => {
	const prime = (request) =>
		resultsIn(request) < 2 ? stream(call(`c${request.index}`, echo(resultsIn(request)))) : unfinishedText(DONE);
	const pi = await open({ models: { prime } });
	const result = await pi.print();
	expectDone(result);
	expect([pi.read("project/ran"), pi.requests.length]).toEqual(["0\n1\n", 5]);
	expect(result.stderr).toContain('"supportsFinishReason": false');
	expectDone(await pi.print("More.", { args: ["-c"] }));
	expect(pi.requests).toHaveLength(6);
	expectDone(await pi.print());
	expect(pi.requests).toHaveLength(11);
});

test.each([
	["a call that is cut off", [], stream(call("c", '{"command":"echo cut >> ran'))],
	["a text with no [DONE]", [], stream(chunk({ content: "Delete it" }), USAGE)],
	["a text with no usage", [], stream(chunk({ content: "Delete it" }), "[DONE]")],
	["a whole call, from a model that has finished one", [shell("true")], stream(call("c", echo("stray")))],
])("%s is never accepted", async (_name, before, broken) => {
	const pi = await open({ models: { prime: [...before, broken, broken, broken, broken, done] } });
	expectDone(await pi.print());
	expect(pi.read("project/ran")).toBeUndefined();
});

test("content that comes as typed parts gives its text and its thinking", async () => {
	const thought = { type: "thinking", thinking: [{ type: "text", text: "Hm." }] };
	const parts = [
		chunk({ content: [thought] }),
		chunk({ content: [{ type: "text", text: "All " }] }),
		chunk({ content: "done." }, "stop"),
	];
	const pi = await open({ models: { prime: stream(...parts) } });
	expectDone(await pi.print());
	expect(pi.transcript().findLast(({ message }) => message).message.content).toEqual([
		{ type: "thinking", thinking: "Hm." },
		{ type: "text", text: DONE },
	]);
});

test("a long reply in typed parts is not taken for a loop", async () => {
	const words = Array.from({ length: 6000 }, (_, at) => `${at} `);
	const parts = words.map((text) => chunk({ content: [{ type: "text", text }] }));
	const pi = await open({ models: { prime: stream(...parts, chunk({}, "stop")) } });
	expect([(await pi.print()).stdout, pi.requests.length]).toEqual([`${words.join("")}\n`, 1]);
});

test.each([
	["two calls", [call("a", echo(1)), call("b", echo(2))], ["1", "2"]],
	["one call twice", [call("a", echo(1)), call("b", echo(1))], ["1"]],
	["two halves", [call("a", echo(1).slice(0, 9)), call("b", echo(1).slice(9))], ["1"]],
	["a call and half of another", [call("a", echo(1)), call("b", echo(2).slice(0, -3))], []],
])("%s under one index, with two ids", async (_name, calls, ran) => {
	const pi = await open({ models: { prime: [stream(...calls, chunk({}, "tool_calls")), done] } });
	expectDone(await pi.print());
	expect((pi.read("project/ran") ?? "").split("\n").filter(Boolean).sort()).toEqual(ran);
});

const UNPARSED = { text: "bash<arg_key>command</arg_key><arg_value>echo 1 > ran</arg_value></tool_call>" };

test("calls that always come as markup are asked for once more, go to the chain, and end in an error", async () => {
	const pi = await open({ models: { "*": UNPARSED }, resilience: chain("spare") });
	expectFailure(await pi.print(), "tool parser");
	expect([pi.asked, pi.read("project/ran")]).toEqual([["prime", "prime", "spare", "spare"], undefined]);
});

test("such markup is the answer where the conversation is about it", async () => {
	const pi = await open({ models: { prime: UNPARSED } });
	expect(await pi.print("Write a sample that ends in </tool_call>.")).toMatchObject({
		code: 0,
		stdout: `${UNPARSED.text}\n`,
	});
});

test("a finish reason of abort is retried as a broken stream is", async () => {
	const aborted = stream(chunk({ content: "Next" }), chunk({}, "abort"));
	const pi = await open({ models: { prime: [aborted, aborted, aborted, done] } });
	expectDone(await pi.print());
	expect(pi.requests.map(said)).toEqual(Array(4).fill(["user: Go."]));
});
