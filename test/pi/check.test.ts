import { expect, test } from "vitest";
import { freePort } from "../../harness/daemon.ts";
import { done, forbidden, httpError } from "../../harness/replies.ts";
import { chain, jsonLines, open } from "../support.ts";

async function check(pi) {
	const { code, stdout } = await pi.print("/fallback check");
	return { code, text: stdout, verdict: stdout.trim().split("\n").at(-1) };
}

test("each model and account is asked, and one that is broken fails -p", async () => {
	const pi = await open({
		models: { prime: ({ key }) => (key === "second-key" ? forbidden : done), anchor: done },
		resilience: { ...chain("anchor"), accounts: { acme: { second: { apiKey: "second-key" } } } },
	});
	const { code, text, verdict } = await check(pi);
	expect(text).toMatch(
		/✓ acme\/prime: answered in \d.*\n✗ acme\/prime \(account second\): access refused.*\n✓ cove\/anchor/,
	);
	expect([code, pi.requests.length, verdict]).toEqual([1, 3, "At risk: 1 problem, and 2 of 3 can answer."]);
	pi.write("agent/resilience.json", chain("anchor"));
	expect(await check(pi)).toMatchObject({ code: 0, verdict: "Ready: all 2 can answer." });
});

test.each(["Unknown parameter: 'store'.", "No."])("a request that is rejected with %o is repaired", async (words) => {
	const pi = await open({ models: { prime: ({ body }) => ("store" in body ? httpError(400, words) : done) } });
	expect(await check(pi)).toMatchObject({ code: 0, text: expect.stringContaining("once repaired: did without store") });
	pi.write("agent/resilience.json", { repair: { enabled: false } });
	expect(await check(pi)).toMatchObject({ code: 1, verdict: "Not ready: no model can answer." });
});

test.each([
	[{ pace: { acne: { maxInFlight: 1 } } }, '✗ "pace.acne" names no provider. Did you mean acme?'],
	[{ pace: { "acme/prme": { maxInFlight: 1 } } }, '✗ "pace.acme/prme" names no model. Did you mean acme/prime?'],
	[{ stall: { timeoutMs: "soon" } }, /✗ .*stall\.timeoutMs/],
	[{ fallback: { enabled: false, chain: ["twin"] } }, "✗ The chain will not be used: fallback is off."],
	[{ fallback: { maxSpendUsd: 0 } }, "✗ Spending: $0.00 spent in this session"],
	[{ alert: { command: "exit 3" } }, "✗ alert.command failed (3)."],
])("the settings %j put the run at risk", async (resilience, line) => {
	const pi = await open({ models: { prime: done, twin: done }, resilience });
	const { code, text, verdict } = await check(pi);
	expect(text).toMatch(line);
	expect([code, verdict.split(",")[0]]).toEqual([1, "At risk: 1 problem"]);
});

test("a store that is down is named, without its password", async () => {
	const url = `valkey://:hidden-password@127.0.0.1:${await freePort()}`;
	const { code, text } = await check(await open({ models: { prime: done }, resilience: { store: { url } } }));
	expect([code, text.includes("✗ Store: 127.0.0.1"), text.includes("hidden-password")]).toEqual([1, true, false]);
});

test("sound settings pass, the alert command gets a test, and the check counts as spending", async () => {
	const pi = await open({
		models: { prime: done, spare: { ...done, inputTokens: 100_000 } },
		resilience: {
			fallback: { chain: ["spare"], maxSpendUsdPerDay: 5 },
			pace: { ACME: { maxInFlight: 2 }, "bolt/*": { maxInFlight: 2 }, anthropic: { maxInFlight: 2 } },
			alert: { command: "cat >> alerts" },
		},
	});
	expect(await check(pi)).toMatchObject({ code: 0, text: expect.stringContaining("$4.70 left") });
	expect(jsonLines(pi.read("project/alerts"))).toMatchObject([{ event: "check" }]);
});

test("/retry shows the wait for a quota that is in force", async () => {
	const pi = await open();
	const shown = (args) => pi.rpc({ args }).command("/retry");
	expect(await shown([])).toContain("Wait for a quota: once, up to 5m.");
	expect(await shown(["--keep-trying", "8h"])).toContain("Wait for a quota: up to 8h.");
	pi.write("agent/resilience.json", { quota: { maxWaitMs: 0 } });
	expect(await shown([])).toContain("Wait for a quota: off.");
});

test("/fallback add warns of a model with no credentials", async () => {
	const rpc = (await open()).rpc();
	expect(await rpc.command("/fallback add bolt/spare")).not.toContain("credentials");
	expect(await rpc.command("/fallback add anthropic/claude-haiku-4-5")).toContain("has no credentials");
});
