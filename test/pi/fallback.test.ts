import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { noisePng } from "../../harness/png.ts";
import {
	badRequest,
	done,
	forbidden,
	httpError,
	noCredit,
	overflow,
	overload,
	shell,
	throttle,
} from "../../harness/replies.ts";
import { until } from "../../harness/until.ts";
import { chain, expectDone, expectFailure, held, open } from "../support.ts";

const PIXEL = noisePng(1);
const impatient = (...entries) => ({ fallback: { chain: entries, patienceMs: 0 } });

test.each([
	["a 403", forbidden, 1],
	["an empty balance", noCredit, 1],
	["a bad request", badRequest, 1],
	["a long throttle", throttle(60), 1],
	["an overload", overload, 2],
])("%s leads to the fallback, across formats and with the tool's result", async (_name, failure, tries) => {
	const pi = await open({
		models: { prime: [shell("echo result-text"), failure], anchor: done },
		resilience: chain(" Cove/ANCHOR "),
	});
	const result = await pi.print();
	expectDone(result);
	expect(pi.asked).toEqual([...Array(tries + 1).fill("prime"), "anchor"]);
	expect(pi.requests.at(-1).text).toContain("tool_result");
	expect(result.stderr).toContain("Switched to cove/anchor");
	expect(pi.read("agent/settings.json")).not.toContain("anchor");
});

test("a short throttle is waited out on the same model", async () => {
	const pi = await open({ models: { prime: [throttle(1), done], spare: done }, resilience: chain("spare") });
	expectDone(await pi.print());
	expect(pi.asked).toEqual(["prime", "prime"]);
});

test("unusable models are skipped with their reasons", async () => {
	const pi = await open({
		models: { prime: noCredit, "*": done },
		resilience: chain("nope", "anthropic/claude-haiku-4-5", "small", "textual", "spare"),
		files: { "project/big.txt": "word ".repeat(30_000), "project/pixel.png": PIXEL },
	});
	const { stderr } = await pi.print(["@big.txt", "@pixel.png", "Go."]);
	expect(pi.asked).toEqual(["prime", "spare"]);
	expect(stderr).toContain(
		"nope (unknown model), anthropic/claude-haiku-4-5 (no credentials), bolt/small (too small for the conversation), bolt/textual (cannot see",
	);
});

test("a model that cannot see images is used when nothing else is left", async () => {
	const pi = await open({
		models: { textual: done, "*": noCredit },
		resilience: chain("textual", "spare"),
		files: { "project/pixel.png": PIXEL },
	});
	const { stderr } = await pi.print(["@pixel.png", "Go."]);
	expect(pi.asked).toEqual(["prime", "spare", "textual"]);
	expect(stderr).toContain("cannot see the conversation's images, but nothing else is left");
});

test("the whole chain is tried, unless maxRetriesPerTurn limits it", async () => {
	const entries = ["twin", "spare", "large", "anchor"];
	const whole = await open({ models: { anchor: done, "*": noCredit }, resilience: chain(...entries) });
	expectDone(await whole.print());
	const pi = await open({
		models: { "*": noCredit },
		resilience: { fallback: { chain: entries, maxRetriesPerTurn: 3 } },
	});
	expectFailure(await pi.print(), "cove/anchor (over the limit of 3");
	expect(pi.asked).toEqual(["prime", "twin", "spare", "large"]);
});

test("a rejected key rules out the provider's other models", async () => {
	const pi = await open({
		models: { prime: httpError(401, "Invalid API key"), "*": done },
		resilience: chain("twin", "spare"),
	});
	expectDone(await pi.print());
	expect(pi.asked).toEqual(["prime", "spare"]);
});

test("when all are throttled, the first to reopen is asked", async () => {
	const pi = await open({
		models: { prime: [throttle(1), done], spare: throttle(600) },
		resilience: impatient("spare"),
	});
	expectDone(await pi.print());
	expect(pi.asked).toEqual(["prime", "spare", "prime"]);
});

test("the chain of byModel beats the general one", async () => {
	const fallback = { chain: ["spare"], byModel: { "acme/*": ["large"], "bolt/*": ["anchor"] } };
	const pi = await open({ models: { prime: forbidden, "*": done }, resilience: { fallback } });
	expectDone(await pi.print());
	expect(pi.asked).toEqual(["prime", "large"]);
});

test("the primary returns after its cooldown with its thinking level, and the footer follows", async () => {
	const pi = await open({ models: { prime: [throttle(1), done], spare: done }, resilience: impatient("spare:low") });
	const rpc = pi.rpc({ args: ["--thinking", "high"] });
	await rpc.run();
	expect(rpc.status("resilience.fallback")).toContain("bolt/spare");
	await sleep(1000);
	await rpc.run();
	expect(pi.requests.map(({ model, body }) => `${model}:${body.reasoning_effort}`)).toEqual([
		"prime:high",
		"spare:low",
		"prime:high",
	]);
	expect(rpc.notices.at(-1)).toContain("Back on acme/prime from bolt/spare");
	expect(rpc.status("resilience.fallback")).toBeUndefined();
});

test.each([
	["returns to the primary", null, {}, "prime"],
	["keeps a model that the user names", "bolt/spare", {}, "spare"],
	["stays if returnToPrimary is off", null, { returnToPrimary: false }, "spare"],
])("--continue %s", async (_name, model, fallback, expected) => {
	const pi = await open({
		models: { prime: [throttle(1), done], spare: done },
		resilience: { fallback: { ...impatient("spare").fallback, ...fallback } },
	});
	expectDone(await pi.print());
	await sleep(1000);
	expectDone(await pi.print("More.", { model, args: ["--continue"] }));
	expect(pi.asked).toEqual(["prime", "spare", expected]);
});

test("after a bad request the fallback keeps the run, and the next prompt goes to the primary", async () => {
	const pi = await open({
		models: { prime: [badRequest, done], spare: [shell("true"), done] },
		resilience: chain("spare"),
	});
	expectDone(await pi.print(["Go.", "More."]));
	expect(pi.asked).toEqual(["prime", "spare", "spare", "prime"]);
});

test("the user's choice clears a cooldown", async () => {
	const pi = await open({ models: { prime: [noCredit, done], spare: done }, resilience: chain("spare") });
	const rpc = pi.rpc();
	await rpc.run();
	await rpc.send("set_model", { provider: "acme", modelId: "prime" });
	await rpc.run();
	expect(pi.asked).toEqual(["prime", "spare", "prime"]);
});

test("choosing the fallback that is already active makes it the primary", async () => {
	const pi = await open({ models: { prime: [badRequest, done], spare: done }, resilience: chain("spare") });
	const rpc = pi.rpc();
	await rpc.run();
	await rpc.send("set_model", { provider: "bolt", modelId: "spare" });
	await rpc.run();
	expect(pi.asked).toEqual(["prime", "spare", "spare"]);
});

test.each([
	["another model", "bolt", "spare"],
	["the same model", "acme", "prime"],
])("choosing %s ends a wait", async (_name, provider, modelId) => {
	const pi = await open({ models: { prime: [throttle(600), done], spare: done } });
	const rpc = pi.rpc();
	await rpc.start();
	await rpc.waiting();
	await rpc.send("set_model", { provider, modelId });
	await rpc.settled();
	expect(pi.asked).toEqual(["prime", modelId]);
});

test("choosing a model ends the hold of a new prompt, which then goes to that model", async () => {
	const pi = await open({ models: { prime: throttle(600), spare: done } });
	const rpc = pi.rpc();
	await rpc.start();
	await rpc.waiting();
	await rpc.send("abort");
	await rpc.start("Again.");
	await rpc.waiting();
	await rpc.send("set_model", { provider: "bolt", modelId: "spare" });
	await until(() => pi.requests.length === 2);
	expect(pi.asked).toEqual(["prime", "spare"]);
	expect(pi.requests[1].conversation).toHaveLength(2);
});

test("a model chosen while the failing request was under way is asked next", async () => {
	const first = held(throttle(600));
	const pi = await open({ models: { prime: first.reply, "*": done }, resilience: chain("spare") });
	const rpc = pi.rpc();
	await rpc.start();
	await until(() => pi.requests.length);
	await rpc.send("set_model", { provider: "cove", modelId: "anchor" });
	first.release();
	await rpc.settled();
	expect(pi.asked).toEqual(["prime", "anchor"]);
});

test.each([
	["there is nothing to compact", {}],
	["compaction is off", { compaction: { enabled: false } }],
])("an overflow goes to a model with more room when %s", async (_name, settings) => {
	const pi = await open({ models: { prime: overflow, "*": done }, resilience: chain("spare", "large"), settings });
	expectDone(await pi.print());
	expect(pi.asked).toEqual(["prime", "large"]);
});

test("an overflow that nothing can cure fails -p with the provider's error", async () => {
	const pi = await open({ models: { prime: overflow } });
	expectFailure(await pi.print(), "prompt is too long", "compaction cannot make room");
	expect(pi.requests).toHaveLength(1);
});

test("offline, every model keeps its retries, none is cooled, and the primary is preferred afterwards", async () => {
	const pi = await open({ resilience: chain("spare") });
	pi.provider.scripts["*"] = () => (pi.requests.length <= 9 ? { unreachable: true } : done);
	expectDone(await pi.print(["Go.", "More."]));
	expect(pi.asked.at(-1)).toBe("prime");
	expect(JSON.parse(pi.read("agent/resilience/health-v1.json")).cooldowns).toEqual({});
});

test("each request goes to the first entry that can answer, and the system prompt names it", async () => {
	const pi = await open({
		models: { prime: throttle(600), spare: [throttle(1), done], large: shell("sleep 1.2") },
		resilience: impatient("spare", "large"),
	});
	expectDone(await pi.print());
	expect(pi.asked).toEqual(["prime", "spare", "large", "spare"]);
	const named = pi.requests.map(
		({ text }) => [...text.matchAll(/powered by the model[^<]*?(prime|spare|large)/g)].at(-1)?.[1],
	);
	expect(named).toEqual(pi.asked);
});

test("a fallback with room for the conversation and pi's reserve comes first, after a retry too", async () => {
	const pi = await open({
		models: { prime: [{ ...done, inputTokens: 170_000 }, overload], "*": done },
		settings: { compaction: { modelOverrides: { "bolt/spare": { reserveTokens: 40_000 } } } },
		resilience: chain("spare", "large"),
	});
	expectDone(await pi.print(["Go.", "More."]));
	expect(pi.asked).toEqual(["prime", "prime", "prime", "large"]);
});

test("after giving up, follow-ups stay queued for a model that works", async () => {
	const first = held(noCredit);
	const pi = await open({ models: { prime: first.reply, spare: done } });
	const rpc = pi.rpc();
	await rpc.start();
	await until(() => pi.requests.length);
	await rpc.send("follow_up", { message: "Later." });
	first.release();
	await rpc.settled();
	await rpc.send("set_model", { provider: "bolt", modelId: "spare" });
	await rpc.run("/retry now");
	expect(pi.asked).toEqual(["prime", "spare", "spare"]);
	expect(pi.requests[2].text).toContain("Later.");
});

test("a glob in the chain stands for each model that it matches", async () => {
	const pi = await open({ models: { large: done, "*": noCredit }, resilience: chain("bolt/*a*") });
	expectDone(await pi.print());
	expect(pi.asked).toEqual(["prime", "spare", "small", "large"]);
});

test("spending stops at maxSpendUsd, also after --continue, and a free model may finish the job", async () => {
	const spare = ({ index }) => ({ ...shell(`echo ${index}`), inputTokens: 100_000 });
	const fallback = { chain: ["spare"], maxSpendUsd: 0.5 };
	const pi = await open({ models: { prime: noCredit, spare, large: done }, resilience: { fallback } });
	expectFailure(
		await pi.print(),
		"Price: $3 in, $15 out",
		"$0.60 spent in this session, and fallback.maxSpendUsd is $0.50",
	);
	pi.write("agent/resilience.json", { fallback: { ...fallback, chain: ["spare", "large"] } });
	expectDone(await pi.print("More.", { model: null, args: ["--continue"] }));
	expect(pi.asked).toEqual(["prime", "spare", "spare", "prime", "large"]);
	expectDone(await pi.print("Go.", { model: "bolt/large" }));
});
