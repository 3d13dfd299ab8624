import { once } from "node:events";
import { connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { Valkey } from "iovalkey";
import { expect, onTestFinished, test, vi } from "vitest";
import { done, noCredit, spentFor, throttle } from "../../harness/replies.ts";
import { API_KEY } from "../../harness/sandbox.ts";
import { seededRandom } from "../../harness/simulation.ts";
import { newValkey } from "../../harness/valkey.ts";
import { toolsThenDone } from "../../harness/workers.ts";
import { withRow } from "../../src/core/health/state.ts";
import { LEDGER_KEY, LedgerStore } from "../../src/features/spending/ledger-store.ts";
import { HEALTH_KEY, healthOn } from "../../src/store/health-server.ts";
import { SharedBackend } from "../../src/store/shared.ts";
import { Server } from "../../src/store/valkey.ts";
import { ledgerContract, storeContract } from "../store-contract.ts";
import { chain, expectDone, occurrences, open } from "../support.ts";
import { scratchFolder } from "../unit/support.ts";

const PASSWORD = "store-password-1";

async function valkey() {
	const server = await newValkey(PASSWORD);
	onTestFinished(() => server.daemon.kill());
	await server.daemon.start();
	return server;
}

async function backendAt(url) {
	const backend = new SharedBackend(healthOn(new Server(url, expect.unreachable)));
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
	expect((await ask(url, "KEYS", "*")).sort()).toEqual([HEALTH_KEY, LEDGER_KEY]);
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
	let reply = done;
	const rpc = (await machine(url, () => reply)).rpc();
	const notices = () => occurrences(rpc.notices.join(), "The store at");
	await rpc.run();
	await daemon.kill();
	// A recent answer is used again, so a quick prompt may not ask the server at all.
	await expect.poll(() => rpc.run().then(notices), { timeout: 30_000 }).toBe(1);
	await daemon.start();
	reply = spentFor(3600);
	await expect.poll(() => ask(url, "CLIENT", "LIST"), { timeout: 30_000 }).toMatch("cmd=eval");
	await rpc.run();
	await expect.poll(() => ask(url, "GET", HEALTH_KEY), { timeout: 30_000 }).toMatch("acme/prime");
	expect(notices()).toBe(1);
});

function serverAt(url, report = expect.unreachable) {
	const server = new Server(url, report);
	onTestFinished(() => server.close());
	return server;
}

ledgerContract("Valkey", async () => {
	const { url } = await valkey();
	return () => new LedgerStore(`${scratchFolder()}/spend.json`, serverAt(url));
});

test("without the server a machine goes on from the last sum, and the server gets all when it is back", async () => {
	const { url, daemon } = await valkey();
	const [one, other] = [1, 2].map(
		() =>
			new LedgerStore(
				`${scratchFolder()}/spend.json`,
				serverAt(url, () => {}),
			),
	);
	await other.add(2);
	await one.add(1);
	await daemon.kill();
	await one.add(4);
	expect(one).toMatchObject({ spentInDayUsd: 7, isServerAway: true, problem: undefined });
	await daemon.start();
	const sum = () =>
		one
			.refresh()
			.then(() => other.refresh())
			.then(() => other.spentInDayUsd);
	await expect.poll(sum, { timeout: 30_000 }).toBe(7);
});

test("valkey:// works with only the rights that the manual lists, and each fault is named", async () => {
	const { url, daemon } = await valkey();
	await ask(
		url,
		"ACL",
		"SETUSER",
		"least",
		"on",
		">word",
		"~pi-resilience:*",
		"+eval",
		"+get",
		"+set",
		"+time",
		"+select",
	);
	await ask(url, "ACL", "SETUSER", "reader", "on", ">word", "~pi-resilience:*", "+eval", "+get", "+time");
	const problemAt = (rest, user = "least") =>
		serverAt(`valkey://${user}:word@127.0.0.1:${daemon.port}${rest}`, () => {}).check(HEALTH_KEY);
	expect(await problemAt("/3")).toBeUndefined();
	expect(await problemAt("/99")).toContain("no database of that number");
	expect(await problemAt("", "reader")).toMatch(/ACL right is missing.*set/i);
});

test("bytes that are no text are replaced, and an idle close costs no notice", async () => {
	const { url } = await valkey();
	await ask(url, "SET", HEALTH_KEY, Buffer.from([123, 255, 254]));
	const server = serverAt(url);
	expect(await server.update(HEALTH_KEY, () => "a")).toBe("a");
	await ask(url, "CLIENT", "KILL", "TYPE", "normal");
	await sleep(100);
	expect(await server.read(HEALTH_KEY)).toBe("a");
});

test("valkeys:// names its host in the TLS hello", async () => {
	const hello = Promise.withResolvers();
	const listener = createServer((socket) =>
		socket.on("error", () => {}).once("data", (data) => socket.end(hello.resolve(data))),
	);
	onTestFinished(() => listener.close());
	await once(listener.listen(0, "localhost"), "listening");
	await serverAt(`valkeys://localhost:${listener.address().port}`, () => {}).read(HEALTH_KEY);
	expect(String(await hello.promise)).toContain("localhost");
});

test("a server that is 150 ms away is used, with no notice", async () => {
	const { url, daemon } = await valkey();
	const relay = createServer((near) => {
		const far = connect(daemon.port, "127.0.0.1");
		for (const [from, to] of [
			[near, far],
			[far, near],
		]) {
			from
				.on("error", () => {})
				.on("data", (data) => setTimeout(() => to.write(data), 75))
				.on("close", () => to.destroy());
		}
	});
	onTestFinished(() => relay.close());
	await once(relay.listen(0, "127.0.0.1"), "listening");
	const result = await (await machine(`${url.replace(daemon.port, relay.address().port)}/0`, noCredit)).print();
	expectDone(result);
	expect(result.stderr).not.toContain("The store at");
	expect(await ask(url, "GET", HEALTH_KEY)).toContain("acme/prime");
});

test.each([1, 2])(
	"a fleet loses no run and keeps each stated wait while its store is killed, frozen and filled, seed %i",
	async (seed) => {
		const { url, daemon } = await valkey();
		const random = seededRandom(seed);
		const [closedUntilMs, early] = [new Map(), []];
		// Nobody gets a good reply in the first 4 s, so nothing may end a wait early.
		let opensAtMs: number | undefined;
		const prime = (request) => {
			const [worker] = request.text.match(/worker-\d/);
			opensAtMs ??= request.atMs + 4000;
			if (request.atMs < Math.min(opensAtMs, closedUntilMs.get(worker) ?? 0)) early.push(worker);
			if (request.atMs >= opensAtMs) return toolsThenDone(request, 3);
			closedUntilMs.set(worker, request.atMs + 2000);
			return throttle(2);
		};
		const pi = await open({ models: { prime }, resilience: { store: { url } }, settings: { retry: {} } });
		const mishaps = [
			() =>
				daemon
					.kill()
					.then(() => sleep(300))
					.then(() => daemon.start()),
			async () => {
				daemon.signal("SIGSTOP");
				await sleep(900);
				daemon.signal("SIGCONT");
			},
			() =>
				ask(url, "CONFIG", "SET", "maxmemory", "1")
					.then(() => sleep(900))
					.then(() => ask(url, "CONFIG", "SET", "maxmemory", "0")),
			() => ask(url, "FLUSHALL"),
		];
		const runs = Promise.all([1, 2, 3].map((number) => pi.print(`You are worker-${number}.`)));
		await expect.poll(() => pi.requests.length, { timeout: 30_000 }).toBeGreaterThan(0);
		for (const mishap of mishaps.map((one) => [random(), one]).sort(([a], [b]) => a - b)) {
			await sleep(400 * random());
			await mishap[1]();
		}
		for (const result of await runs) expectDone(result);
		expect(early).toEqual([]);
	},
);
