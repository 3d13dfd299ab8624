import { once } from "node:events";
import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import {
	badRequest,
	done,
	hang,
	httpError,
	noCredit,
	overload,
	repeat,
	shell,
	spentFor,
	throttle,
	wrongKey,
} from "../../harness/replies.ts";
import { until } from "../../harness/until.ts";
import { expectDone, expectFailure, held, jsonLines, open, said } from "../support.ts";

const stall = { timeoutMs: 1200 };

test("a stalled request is retried twice, and then the fallback gets the same conversation", async () => {
	const pi = await open({
		models: { prime: { text: "Hal", ending: "hang" }, spare: done },
		resilience: { stall, fallback: { chain: ["spare"] } },
	});
	expectDone(await pi.print());
	expect(pi.asked).toEqual(["prime", "prime", "prime", "spare"]);
	expect(pi.requests[3].conversation).toEqual(pi.requests[0].conversation);
});

test("stalls without end fail -p", async () => {
	const pi = await open({ models: { prime: hang }, resilience: { stall, retry: { maxRetries: { stalled: 1 } } } });
	expectFailure(await pi.print(), "no progress for 1.2s");
	expect(pi.requests).toHaveLength(2);
});

test("neither a slow tool nor our own wait is a stall", async () => {
	const pi = await open({ models: { prime: [shell("sleep 2"), throttle(2), done] }, resilience: { stall } });
	expectDone(await pi.print());
	expect(pi.stored("resilience.attempt")).toMatchObject([{ class: "rate_limit" }]);
});

test.skipIf(process.platform === "win32")("a suspended pi has not stalled", async () => {
	const { reply, release } = held(done);
	const pi = await open({ models: { prime: reply }, resilience: { stall: { timeoutMs: 2000 } } });
	const rpc = pi.rpc();
	await rpc.start();
	await until(() => pi.requests.length);
	rpc.child.kill("SIGSTOP");
	await sleep(2500);
	rpc.child.kill("SIGCONT");
	await rpc.send("get_state");
	release();
	await rpc.settled();
	expect(pi.stored("resilience.attempt")).toEqual([]);
});

test("a follow-up queued during a stall comes after the answer", async () => {
	const pi = await open({ models: { prime: [hang, done] }, resilience: { stall } });
	const rpc = pi.rpc();
	await rpc.start();
	await until(() => pi.requests.length);
	await rpc.send("follow_up", { message: "Next." });
	await rpc.settled();
	expect(pi.requests.map(said)).toEqual([
		["user: Go."],
		["user: Go."],
		["user: Go.", "assistant: All done.", "user: Next."],
	]);
});

test.each([
	[{}, {}, "15m"],
	[{ httpIdleTimeoutMs: 0 }, {}, "off"],
	[{ httpIdleTimeoutMs: 0 }, { stall: { timeoutMs: 900_000 } }, "15m"],
])("with pi's settings %o and ours %o, the stall timeout is %s", async (settings, resilience, expected) => {
	const pi = await open({ settings, resilience });
	expect(await pi.rpc().command("/retry")).toContain(`Stall timeout: ${expected}.`);
});

test("a quota reset within maxWaitMs is waited for, with the local time shown", async () => {
	const pi = await open({ models: { prime: [spentFor(1), done] }, resilience: { quota: { maxWaitMs: 5000 } } });
	const result = await pi.print();
	expectDone(result);
	expect(result.stderr).toMatch(/quota used up .* in 1s, at \d+:\d\d/);
});

test("by default a near reset is waited for once, also after a fallback has failed", async () => {
	const pi = await open({
		models: { prime: [spentFor(1), done, spentFor(1)], spare: noCredit },
		resilience: { fallback: { chain: ["spare"] } },
	});
	expectDone(await pi.print());
	expectFailure(await pi.print("Go.", { args: ["--fallback", "acme/prime"] }), "/retry wait");
	expect(pi.asked).toEqual(["prime", "spare", "prime", "prime", "prime"]);
});

test("with no wait allowed, the error gives the reset, and /retry wait waits for it, in a later pi too", async () => {
	const pi = await open({ models: { prime: [spentFor(3), done] }, resilience: { quota: { maxWaitMs: 0 } } });
	expectFailure(await pi.print(), /resets at \d+:\d\d.*\/retry wait/);
	expectDone(await pi.print("/retry wait", { args: ["--continue"] }));
	expect(pi.requests[1].atMs - pi.requests[0].repliedAtMs).toBeGreaterThanOrEqual(2999);
	expect(said(pi.requests[1])).toEqual(["user: Go."]);
});

test("a wait goes by the wall clock", async () => {
	const clock = `export default (pi) => pi.registerCommand("wake", { handler: async () => {
		const now = Date.now; Date.now = () => now() + 3_600_000; } });`;
	const pi = await open({
		models: { prime: [spentFor(3000), done] },
		resilience: { quota: { maxWaitMs: 3_600_000 } },
		files: { "agent/extensions/clock.js": clock },
	});
	const rpc = pi.rpc();
	await rpc.start();
	await rpc.waiting();
	await rpc.start("/wake");
	await rpc.settled();
	expect(pi.requests).toHaveLength(2);
});

test.each(["Again.", "/retry now"])(
	"after kill -9 during a wait, --continue with %s finishes the work",
	async (prompt) => {
		const pi = await open({ models: { anchor: [shell("echo once >> ran"), throttle(2), done] } });
		const rpc = pi.rpc({ model: "cove/anchor" });
		await rpc.start();
		await rpc.waiting();
		rpc.child.kill("SIGKILL");
		expectDone(await pi.print(prompt, { model: null, args: ["--continue"] }));
		expect(pi.read("project/ran")).toBe("once\n");
		expect(pi.requests[2].conversation.filter(({ role }) => role === "assistant")).toHaveLength(1);
	},
);

test("a model that sends nothing is left at firstTokenMs, in one run", async () => {
	const pi = await open({
		models: { prime: hang, spare: done },
		resilience: { stall: { firstTokenMs: "1s" }, fallback: { chain: ["spare"] } },
	});
	const rpc = pi.rpc();
	await rpc.run();
	expect([pi.asked, rpc.settledRuns]).toEqual([["prime", "spare"], 1]);
});

test("switched off in mid-request, nothing stays armed", async () => {
	const first = held(shell("sleep 2; echo ran > ran"));
	const pi = await open({ models: { prime: [first.reply, done] }, resilience: { stall: { timeoutMs: 1500 } } });
	const rpc = pi.rpc();
	await rpc.start();
	await until(() => pi.requests.length);
	pi.write("agent/resilience.json", { enabled: false });
	await rpc.command("/retry reload");
	first.release();
	await rpc.settled();
	expect([pi.read("project/ran"), pi.requests.length]).toEqual(["ran\n", 2]);
});

test("--keep-trying outlasts the budgets, and stops at once for what no wait cures", async () => {
	const pi = await open({ models: { prime: [...repeat(40, overload), done], twin: noCredit, spare: throttle(600) } });
	const args = ["--keep-trying", "5 minutes"];
	expectDone(await pi.print("Go.", { args }));
	for (const model of ["acme/twin", "bolt/spare", "bolt/spare"]) expectFailure(await pi.print("Go.", { args, model }));
	expect(pi.asked.slice(41)).toEqual(["twin", "spare"]);
});

test.each(["text", "json"])("exitCodes names the cause in %s mode", async (mode) => {
	const pi = await open({
		models: { prime: spentFor(7200), spare: wrongKey, twin: badRequest, anchor: [overload, done] },
		resilience: { exitCodes: true },
	});
	const run = async (model) => (await pi.print("Go.", { model, args: ["--mode", mode] })).code;
	expect(await Promise.all(["prime", "spare", "twin", "anchor"].map(run))).toEqual([75, 77, 1, 0]);
});

test("alerts come as JSON on stdin, and a command that never ends holds nothing up", async () => {
	const pi = await open({
		models: { prime: [noCredit], spare: [throttle(600), done, httpError(402, "No credit $(touch owned)")] },
		resilience: { alert: { command: "cat >> alerts; sleep 20" }, fallback: { chain: ["spare"] } },
	});
	const rpc = pi.rpc();
	await rpc.start();
	await rpc.waiting();
	await rpc.command("/retry now");
	await rpc.settled();
	await rpc.run();
	await until(() => pi.read("project/alerts")?.includes("gave_up"));
	const alerts = jsonLines(pi.read("project/alerts"));
	expect(new Set(alerts.map(({ event }) => event))).toEqual(new Set(["switched", "long_wait", "recovered", "gave_up"]));
	expect(alerts[0]).toMatchObject({ version: 1, model: "bolt/spare", message: expect.any(String) });
	expect(pi.read("project/owned")).toBeUndefined();
});

test("/retry report lists the sessions that met a failure, and skips a damaged file", async () => {
	const pi = await open({
		models: { prime: [done, overload, done, noCredit] },
		files: { "agent/sessions/x/damaged.jsonl": '\0{"customType":"resilience.attempt"' },
	});
	for (let run = 0; run < 3; run++) await pi.print();
	const { version, sessions } = JSON.parse((await pi.print("/retry report 2h json")).stdout);
	expect([version, sessions]).toMatchObject([
		1,
		[
			{ outcome: "gave_up", cause: "quota" },
			{ outcome: "recovered", failures: 1 },
		],
	]);
	expect((await pi.print("/retry report")).stdout).toContain(`pi --session '${sessions[0].file}' -e `);
	expect((await pi.print("/retry report soon")).stderr).toContain("is not a duration");
});

test("a closed stderr does not end the run", async () => {
	const pi = await open({ models: { prime: [overload, overload, overload, done] } });
	const child = pi.node([...pi.piArguments({}), "-p", "Go."]);
	child.stdin.end();
	child.stderr.destroy();
	expect(await once(child, "exit")).toEqual([0, null]);
});

test("recovery loads where the transpiler's cache cannot be written", async () => {
	const pi = await open({ models: { prime: [done, overload, done] }, files: { "tmp/keep": "" } });
	const rpc = pi.rpc({ env: { TMPDIR: pi.path("tmp") } });
	await rpc.send("get_state");
	rmSync(pi.path("tmp"), { recursive: true });
	pi.write("tmp", "Now a file, under which nothing can be written.");
	await rpc.run();
	await rpc.run();
	expect(pi.stored("resilience.burst")).toMatchObject([{ outcome: "recovered" }]);
});
