import { cpSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { done, forbidden, hang, noCredit, overload, repeat, throttle } from "../../harness/replies.ts";
import { ROOT } from "../../harness/sandbox.ts";
import { until } from "../../harness/until.ts";
import { chain, expectDone, expectFailure, occurrences, open, said } from "../support.ts";

test("/retry shows the state, budgets, patterns, files and any wait, and /retry now ends that wait", async () => {
	const pi = await open({ models: { prime: [throttle(600), done] }, resilience: {} });
	const rpc = pi.rpc();
	await rpc.start();
	await rpc.waiting();
	expect(await rpc.command("/retry")).toMatch(
		/^Waiting: Acme rate limit[\s\S]*Retry is on[\s\S]*rate limit 100, transient 25[\s\S]*PROTOCOL_ERROR[\s\S]*resilience\.json/,
	);
	await rpc.command("/retry now");
	await rpc.settled();
	expect(pi.requests).toHaveLength(2);
	expect(await rpc.command("/retry now")).toContain("no unfinished run");
	expect(await rpc.command("/retry wait")).toContain("no unfinished run");
});

test("/retry now resumes a failed run through further faults, and leaves nothing in the context", async () => {
	const pi = await open({ models: { anchor: [noCredit, throttle(), overload, done] } });
	const rpc = pi.rpc({ model: "cove/anchor" });
	await rpc.run();
	await rpc.run("/retry now");
	await rpc.run("More.");
	expect(pi.requests.slice(1).map(said)).toEqual([
		...repeat(3, ["user: Go."]),
		["user: Go.", "assistant: All done.", "user: More."],
	]);
});

test("a script resumes a failed run with --continue -p", async () => {
	const pi = await open({ models: { prime: [noCredit, throttle(), done] } });
	expectFailure(await pi.print());
	expectDone(await pi.print("/retry now", { args: ["--continue"] }));
	expect(pi.requests.map(said)).toEqual(repeat(3, ["user: Go."]));
});

test("/retry test names the class, rule, wait and outcome, and has no effect", async () => {
	const pi = await open({ resilience: chain("spare") });
	const rpc = pi.rpc();
	expect(await rpc.command("/retry test 429 Slow down.\nTry again in 3s")).toMatch(
		/^rate_limit by rule throttle: .*\nStated wait: 3s\.\nNext: retry 1\/100 in 3s/,
	);
	expect(await rpc.command("/retry test 402 no credits left")).toMatch(/^quota [\s\S]*Next: trying bolt\/spare/);
	expect(await rpc.command("/retry test")).toContain("Usage");
	expect(pi.requests).toEqual([]);
	expect(pi.read("agent/resilience")).toBeUndefined();
});

test("/retry stats survives a resume", async () => {
	const pi = await open({
		models: { prime: [throttle(1), forbidden], spare: [overload, done] },
		resilience: chain("spare"),
	});
	expectDone(await pi.print());
	const table = await pi.rpc({ model: null, args: ["--continue"] }).command("/retry stats");
	expect(table).toMatch(
		/acme\/prime +2 +1 +1 +[1-9][\d.]*m?s\n +rate limit +1\n +access refused +1\nbolt\/spare +1 +0 +0/,
	);
});

test("/retry off and on are saved, and no file exists before that", async () => {
	const pi = await open({ models: { prime: overload } });
	const rpc = pi.rpc();
	await rpc.command("/retry");
	expect(pi.read("agent/resilience.json")).toBeUndefined();
	await rpc.command("/retry off");
	expect(JSON.parse(pi.read("agent/resilience.json"))).toEqual({ version: 1, retry: { enabled: false } });
	await rpc.run();
	expect(pi.requests).toHaveLength(4);
	await rpc.command("/retry on");
	await rpc.run();
	expect(pi.requests).toHaveLength(30);
});

test("/retry-model-config shows and saves the cap in the file that supplies it, and refuses the rest by name", async () => {
	const pi = await open({ files: { "agent/retry-model-config.json": { maxRetries: 7 } } });
	const rpc = pi.rpc();
	expect(await rpc.command("/retry-model-config")).toContain(": 7.");
	for (const bad of ["-1", "1.5", "2x", "1e3", "9".repeat(30)])
		expect(await rpc.command(`/retry-model-config ${bad}`)).toContain(`"${bad}" is not`);
	expect(await rpc.command("/retry-model-config 0")).toContain("0 (off)");
	expect(JSON.parse(pi.read("agent/retry-model-config.json"))).toEqual({ maxRetries: 0 });
});

test.each(["/retry reload", "/fallback reload"])(
	"%s rereads the files, and a broken one keeps its values",
	async (command) => {
		const pi = await open();
		const rpc = pi.rpc();
		await rpc.send("get_state");
		pi.write("agent/resilience.json", chain("spare"));
		await rpc.command(command);
		pi.write("agent/resilience.json", '{ "fallback": ');
		expect(await rpc.command(command)).toContain("last good values");
		expect(await rpc.command("/fallback")).toContain("#1 bolt/spare");
	},
);

test("/fallback status, list, back, off and on", async () => {
	const pi = await open({ models: { prime: noCredit, spare: done }, resilience: chain("spare", "nope") });
	const rpc = pi.rpc();
	await rpc.run();
	expect(await rpc.command("/fallback status")).toMatch(
		/Primary: acme\/prime: cooling down for \d+s \(quota used up\)\nActive: bolt\/spare\n[\s\S]*#1 .*ready\n.*#2 nope: unknown model/,
	);
	expect(await rpc.command("/fallback list")).toMatch(/#1 bolt\/spare[\s\S]*Available models:[\s\S]*cove\/anchor/);
	await rpc.command("/fallback back");
	expect(await rpc.command("/fallback status")).toContain("Primary: acme/prime: ready\nActive: acme/prime");
	await rpc.command("/fallback off");
	await rpc.run();
	await rpc.command("/fallback on");
	await rpc.run();
	expect(pi.asked).toEqual(["prime", "spare", "prime", "spare"]);
	expect(JSON.parse(pi.read("agent/resilience.json"))).toEqual(chain("spare", "nope"));
});

test("/fallback back ends a wait on the fallback", async () => {
	const pi = await open({ models: { prime: [noCredit, done], spare: throttle(600) }, resilience: chain("spare") });
	const rpc = pi.rpc();
	await rpc.start();
	await rpc.waiting();
	await rpc.command("/fallback back");
	await rpc.settled();
	expect(pi.asked).toEqual(["prime", "spare", "prime"]);
});

test("an unknown subcommand shows the usage", async () => {
	const rpc = (await open()).rpc();
	for (const text of ["/retry sideways", "/retry constructor", "/fallback off now"])
		expect(await rpc.command(text)).toMatch(/has no subcommand ".+"\.\nUsage: .*\n {2}status/);
});

test("--fallback replaces the chain, and --no-resilience leaves pi alone", async () => {
	const pi = await open({ models: { prime: forbidden, "*": done }, resilience: chain("spare") });
	expectFailure(await pi.print("Go.", { args: ["--no-resilience"] }), /^403: \{"message":"Forbidden"\}\n$/);
	expectDone(await pi.print("Go.", { args: ["--fallback", "nope, large"] }));
	expect(pi.asked).toEqual(["prime", "prime", "large"]);
});

test("--resilience-debug logs the load once, each turn, each error status and each decision", async () => {
	const pi = await open({ models: { prime: [overload, done] } });
	const { stderr } = await pi.print("Go.", { args: ["--resilience-debug"] });
	const counts = [/loaded.*"rate_limit":100/g, /active for provider acme/g, /HTTP 503/g, /decision for/g].map(
		(line) => stderr.match(line)?.length,
	);
	expect(counts).toEqual([1, 2, 1, 1]);
});

test("a second copy stands down, also where the project's trust is settled between the two", async () => {
	const pi = await open({ models: { prime: overload } });
	cpSync(join(ROOT, "src"), pi.path("project/.pi/extensions/copy"), { recursive: true });
	symlinkSync(join(ROOT, "node_modules"), pi.path("node_modules"), "junction");
	pi.write("agent/trust.json", { [pi.path("project")]: true });
	const result = await pi.print();
	expectFailure(result, "all 25 retries");
	expect(pi.stored("resilience.attempt")).toHaveLength(26);
	expect(result.stderr).not.toMatch(/overlaps|conflicts/);
});

test("another extension that owns our commands is named once", async () => {
	const rival = `export default (pi) => ["retry", "fallback"].forEach((name) => pi.registerCommand(name, { handler: async () => {} }));`;
	const pi = await open({ models: { prime: done }, files: { "agent/extensions/rival.js": rival } });
	const { stderr } = await pi.print(["Go.", "More."]);
	expect(occurrences(stderr, "overlaps")).toBe(1);
	expect(stderr).toContain("rival.js");
});

test("/fallback add and remove take names and globs in -p, and refuse a typo with its likely meaning", async () => {
	const pi = await open();
	const saved = () => JSON.parse(pi.read("agent/resilience.json")).fallback.chain;
	await pi.print(["/fallback add bolt/s*, anchor:low spare", "/fallback remove *mall"]);
	expect(saved()).toEqual(["bolt/spare", "cove/anchor:low"]);
	expect(await pi.print("/fallback add twin bolt/lrage")).toMatchObject({
		code: 1,
		stderr: expect.stringContaining("Did you mean bolt/large?"),
	});
	expect(saved()).toHaveLength(2);
	expect((await pi.print("/fallback list acme tw")).stdout).toMatch(/Available models:\n {2}acme\/twin\n$/);
});

test("an entry that names no model is reported at the start", async () => {
	const pi = await open({ models: { prime: done }, resilience: chain("bolt/sprae", "anthropic/claude-haiku-4-5") });
	expect((await pi.print()).stderr).toBe(
		'pi-resilience: The fallback "bolt/sprae" names no model. Did you mean bolt/spare?\n',
	);
});

test.each([
	["slow", hang],
	["waiting", throttle(9)],
])("/fallback next leaves a %s model", async (kind, reply) => {
	const pi = await open({ models: { prime: reply, spare: done }, resilience: chain("spare") });
	const rpc = pi.rpc();
	expect(await rpc.command("/fallback next")).toContain("No request");
	await rpc.start();
	await (kind === "slow" ? until(() => pi.requests.length) : rpc.waiting());
	await rpc.command("/fallback next");
	await rpc.settled();
	expect(pi.asked).toEqual(["prime", "spare"]);
});

test("after /fallback off, the way home is not called a recovery", async () => {
	const pi = await open({ models: { prime: noCredit, spare: done }, resilience: chain("spare") });
	const rpc = pi.rpc();
	await rpc.run();
	await rpc.command("/fallback off");
	await rpc.run();
	expect(rpc.notices.join()).not.toContain("Back on");
	expect(pi.asked).toEqual(["prime", "spare", "prime"]);
});

test("a name that starts with a provider with credentials means that provider, and its own ids still match", async () => {
	const pi = await open();
	const catalog = JSON.parse(pi.read("agent/models.json"));
	catalog.providers.bolt.models.push({ id: "acme/grand" }, { id: "bolt/auto" }, { id: "maker/big" });
	pi.write("agent/models.json", catalog);
	for (const name of ["acme/grand", "acme/gr*"]) expect((await pi.print(`/fallback add ${name}`)).code).toBe(1);
	expect((await pi.print("/fallback add acme/grand")).stderr).toContain("bolt/acme/grand?");
	expect((await pi.print("/fallback add bolt/auto maker/big")).stdout).toContain(
		"Chain: bolt/bolt/auto, bolt/maker/big.",
	);
});
