import { once } from "node:events";
import { readdirSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { DONE, done, hang, noCredit, shell } from "../../harness/replies.ts";
import { finished } from "../../harness/sandbox.ts";
import { until } from "../../harness/until.ts";
import { expectDone, expectFailure, held, open, reported, said } from "../support.ts";

const JOB = ["--session", "job.jsonl"];
const resume = (pi, ...args) => pi.print("/retry now", { model: null, args: [...JOB, ...args] });

async function killAt(pi, requests, args, ...prompts) {
	const child = pi.node([...pi.piArguments({ args: [...JOB, ...args] }), "-p", ...prompts], { stdio: "ignore" });
	await until(() => pi.requests.length === requests);
	child.kill("SIGKILL");
	await once(child, "exit");
}

test("a live run is reported as running, and a resume of it sends nothing and exits with 75", async () => {
	const { reply, release } = held(done);
	const pi = await open({ models: { prime: [shell("true"), reply] }, resilience: { exitCodes: true } });
	const job = pi.print("Tidy up.", { args: [...JOB, "--name", "tidy"] });
	await until(() => pi.requests.length === 2);
	expect(await reported(pi)).toMatchObject([{ outcome: "running", name: "tidy", prompt: "Tidy up." }]);
	expect(await resume(pi)).toMatchObject({ code: 75, stderr: expect.stringContaining("Another pi owns") });
	release();
	expectDone(await job);
	expect([pi.requests.length, await reported(pi)]).toEqual([2, []]);
});

test("a resume that lacks the job's instructions sends nothing, and the command that it prints finishes every prompt", async () => {
	const pi = await open({ models: { prime: [hang, { text: "One." }, done] } });
	await killAt(
		pi,
		1,
		["--append-system-prompt", "NEVER 'PUSH'\n$HOME", "--api-key", "key-of-the-job"],
		"First.",
		"Second.",
	);
	const refused = await resume(pi);
	expectFailure(refused, "--append-system-prompt");
	expect([pi.requests.length, pi.read("project/job.jsonl").includes("key-of-the-job")]).toEqual([1, false]);
	const command = refused.stderr.slice(refused.stderr.indexOf("(cd '"));
	const shell = pi.node(["-e", 'child_process.execSync(process.argv[1], { stdio: "inherit" })', command]);
	expectDone(await finished(shell));
	expect(said(pi.requests[2])).toEqual(["user: First.", "assistant: One.", "user: Second."]);
	expect(pi.requests[2].body.messages[0].content).toContain("NEVER 'PUSH'\n$HOME");
});

test("a plain resume keeps the job's chain and its limit", async () => {
	const paid = { ...shell("true"), inputTokens: 100_000 };
	const spare = ({ index }) => (index === 1 ? hang : paid);
	const pi = await open({
		models: { prime: noCredit, spare, large: done },
		resilience: { fallback: { chain: ["large"] } },
	});
	await killAt(pi, 3, ["--fallback", "spare", "--max-spend", "0.5"], "Go.");
	expectFailure(await resume(pi), "--max-spend is $0.50");
	expect(pi.asked.filter((model) => model !== "prime")).toEqual(["spare", "spare", "spare"]);
});

test("a resume with no session, and a job whose first prompt got no answer, do not exit with 0", async () => {
	const pi = await open({ models: { prime: [noCredit, done] } });
	expectFailure(await resume(pi), "no unfinished run");
	expect(await pi.print(["First.", "Second."])).toEqual({
		code: 1,
		stdout: `${DONE}\n`,
		stderr: expect.stringContaining("got no whole answer"),
	});
});

test("a lock that cannot be made stops no run", async () => {
	const pi = await open({ models: { prime: done } });
	expectDone(await pi.print("Go.", { args: ["--session", `${"j".repeat(248)}.jsonl`] }));
});

const lockFile = (pi) => `project/job.jsonl.lock/${readdirSync(pi.path("project/job.jsonl.lock"))[0]}`;

/** A job whose second reply arrives while it is stopped. */
async function stoppedJob(pi, release) {
	const child = pi.node([...pi.piArguments({ args: JOB }), "-p", "Go."]);
	const ended = finished(child);
	await until(() => pi.requests.length === 2);
	child.kill("SIGSTOP");
	release();
	return () => child.kill("SIGCONT") && ended;
}

test("an owner that is stopped keeps its run", async () => {
	const { reply, release } = held(shell("echo 2 >> ran"));
	const pi = await open({ models: { prime: [shell("true"), reply, done] } });
	const wake = await stoppedJob(pi, release);
	expect(await reported(pi)).toMatchObject([{ outcome: "running" }]);
	expectFailure(await resume(pi), "Another pi owns");
	expectDone(await wake());
	expect([pi.read("project/ran"), pi.requests.length]).toEqual(["2\n", 3]);
});

/** Lets the 70 s for which a silent heartbeat is watched pass in a moment. */
const HURRY = `import timers from "node:timers/promises";
	import { syncBuiltinESMExports } from "node:module";
	const sleep = timers.setTimeout;
	timers.setTimeout = (ms, ...rest) => sleep(ms === 100 ? 4 : ms, ...rest);
	syncBuiltinESMExports();`;
const resumeInHurry = (pi) =>
	pi.print("/retry now", { model: null, args: JOB, env: { NODE_OPTIONS: `--import ${pi.path("hurry.mjs")}` } });

test("where the kernel cannot be asked, a heartbeat keeps the run", async () => {
	const { reply, release } = held(done);
	const pi = await open({ models: { prime: reply }, files: { "hurry.mjs": HURRY } });
	const job = pi.print("Go.", { args: JOB });
	await until(() => pi.requests.length);
	rmSync(JSON.parse(pi.read(lockFile(pi))).socket);
	expectFailure(await resumeInHurry(pi), "Another pi owns");
	release();
	expectDone(await job);
});

test("an owner that has lost its run sends nothing, runs nothing and writes nothing", async () => {
	const { reply, release } = held(shell("echo first >> ran"));
	const prime = [shell("true"), reply, shell("echo second >> ran"), done];
	const pi = await open({ models: { prime }, files: { "hurry.mjs": HURRY } });
	const wake = await stoppedJob(pi, release);
	rmSync(JSON.parse(pi.read(lockFile(pi))).socket);
	expectDone(await resumeInHurry(pi));
	const transcript = pi.read("project/job.jsonl");
	expectFailure(await wake(), "another pi has taken this session over");
	expect([pi.read("project/ran"), pi.requests.length]).toEqual(["second\n", 4]);
	expect(pi.read("project/job.jsonl")).toBe(transcript);
});

test("a tool that touches or deletes the lock ends no run, and the lock comes back", async () => {
	const prime = [shell("find . -exec touch {} +; sleep 1.2; rm -r job.jsonl.lock"), shell("ls job.jsonl.lock"), done];
	const pi = await open({ models: { prime } });
	expectDone(await pi.print("Go.", { args: JOB }));
	expect(said(pi.requests[2]).at(-1)).toMatch(/^tool: \w+\.json/);
	expect(readdirSync(pi.path("project"))).toEqual(["job.jsonl"]);
});
