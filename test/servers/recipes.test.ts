// Runs the recipes of the manual as they stand there.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { done, hang, shell, spentFor, throttle, wrongKey } from "../../harness/replies.ts";
import { finished, ROOT } from "../../harness/sandbox.ts";
import { until } from "../../harness/until.ts";
import { held, open, resultsIn, said } from "../support.ts";

const blocks = readFileSync(join(ROOT, "docs/unattended.md"), "utf8")
	.split("```")
	.filter((_, index) => index % 2 === 1)
	.map((block) => block.slice(block.indexOf("\n") + 1));
const recipe = (part) => blocks.find((block) => block.includes(part));

async function openInstalled(prime, others = {}) {
	const pi = await open({
		models: { prime, ...others },
		settings: { extensions: [ROOT], defaultProvider: "acme", defaultModel: "prime" },
		files: { "agent/resilience.json": recipe("toolTimeoutMs"), "project/job.sh": recipe("#!/bin/sh") },
	});
	const start = (command) => {
		const child = spawn("sh", ["-c", command], { cwd: pi.path("project"), env: pi.env });
		onTestFinished(() => child.kill("SIGKILL"));
		return child;
	};
	return { pi, start, run: (command) => finished(start(command)) };
}

test("timeout ends a run, and one line finishes all that are left", async () => {
	const { pi, run } = await openInstalled(hang);
	expect((await run(recipe("timeout 8h").replace("timeout 8h", "timeout 8s"))).code).toBe(124);
	pi.provider.scripts.prime = throttle(1);
	expect((await run("pi --keep-trying 0.5s -p Other.")).code).toBe(75);
	pi.provider.scripts.prime = done;
	expect(await run(recipe("jq -r"))).toMatchObject({ code: 0, stdout: "All done.\nAll done.\n" });
	expect(pi.requests.slice(-2).flatMap(said).sort()).toEqual(["user: Make the tests pass.", "user: Other."]);
	expect((await run(recipe("jq -r"))).stdout).toBe("");
});

test.each([
	["systemd unit", recipe("[Service]").match(/ExecStart=(.*)/)[1], "SIGKILL"],
	["CI job", recipe("uses:").match(/run: (.*)/)[1], "SIGTERM"],
])("the command of the %s starts a job, resumes it, and then leaves it alone", async (_name, command, signal) => {
	const { pi, start, run } = await openInstalled([shell("echo once >> ran"), hang, done]);
	const child = start(`exec ${command}`);
	await until(() => pi.requests.length === 2);
	child.kill(signal);
	await once(child, "exit");
	for (const _ of [1, 2]) expect((await run(command)).code).toBe(0);
	expect([pi.read("project/ran"), pi.requests.length]).toEqual(["once\n", 3]);
});

test("the unit does not restart a job whose key is refused", async () => {
	const { run } = await openInstalled(wrongKey);
	const final = recipe("[Service]").match(/RestartPreventExitStatus=(.*)/)[1];
	expect(final.split(" ")).toContain(String((await run("sh job.sh")).code));
});

test("of twenty jobs ten are killed, and the one line finishes those while the others still run", async () => {
	const jobs = Array.from({ length: 20 }, (_, job) => job);
	const { reply: late, release } = held(done);
	const waiting = new Set();
	const { pi, start, run } = await openInstalled((request) => {
		const job = Number(request.text.match(/jobs\/(\d+)/)[1]);
		if (resultsIn(request) === 0) return shell("echo once >> ran");
		const isResumed = waiting.has(job);
		waiting.add(job);
		return isResumed ? done : late;
	});
	const children = jobs.map((job) => {
		pi.write(`project/jobs/${job}/job.sh`, recipe("#!/bin/sh"));
		return start(`cd jobs/${job}; exec ${job % 4 < 2 ? "sh job.sh" : recipe("pi --keep-trying").trim()} </dev/null`);
	});
	const ends = children.map(finished);
	await until(() => waiting.size === 20);
	for (const job of jobs) if (job % 2) children[job].kill("SIGKILL");

	expect(await run(recipe("jq -r"))).toMatchObject({ code: 0, stdout: "All done.\n".repeat(10) });
	release();
	expect((await Promise.all(ends)).map(({ code }) => code)).toEqual(jobs.map((job) => (job % 2 ? null : 0)));
	expect([jobs.map((job) => pi.read(`project/jobs/${job}/ran`)), pi.requests.length]).toEqual([
		Array(20).fill("once\n"),
		50,
	]);
	expect((await run(recipe("jq -r"))).stdout).toBe("");
});

test("several jobs are resumed at once, and one that fails again shows in the status", async () => {
	const { pi, run } = await openInstalled(wrongKey);
	for (const job of ["One.", "Two.", "Three."]) await run(`pi -p ${job}`);
	expect((await run(recipe("xargs"))).code).not.toBe(0);
	const [{ reply, release }, before] = [held(done), pi.requests.length];
	pi.provider.scripts.prime = reply;
	const resumed = run(recipe("xargs"));
	await until(() => pi.requests.length === before + 3);
	release();
	expect(await resumed).toMatchObject({ code: 0, stdout: "All done.\n".repeat(3) });
	expect(await run(recipe("xargs"))).toMatchObject({ code: 0, stdout: "" });
});

test.each([
	["/fallback check", "prime"],
	["/fallback add", "spare"],
])("%s wakes a sleeping job", async (command, answeredBy) => {
	const { pi, run } = await openInstalled([spentFor(7200), done], { spare: done });
	const job = run(recipe("pi --keep-trying"));
	await until(() => pi.stored("resilience.attempt").length);
	expect((await run(recipe(`pi -p "${command}`).replace("openai/gpt-5.5", "spare"))).code).toBe(0);
	expect([(await job).stdout, pi.asked.at(-1)]).toEqual(["All done.\n", answeredBy]);
});
