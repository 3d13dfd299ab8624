import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { done, hang, httpError, shell, throttle } from "../../harness/replies.ts";
import { until } from "../../harness/until.ts";
import { expectDone, expectFailure, held, open, said } from "../support.ts";

const stall = { timeoutMs: 1200 };
const spentFor = (seconds) => httpError(429, { type: "usage_limit_reached", resets_in_seconds: seconds });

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
	await rpc.settled(2);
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

test("by default the error gives the reset, and /retry wait waits for it, in a later pi too", async () => {
	const pi = await open({ models: { prime: [spentFor(3), done] } });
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
