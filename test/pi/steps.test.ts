// A job of several prompts and commands, beside other extensions.

import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { expect, test } from "vitest";
import { DONE, done, hang, noCredit } from "../../harness/replies.ts";
import { ROOT } from "../../harness/sandbox.ts";
import { until } from "../../harness/until.ts";
import { expectDone, expectFailure, open, reported, said } from "../support.ts";

const JOB = ["--session", "job.jsonl"];
const resume = (pi, ...args) => pi.print("/retry now", { model: null, args: [...JOB, ...args] });
const promptsIn = (request) => said(request).filter((line) => line.startsWith("user:"));

const OTHERS = `import { appendFileSync } from "node:fs";
export default (pi) => {
	pi.registerFlag("db-pass", { type: "string" });
	pi.on("input", ({ text }) => ({ action: "transform", text: text.replace("#", "ticket ") }));
	pi.registerCommand("publish", { handler: async (args) => {
		await new Promise((resolve) => setTimeout(resolve, 200));
		appendFileSync("published", "yes" + args);
	} });
	pi.registerCommand("goal", { handler: async (_, ctx) => {
		for (const prompt of ["Try.", "Try again."]) {
			pi.sendUserMessage(prompt);
			while (ctx.isIdle()) await new Promise((resolve) => setTimeout(resolve, 5));
			await ctx.waitForIdle();
		}
	} });
};`;
const beside = (...prime) => open({ models: { prime }, files: { "agent/extensions/others.js": OTHERS } });

async function killAt(pi, requests, args, signal = "SIGKILL") {
	const child = pi.node([...pi.piArguments({ args: JOB }), "-p", ...args], { stdio: "ignore" });
	await until(() => pi.requests.length === requests);
	child.kill(signal);
	await once(child, "exit");
}

test("a finished job whose prompts were rewritten is finished", async () => {
	const pi = await beside(done);
	expectDone(await pi.print(["Fix #1.", "Fix #2.", "/publish"], { args: JOB }));
	expect([await reported(pi), (await resume(pi)).code, pi.requests.length]).toEqual([[], 0, 2]);
});

test.each(["SIGKILL", "SIGTERM"])("after %s, each prompt that never began is sent once", async (signal) => {
	const pi = await beside(done, hang, done);
	await killAt(pi, 2, ["Fix #1.", "Fix #2.", "Fix #3."], signal);
	for (const _ of [1, 2]) expectDone(await resume(pi));
	expect(pi.requests.slice(3).map(promptsIn)).toEqual([[1, 2, 3].map((number) => `user: Fix ticket ${number}.`)]);
	expect(await reported(pi)).toMatchObject([{ outcome: "recovered" }]);
});

test("a command that never began is run and waited for, and so is the prompt after it", async () => {
	const pi = await beside(hang, done);
	await killAt(pi, 1, ["One.", "/publish", "Two."]);
	for (const _ of [1, 2]) expectDone(await resume(pi));
	expect([pi.read("project/published"), pi.requests.length]).toEqual(["yes", 3]);
});

test("a resume stops at a step that fails, and the next goes on from there", async () => {
	const pi = await beside(hang, done, noCredit, done);
	await killAt(pi, 1, ["One.", "Two.", "/publish"]);
	expectFailure(await resume(pi));
	expect(pi.read("project/published")).toBeUndefined();
	expectDone(await resume(pi));
	expect([pi.read("project/published"), promptsIn(pi.requests.at(-1))]).toEqual(["yes", ["user: One.", "user: Two."]]);
});

test("a command's arguments are not stored, so its user runs it, and that finishes the job", async () => {
	const pi = await beside(hang, done);
	await killAt(pi, 1, ["One.", "/publish hunter2"]);
	expect(await resume(pi)).toMatchObject({ code: 1, stderr: expect.stringContaining("/publish was not run") });
	expect(pi.read("project/job.jsonl")).not.toContain("hunter2");
	await pi.print("/publish hunter2", { args: JOB });
	expect([(await resume(pi)).code, pi.read("project/published")]).toEqual([0, "yeshunter2"]);
});

test("a command that may have begun is named, and nothing after it is run", async () => {
	const pi = await beside(hang, done);
	await killAt(pi, 1, ["/goal", "Two."]);
	expect(await resume(pi)).toMatchObject({ code: 1, stderr: expect.stringMatching(/\/goal may have run.*"Two\."/) });
	expect([promptsIn(pi.requests.at(-1)), await reported(pi)]).toMatchObject([
		["user: Try."],
		[{ outcome: "unfinished" }],
	]);
});

test("a prompt that failed before a later one ran is named, and nothing is sent", async () => {
	const pi = await beside(noCredit, done);
	expect(await pi.print(["One.", "Two."], { args: JOB })).toMatchObject({ code: 1, stdout: `${DONE}\n` });
	expect(await resume(pi)).toMatchObject({ code: 1, stderr: expect.stringContaining('"One." got no whole answer') });
	expect([pi.requests.length, await reported(pi)]).toMatchObject([2, [{ outcome: "gave_up" }]]);
});

test("a command that recovers by itself succeeds", async () => {
	const pi = await beside(noCredit, done);
	expectDone(await pi.print("/goal", { args: JOB }));
	expect((await resume(pi)).code).toBe(0);
});

test("another extension's flag is stored by name, and a resume needs it", async () => {
	const pi = await beside(hang, done);
	await killAt(pi, 1, ["One.", "--db-pass", "made-up-horse"]);
	expect(pi.read("project/job.jsonl")).not.toContain("horse");
	expectFailure(await resume(pi), /--db-pass "\$\{DB_PASS:\?\}"/, /PI_CODING_AGENT_DIR='.*agent' pi/);
	expectDone(await resume(pi, "--db-pass", "another"));
});

test.each([
	["a prompt that is left", ["One."], 0, ["user: One.", "user: Fix ticket 2."]],
	["a prompt that may have been rewritten", ["One.", "Fix ticket 2."], 1, ["user: One.", "user: Fix ticket 2."]],
])("a job of 0.4.0 resumes, with its lock and %s", async (_name, stored, code, sent) => {
	const pi = await beside(done);
	const timestamp = new Date().toISOString();
	const entries = [
		{ type: "custom", customType: "resilience.run", data: { version: 1, prompts: ["Fix #2."] } },
		...stored.map((text) => ({ type: "message", message: { role: "user", content: [{ type: "text", text }] } })),
	].map((entry, at) => ({ ...entry, id: `e${at}`, parentId: at > 0 ? `e${at - 1}` : null, timestamp }));
	const header = { type: "session", version: 3, id: "old", timestamp, cwd: pi.path("project") };
	pi.write("project/job.jsonl", [header, ...entries].map((entry) => `${JSON.stringify(entry)}\n`).join(""));
	if (code === 0) mkdirSync(pi.path("project/job.jsonl.lock"));
	const result = await resume(pi, "--model", "acme/prime");
	expect([result.code, promptsIn(pi.requests.at(-1))], result.stderr).toEqual([code, sent]);
});

test("a credential in a later prompt is not stored, and the model is never told [redacted]", async () => {
	const pi = await beside(hang, done);
	await killAt(pi, 1, ["One.", "Use postgres://app:hunter2@db/test."]);
	expect(await resume(pi)).toMatchObject({ code: 1, stderr: expect.stringContaining("may be secret") });
	expect([pi.read("project/job.jsonl").includes("hunter2"), pi.requests.length]).toEqual([false, 2]);
});

test("the prompts of another extension's own session are no steps of the job", async () => {
	const helper = `import * as sdk from "@earendil-works/pi-coding-agent";
	export default (pi) => pi.on("agent_start", async (_event, ctx) => {
		if (globalThis.hasAsked) return;
		globalThis.hasAsked = true;
		const resourceLoader = new sdk.DefaultResourceLoader({ cwd: ctx.cwd, agentDir: sdk.getAgentDir(),
			additionalExtensionPaths: [${JSON.stringify(ROOT)}] });
		await resourceLoader.reload();
		const sessionManager = sdk.SessionManager.inMemory();
		await (await sdk.createAgentSession({ resourceLoader, sessionManager, model: ctx.model })).session.prompt("Aside.");
	});`;
	const pi = await open({
		models: { prime: [done, done, hang, done] },
		files: { "agent/extensions/helper.js": helper },
	});
	await killAt(pi, 3, ["One.", "Two.", "Three."]);
	expectDone(await resume(pi));
	expect(promptsIn(pi.requests.at(-1))).toEqual(["user: One.", "user: Two.", "user: Three."]);
});
