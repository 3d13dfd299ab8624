import { Valkey } from "iovalkey";
import { expect, onTestFinished, test, vi } from "vitest";
import { done, noCredit, spentFor } from "../../harness/replies.ts";
import { API_KEY } from "../../harness/sandbox.ts";
import { newValkey } from "../../harness/valkey.ts";
import { withRow } from "../../src/core/health/state.ts";
import { SharedBackend } from "../../src/store/shared.ts";
import { HEALTH_KEY, healthServerAt } from "../../src/store/valkey.ts";
import { storeContract } from "../store-contract.ts";
import { chain, expectDone, occurrences, open } from "../support.ts";

const PASSWORD = "store-password-1";

async function valkey() {
	const server = await newValkey(PASSWORD);
	onTestFinished(() => server.daemon.kill());
	await server.daemon.start();
	return server;
}

async function backendAt(url) {
	const backend = new SharedBackend(healthServerAt(url, expect.unreachable));
	onTestFinished(() => backend.close());
	return backend;
}

async function ask(url, ...command) {
	const client = new Valkey(url);
	return client.call(...command).finally(() => client.disconnect());
}

const machine = (url, prime) =>
	open({ models: { prime, spare: done }, resilience: { ...chain("spare"), store: { url } } });

storeContract("Valkey", async () => {
	const { url } = await valkey();
	return () => backendAt(url);
});

test("a machine whose clock is an hour fast sees the same time left", async () => {
	const { url } = await valkey();
	const outage = { sinceMs: Date.now(), nextAtMs: Date.now() + 60_000, strikes: 1 };
	await (await backendAt(url)).update((health) => withRow(health, "outages", "a/1", outage));
	const trueNow = Date.now;
	const clock = vi.spyOn(Date, "now").mockImplementation(() => trueNow() + 3_600_000);
	onTestFinished(() => clock.mockRestore());
	const { outages } = await (await backendAt(url)).read();
	expect((outages["a/1"].nextAtMs - outage.nextAtMs) / 3_600_000).toBeCloseTo(1, 2);
});

test("two machines with no folder in common share a cooldown, under a key that expires and holds no text", async () => {
	const { url } = await valkey();
	const [first, second] = [await machine(url, noCredit), await machine("", noCredit)];
	expectDone(await first.print());
	expectDone(await second.print("Go.", { env: { PI_RESILIENCE_STORE: url } }));
	expect([first.asked, second.asked]).toEqual([["prime", "spare"], ["spare"]]);
	expect(await ask(url, "KEYS", "*")).toEqual([HEALTH_KEY]);
	expect(await ask(url, "PTTL", HEALTH_KEY)).toBeGreaterThan(0);
	expect(await ask(url, "GET", HEALTH_KEY)).not.toMatch(new RegExp(`balance|${API_KEY}`));
});

test.each(["down", "frozen", "refusing"])(
	"a server that is %s costs one notice, and the local file takes over",
	async (state) => {
		const { url, daemon } = await valkey();
		if (state === "down") await daemon.kill();
		if (state === "frozen") daemon.signal("SIGSTOP");
		const pi = await machine(state === "refusing" ? url.replace(PASSWORD, `${PASSWORD}-not`) : url, noCredit);
		const result = await pi.print(["Go.", "More."]);
		expectDone(result);
		expect([occurrences(result.stderr, "The store at"), result.stderr.includes(PASSWORD)]).toEqual([1, false]);
		expect(pi.read("agent/resilience/health-v1.json")).toContain("acme/prime");
	},
);

test("a run returns to a server that is back", async () => {
	const { url, daemon } = await valkey();
	const pi = await machine(url, [done, done, spentFor(3600)]);
	const rpc = pi.rpc();
	await rpc.run();
	await daemon.kill();
	await rpc.run();
	await daemon.start();
	await expect.poll(() => ask(url, "CLIENT", "LIST"), { timeout: 30_000 }).toMatch("cmd=eval");
	await rpc.run();
	await expect.poll(() => ask(url, "GET", HEALTH_KEY), { timeout: 30_000 }).toMatch("acme/prime");
	expect(occurrences(rpc.notices.join(), "The store at")).toBe(1);
});
