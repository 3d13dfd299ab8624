import { mkdirSync, rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { done, hang, httpError, noCredit, overload, shell, throttle, wrongKey } from "../../harness/replies.ts";
import { API_KEY, finished, ROOT } from "../../harness/sandbox.ts";
import { until } from "../../harness/until.ts";
import { chain, expectDone, expectFailure, occurrences, open } from "../support.ts";

const HEALTH = "agent/resilience/health-v1.json";

function cooling(fields) {
	const nowMs = Date.now();
	const cooldown = {
		cause: "quota",
		stated: true,
		strikes: 1,
		sinceMs: nowMs - 3_600_000,
		untilMs: nowMs + 3_600_000,
		probeAtMs: nowMs + 600_000,
	};
	return { [HEALTH]: { version: 1, cooldowns: { "acme/prime": { ...cooldown, ...fields } }, lanes: {}, queues: {} } };
}

test("a new pi goes straight to a model that works, and the file holds no error text", async () => {
	const pi = await open({ models: { prime: noCredit, twin: done }, resilience: chain("twin") });
	expectDone(await pi.print());
	expectDone(await pi.print());
	expect(pi.asked).toEqual(["prime", "twin", "twin"]);
	expect(pi.read(HEALTH)).not.toMatch(new RegExp(`balance|${API_KEY}`));
});

test("with no alternative, a cooldown locks nobody out, and a good reply clears it", async () => {
	const pi = await open({ models: { prime: done }, files: cooling({}) });
	expectDone(await pi.print());
	expect(JSON.parse(pi.read(HEALTH)).cooldowns).toEqual({});
});

test("a wait stated to one pi holds another", async () => {
	const pi = await open({
		models: { prime: [throttle(3), done] },
		resilience: { retry: { maxRetries: { rateLimit: 0 } } },
	});
	expectFailure(await pi.print(), "429");
	expectDone(await pi.print());
	expect(pi.requests[1].atMs - pi.requests[0].repliedAtMs).toBeGreaterThanOrEqual(2999);
});

test("a long cooldown that is due is probed by one process of four", async () => {
	const stillSpent = httpError(429, { type: "usage_limit_reached", resets_in_seconds: 3000 });
	const pi = await open({
		models: { prime: stillSpent, spare: done },
		resilience: chain("spare"),
		files: cooling({ probeAtMs: Date.now() - 1 }),
	});
	for (const result of await Promise.all([pi.print(), pi.print(), pi.print(), pi.print()])) expectDone(result);
	expect(pi.asked.filter((model) => model === "prime")).toHaveLength(1);
});

test("a cooldown from before the clock was set back is ignored", async () => {
	const pi = await open({
		models: { prime: done },
		files: cooling({ cause: "rate_limit", sinceMs: Date.now() + 3_000_000 }),
	});
	expectDone(await pi.print());
});

test("a stated pace spaces the requests of all processes", async () => {
	const script = ({ conversation }) => (conversation.length < 3 ? shell("true") : done);
	const pi = await open({ models: { prime: script }, resilience: { pace: { acme: { requestsPerMinute: 60 } } } });
	const beganMs = performance.now();
	for (const result of await Promise.all([pi.print(), pi.print(), pi.print()])) expectDone(result);
	expect(pi.requests.at(-1).atMs - beganMs).toBeGreaterThan(5000);
});

test("a paced request that leaves late is not caught up by the next", async () => {
	const dawdler = `let delayMs = 2500;
		export default (pi) => pi.on("context_with_system", async () => {
			await new Promise((resolve) => setTimeout(resolve, delayMs));
			delayMs = 0;
		});`;
	const pi = await open({
		models: { prime: [shell("true"), done] },
		resilience: { pace: { acme: { requestsPerMinute: 20 } } },
		files: { "agent/extensions/dawdler.js": dawdler },
	});
	expectDone(await pi.print());
	expect(pi.requests[1].atMs - pi.requests[0].atMs).toBeGreaterThan(1500);
});

test("/retry now skips the whole wait for a stated pace", async () => {
	const pi = await open({
		models: { prime: [shell("true"), done] },
		resilience: { pace: { acme: { requestsPerMinute: 0.1 } } },
	});
	const rpc = pi.rpc();
	await rpc.start();
	expect(await rpc.waiting()).toContain("Pacing Acme");
	await rpc.command("/retry now");
	await rpc.settled();
	expect(pi.requests.at(-1).reply).toBe(done);
});

test("after a throttle, the remaining-budget headers set the pace, and an ample budget ends it", async () => {
	const budget = (remaining) => ({ "x-ratelimit-remaining-requests": remaining, "x-ratelimit-reset-requests": "1s" });
	const pi = await open({
		models: { prime: [throttle(), { ...shell("true"), headers: budget("0") }, { ...done, headers: budget("900") }] },
		settings: { retry: { baseDelayMs: 10 } },
	});
	expectDone(await pi.print());
	expect(pi.requests[2].atMs - pi.requests[1].atMs).toBeGreaterThan(800);
	expect(JSON.parse(pi.read(HEALTH)).lanes).toEqual({});
});

test.each([
	["a damaged file", (pi) => pi.write(HEALTH, '{"version":1,"cooldowns":{"acme/prime":'), 1],
	["a file where the folder should be", (pi) => pi.write("agent/resilience", "x"), 1],
	["a lock left by a killed pi", (pi) => mkdirSync(pi.path(`${HEALTH}.lock`), { recursive: true }), 0],
])("%s costs at most one notice, and the cooldown still holds", async (_name, damage, notices) => {
	const pi = await open({ models: { prime: noCredit, spare: done }, resilience: chain("spare") });
	damage(pi);
	const result = await pi.print(["Go.", "More."]);
	expectDone(result);
	expect(pi.asked).toEqual(["prime", "spare", "spare"]);
	expect(occurrences(result.stderr, "from memory")).toBe(notices);
});

test("16 processes lose no update", async () => {
	const pi = await open();
	pi.write(
		"project/count.mjs",
		`import { HealthFile } from ${JSON.stringify(`${ROOT}/src/store/file.ts`)};
		const file = new HealthFile(process.argv[2], console.error);
		const row = (strikes) => ({ sinceMs: Date.now(), nextAtMs: Date.now(), strikes });
		for (let i = 0; i < 25; i++) await file.commit((health) =>
			({ ...health, outages: { count: row((health.outages.count?.strikes ?? 0) + 1) } }));`,
	);
	const results = await Promise.all(
		Array.from({ length: 16 }, () => finished(pi.node(["count.mjs", pi.path(HEALTH)]))),
	);
	expect(results.map(({ stderr }) => stderr).join("")).toBe("");
	expect(JSON.parse(pi.read(HEALTH)).outages.count.strikes).toBe(400);
});

test.each([
	["months ahead", (row) => JSON.stringify(row)],
	["1e999", (row) => JSON.stringify(row).replace(/"untilMs":\d+/, '"untilMs":1e999')],
])("a stored wait of %s holds no prompt, and the file is mended", async (_name, written) => {
	const farMs = Date.now() + 90 * 86_400_000;
	const file = cooling({ cause: "rate_limit", untilMs: farMs, probeAtMs: farMs })[HEALTH];
	const pi = await open({ models: { prime: done }, files: { [HEALTH]: written(file) } });
	expectDone(await pi.print());
	expect(JSON.parse(pi.read(HEALTH)).cooldowns).toEqual({});
});

test("a pace that is corrected applies at once", async () => {
	const pi = await open({ models: { prime: done }, resilience: { pace: { acme: { requestsPerMinute: 0.01 } } } });
	expectDone(await pi.print());
	pi.write("agent/resilience.json", { pace: { acme: { requestsPerMinute: 600 } } });
	expectDone(await pi.print());
});

test("a good reply ends the stated wait of another process", async () => {
	const pi = await open({ models: { prime: [throttle(600), done] } });
	const [first, second] = [pi.rpc(), pi.rpc()];
	await first.start();
	await first.waiting();
	await second.start();
	await second.waiting();
	await second.command("/retry now");
	await first.settled();
	expect(pi.requests).toHaveLength(3);
});

test("a rejection belongs to the key, so a new one is tried at once", async () => {
	const prime = ({ key }) => (key === "fresh-key" ? done : wrongKey);
	const pi = await open({ models: { prime, spare: done }, resilience: chain("spare") });
	for (const args of [[], [], ["--api-key", "fresh-key"]]) expectDone(await pi.print("Go.", { args }));
	expect(pi.asked).toEqual(["prime", "spare", "spare", "prime"]);
});

test("maxInFlight holds across processes, and a killed process's permit comes back", async () => {
	const pi = await open({ models: { prime: [hang, done] }, resilience: { pace: { acme: { maxInFlight: 1 } } } });
	const [holder, other] = [pi.rpc(), pi.rpc()];
	await holder.start();
	await until(() => pi.requests.length);
	await other.start();
	expect(await other.waiting()).toContain("busy with your other requests");
	// Longer than a lease, which the holder must therefore renew.
	await sleep(4500);
	expect(pi.requests).toHaveLength(1);
	holder.child.kill("SIGKILL");
	await other.settled();
	expect(pi.requests.at(-1).reply).toBe(done);
});

test("a stated wait outlives the file, and holds up no other key", async () => {
	const pi = await open({
		models: { prime: ({ key, index }) => (key === "other-key" || index > 1 ? done : throttle(4)) },
	});
	const waiting = pi.print();
	await until(() => pi.read("agent/resilience/health-v1.json"));
	expectDone(await pi.print("Go.", { args: ["--api-key", "other-key"] }));
	rmSync(pi.path("agent/resilience"), { recursive: true });
	expectDone(await waiting);
	const [first, other, retry] = pi.requests;
	expect([other.key, retry.atMs - first.atMs >= 4000]).toEqual(["other-key", true]);
});

test("when every model is cooling, each gets its turn", async () => {
	const pi = await open({
		models: { prime: overload, spare: overload },
		resilience: { ...chain("spare"), retry: { maxRetries: { transient: 5 } } },
	});
	await pi.print();
	const before = pi.requests.length;
	pi.provider.scripts.spare = done;
	expectDone(await pi.print());
	expect(pi.requests.length - before).toBeLessThanOrEqual(3);
});

test("a chain that is saved during a wait ends it, and a good check clears a cooldown", async () => {
	const pi = await open({ models: { prime: [throttle(600), done], spare: done } });
	const rpc = pi.rpc();
	await rpc.start();
	await rpc.waiting();
	await rpc.command("/fallback add spare");
	await rpc.settled();
	await rpc.command("/fallback check");
	expectDone(await pi.print());
	expect([pi.asked[1], pi.asked.at(-1)]).toEqual(["spare", "prime"]);
});
