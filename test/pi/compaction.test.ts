import { expect, test } from "vitest";
import { done, hang, httpError, noCredit, overflow, overload, spentFor, throttle } from "../../harness/replies.ts";
import {
	chain,
	expectDone,
	expectFailure,
	nextOf,
	open,
	LONG_PROMPTS as PROMPTS,
	read,
	rpcWithHistory,
	COMPACTS_EARLY as settings,
} from "../support.ts";

const summary = { text: "A summary." };

/** Plays one list for the run's own requests and one for summaries, each ending in a reply that repeats. */
function scripted(turns, summaries) {
	return ({ body }) => nextOf(body.tools ? turns : summaries);
}
const failingSummaries = () => [...Array(7).fill(overload), summary];
const compactions = (pi) => pi.transcript().filter(({ type }) => type === "compaction");

test("an overflow that pi misses is compacted by pi itself", async () => {
	const tooBig = httpError(429, "Rate limit: request too large on tokens per min (TPM): Limit 30000, Requested 45000");
	const pi = await open({ models: { prime: scripted([done, done, tooBig, done], [summary]) }, settings });
	expectDone(await pi.print(PROMPTS));
	expect(compactions(pi)).toMatchObject([{ fromHook: false }]);
});

test("a throttle that pi takes for an overflow is never compacted, even when we give up", async () => {
	const tooMany = httpError(429, "Too many tokens, please wait before trying again.");
	const pi = await open({
		models: { prime: scripted([done, done, tooMany], [summary]) },
		settings,
		resilience: { retry: { maxRetries: { rateLimit: 2 } } },
	});
	expectFailure(await pi.print(PROMPTS), "Too many tokens");
	expect(pi.requests).toHaveLength(5);
});

test("an overflow that is still there after compaction goes to a larger model", async () => {
	const pi = await open({
		models: { prime: scripted([done, done, overflow], [summary]), large: done },
		settings,
		resilience: chain("large"),
	});
	expectDone(await pi.print(PROMPTS));
	expect(compactions(pi)).toHaveLength(1);
});

test("a failed summary for an overflow is retried, and the file lists outlive the next compaction", async () => {
	const turns = [read("notes.txt"), done, done, overflow, done, done, overflow, done];
	const pi = await open({
		models: { prime: scripted(turns, failingSummaries()) },
		settings,
		files: { "project/notes.txt": "x" },
	});
	expectDone(await pi.print([...PROMPTS, ...PROMPTS.slice(1)]));
	expect(compactions(pi)).toMatchObject([
		{ fromHook: false, details: { readFiles: ["notes.txt"] } },
		{ fromHook: false, details: { readFiles: ["notes.txt"] } },
	]);
});

test.each([
	["at the end of a run", [done, done, { ...done, inputTokens: 195_000 }]],
	["between two turns", [done, done, { ...read("missing"), inputTokens: 195_000 }, done]],
])("a failed summary for the threshold is retried %s", async (_name, turns) => {
	const pi = await open({ models: { prime: scripted(turns, failingSummaries()) }, settings });
	expectDone(await pi.print(PROMPTS));
	expect(compactions(pi)).toMatchObject([{ fromHook: false }]);
});

test("a failed manual summary is made on the chain, with the user's instructions", async () => {
	const pi = await open({
		models: { prime: scripted([done], [noCredit]), spare: summary },
		settings,
		resilience: chain("spare"),
	});
	const rpc = await rpcWithHistory(pi);
	await rpc.send("compact", { customInstructions: "Keep the numbers." });
	expect(compactions(pi)).toMatchObject([{ summary: expect.stringContaining("A summary.") }]);
	expect(pi.requests.at(-1)).toMatchObject({ model: "spare", text: expect.stringContaining("Keep the numbers.") });
});

test("an abort ends the wait for a summary, and the run with it", async () => {
	const summaries = [...Array(5).fill(overload), throttle(600)];
	const pi = await open({ models: { prime: scripted([done, done, overflow], summaries) }, settings });
	const rpc = pi.rpc();
	for (const prompt of PROMPTS.slice(0, 2)) await rpc.run(prompt);
	await rpc.start(PROMPTS[2]);
	expect(await rpc.waiting()).toContain("Summary: Acme rate limit");
	await rpc.send("abort");
	await rpc.settled(3);
	expect(pi.requests).toHaveLength(9);
	expect(compactions(pi)).toEqual([]);
});

test("another extension's summary is left alone", async () => {
	const extension = `export default (pi) => pi.on("session_before_compact", ({ preparation }) =>
		({ compaction: { ...preparation, summary: "Theirs." } }));`;
	const pi = await open({
		models: { prime: [done, done, overflow, done] },
		settings,
		files: { "agent/extensions/theirs.js": extension },
	});
	expectDone(await pi.print(PROMPTS));
	expect(compactions(pi)).toMatchObject([{ summary: "Theirs." }]);
});

test("a summary keeps other extensions' headers, but takes no credential to another provider", async () => {
	const gateway = `export default (pi) => pi.on("before_provider_headers", ({ headers }) => {
		Object.assign(headers, { "x-team": "blue", "x-acme-token": "for-acme-only" }); });`;
	const pi = await open({
		models: { prime: scripted([done], [overload]), anchor: summary },
		settings,
		resilience: chain("anchor"),
		files: { "agent/extensions/gateway.js": gateway },
	});
	await (await rpcWithHistory(pi)).send("compact");
	const sent = pi.requests.slice(3, 6).map(({ model, headers }) => [model, headers["x-team"], headers["x-acme-token"]]);
	expect(sent).toEqual([...Array(2).fill(["prime", "blue", "for-acme-only"]), ["anchor", "blue", undefined]]);
});

test("a summary that stalls is asked for again, and one that is rejected is repaired", async () => {
	const pi = await open({
		models: { prime: scripted([done], [hang, httpError(400, "Unknown parameter: 'store'"), summary]) },
		settings,
		resilience: { stall: { timeoutMs: 1500 } },
	});
	expect(await (await rpcWithHistory(pi)).send("compact")).toMatchObject({ success: true });
	expect(pi.stored("resilience.attempt")).toMatchObject([{ class: "stalled" }, { repair: "optional-parameter" }]);
	expect(pi.requests.at(-1).body).not.toHaveProperty("store");
});

test("/compact asks a spent model once, and says why it fails", async () => {
	const pi = await open({ models: { prime: scripted([done], [spentFor(9000)]) }, settings });
	const { error } = await (await rpcWithHistory(pi)).send("compact");
	expect(error).toContain("Quota exceeded at Acme");
	expect(pi.requests).toHaveLength(4);
});

test("a branch summary is retried and taken to the chain too", async () => {
	const leave = `export default (pi) => pi.registerCommand("leave", { handler: (_text, ctx) =>
		ctx.navigateTree(ctx.sessionManager.getBranch().find(({ message }) => message?.role === "assistant").id, { summarize: true }) });`;
	const pi = await open({
		models: { prime: scripted([done], [overload]), spare: summary },
		resilience: chain("spare"),
		files: { "agent/extensions/leave.js": leave },
	});
	await (await rpcWithHistory(pi)).command("/leave");
	expect(pi.asked.slice(3)).toEqual(["prime", "prime", "spare"]);
	expect(pi.transcript().filter(({ type }) => type === "branch_summary")).toMatchObject([
		{ summary: expect.stringContaining("A summary.") },
	]);
});
