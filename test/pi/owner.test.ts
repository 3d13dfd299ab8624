import { once } from "node:events";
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
	const command = refused.stderr.slice(refused.stderr.indexOf("cd '"));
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
