import { expect, onTestFinished } from "vitest";
import { DONE } from "../harness/replies.ts";
import { FAST, Sandbox, type Setup } from "../harness/sandbox.ts";

/** A sandbox for one test, with short backoffs unless the test sets pi's `retry` itself. */
export async function open(setup: Setup = {}) {
	const sandbox = await Sandbox.create({ ...setup, settings: { ...FAST, ...setup.settings } });
	onTestFinished(() => sandbox.close());
	return sandbox;
}

export const chain = (...entries: string[]) => ({ fallback: { chain: entries } });

export function expectDone(result) {
	expect(result, result.stderr).toMatchObject({ code: 0, stdout: `${DONE}\n` });
}

export function expectFailure(result, ...causes: (string | RegExp)[]) {
	expect(result, result.stderr).toMatchObject({ code: 1, stdout: "" });
	for (const cause of causes) expect(result.stderr).toMatch(cause);
}

/** A reply that the provider holds until `release` is called. */
export function held(reply) {
	const { promise, resolve } = Promise.withResolvers<void>();
	return { reply: { ...reply, after: promise }, release: resolve };
}

/** Takes a list's replies in order, and repeats its last. */
export const nextOf = (replies) => (replies.length > 1 ? replies.shift() : replies[0]);

export const textOf = ({ content }) =>
	typeof content === "string" ? content : (content ?? []).map((block) => block.text ?? "").join("");

/** What a request says, as `role: text` lines. */
export const said = (request) => request.conversation.map((message) => `${message.role}: ${textOf(message)}`);

export const jsonLines = (text = "") =>
	text
		.split("\n")
		.filter(Boolean)
		.map((line) => JSON.parse(line));

export const read = (path) => ({ call: { name: "read", input: { path } } });

export const resultsIn = (request) => request.conversation.filter(({ role }) => role === "tool").length;

/** Prompts and settings with which three turns are enough to compact. */
export const LONG_PROMPTS = ["one ", "two ", "three "].map((word) => word.repeat(200));
export const COMPACTS_EARLY = { compaction: { keepRecentTokens: 20 } };

export async function rpcWithHistory(pi, launch = {}) {
	const rpc = pi.rpc(launch);
	for (const prompt of LONG_PROMPTS) await rpc.run(prompt);
	return rpc;
}

export const occurrences = (text: string, part: string) => text.split(part).length - 1;

export const reported = async (pi) => JSON.parse((await pi.print("/retry report json")).stdout).sessions;
