import { expect, test } from "vitest";
import { done, httpError, shell, spentFor } from "../../harness/replies.ts";
import { expectDone, expectFailure, jsonLines, open, resultsIn } from "../support.ts";

/** Each reply of `spare` costs 30 cents and a little. */
const job = (steps) => (request) => ({
	...(resultsIn(request) < steps ? shell(`true ${resultsIn(request)}`) : done),
	inputTokens: 100_000,
});
const paying = (fallback, rest = {}) =>
	open({
		models: { prime: spentFor(7200), spare: job(20) },
		resilience: { fallback: { chain: ["spare"], ...fallback }, ...rest },
	});
const paid = (pi) => pi.asked.filter((model) => model === "spare").length;

test("--max-spend stops a run, alerts at 80% and at the limit, and asks no closed primary", async () => {
	const pi = await paying({ maxSpendUsd: 100 }, { alert: { command: "cat >> alerts" } });
	expectFailure(
		await pi.print("Go.", { args: ["--max-spend", "$1"] }),
		"$1.20 spent in this session, and --max-spend is $1.00",
	);
	expect(pi.asked).toEqual(["prime", "spare", "spare", "spare", "spare"]);
	expect(
		jsonLines(pi.read("project/alerts"))
			.map(({ event }) => event)
			.sort(),
	).toEqual(["gave_up", "spend_limit", "spend_warning", "switched", "switched"]);
});

test("the day's limit holds over processes without a session, and the status shows what is left", async () => {
	const pi = await paying({ maxSpendUsdPerDay: "2" });
	await Promise.all([1, 2, 3].map(() => pi.print("Go.", { args: ["--no-session"] })));
	const before = pi.requests.length;
	expect([paid(pi) >= 7, paid(pi) <= 9]).toEqual([true, true]);
	expectFailure(await pi.print(), "fallback.maxSpendUsdPerDay is $2.00");
	expect(pi.requests).toHaveLength(before);
	expect((await pi.print("/fallback status")).stdout).toMatch(/spent in 24 hours.*\$0.00 left/);
});

test.each([
	["a limit in words", { "agent/resilience.json": { fallback: { maxSpendUsd: "a few" } } }],
	["a misspelt key", { "agent/resilience.json": { fallback: { maxSpendUSD: 5 } } }],
	["a file that does not parse", { "agent/resilience.json": '{"fallback":{"maxSpendUsd":5' }],
	[
		"a damaged ledger",
		{ "agent/resilience.json": { fallback: { maxSpendUsdPerDay: 5 } }, "agent/resilience/spend-v1.json": "{" },
	],
])("%s allows no paid request, but a free one", async (_name, files) => {
	const pi = await open({ models: { prime: spentFor(7200), spare: done, large: done }, files });
	expectFailure(await pi.print("Go.", { args: ["--fallback", "spare"] }), /fallback\.maxSpendUsd/);
	expectDone(await pi.print("Go.", { args: ["--fallback", "spare,large"] }));
	expect(paid(pi)).toBe(0);
});

test("at the limit, the primary's reset is waited for where the settings allow", async () => {
	const pi = await paying({ maxSpendUsd: 0.5 }, { quota: { maxWaitMs: "1m" } });
	pi.provider.scripts.prime = [httpError(429, { type: "usage_limit_reached", resets_in_seconds: 1000 }), done];
	const rpc = pi.rpc({ args: ["--keep-trying", "1h"] });
	await rpc.start();
	expect(await rpc.waiting()).toContain("quota");
	expect(pi.asked).toEqual(["prime", "spare", "spare"]);
});

test("a second account counts and shows in the footer, and the chosen one is never limited", async () => {
	const accounts = { bolt: { work: { apiKey: "work-key" } } };
	const spare = (request) => (request.index === 3 ? spentFor(7200) : job(20)(request));
	const pi = await open({ models: { spare }, resilience: { accounts, fallback: { maxSpendUsd: 0.5 } } });
	const rpc = pi.rpc({ model: "bolt/spare" });
	await rpc.run();
	expect(pi.requests.map(({ key }) => key === "work-key")).toEqual([false, false, false, false, true, true]);
	expect(rpc.events.map(({ statusText }) => statusText)).toContain("↪ account work · $0.30");
});

test("probes count, on the chosen model too", async () => {
	const spare = ({ body }) => ("store" in body ? httpError(400, "No.") : { ...done, inputTokens: 1000 });
	const pi = await open({ models: { spare } });
	expectDone(await pi.print("Go.", { model: "bolt/spare" }));
	const probes = pi.requests.filter(({ reply }) => !reply.raw).length - 1;
	expect(pi.stored("resilience.spend").at(-1).totalUsd).toBeCloseTo(probes * 0.00315, 6);
});

test("replies that break off before their usage are charged by estimate, and /retry says so", async () => {
	const pi = await paying({ maxSpendUsd: 0.01 });
	pi.provider.scripts.spare = { text: "Half", ending: "drop" };
	expectFailure(await pi.print(), "by estimate");
	const billedUsd = pi.requests.slice(1, -1).reduce((sum, { text }) => sum + (3 * text.length) / 4e6, 0);
	expect(billedUsd).toBeLessThan(0.01);
	expect((await pi.print("/retry", { args: ["-c"], model: null })).stdout).toMatch(
		/This session has cost \$0.0.* is an estimate/,
	);
});

test("a ledger that cannot be written allows no paid request, and is named", async () => {
	const pi = await paying({ maxSpendUsdPerDay: 5 });
	pi.write("agent/resilience", "a file in the folder's place");
	expectFailure(await pi.print(), "spend-v1.json");
	expect(paid(pi)).toBe(0);
});

test.each([
	["an Anthropic login", "anthropic", {}, 2],
	[
		"Copilot beyond its allowance",
		"github-copilot",
		{ "x-quota-snapshot-premium_interactions": "ent=300&ov=4&ovPerm=true&rem=0" },
		2,
	],
	[
		"Copilot within it",
		"github-copilot",
		{ "x-quota-snapshot-premium_interactions": "ent=300&ov=0&ovPerm=true&rem=40" },
		5,
	],
])("%s buys as much as it should", async (_name, provider, headers, requests) => {
	const steps = ({ index }) => ({ ...(index < 4 ? shell(`true ${index}`) : done), inputTokens: 100_000, headers });
	const pi = await open({ models: { prime: spentFor(7200), plan: steps } });
	const { providers } = JSON.parse(pi.read("agent/models.json"));
	const login = {
		type: "oauth",
		access: `proxy-ep=${new URL(pi.provider.url).host};`,
		refresh: "refresh",
		expires: Date.now() + 3_600_000,
	};
	pi.write("agent/auth.json", { [provider]: login });
	// Copilot's login names an address with https, so it is replaced.
	pi.write(
		"agent/extensions/login.js",
		`export default (pi) => pi.on("session_start", (_event, { modelRegistry }) => {
			const inner = modelRegistry.getProvider("${provider}");
			const oauth = { ...inner.auth.oauth, toAuth: async () => ({ apiKey: "token" }) };
			modelRegistry.registerProvider({ ...inner, auth: { oauth }, filterModels: undefined });
		});`,
	);
	const plan = { ...providers.bolt.models[0], id: "plan", api: "anthropic-messages", baseUrl: pi.provider.url };
	pi.write("agent/models.json", {
		providers: { ...providers, [provider]: { baseUrl: pi.provider.url, models: [plan] } },
	});
	await pi.print("Go.", { args: ["--fallback", `${provider}/plan`, "--max-spend", "0.5"] });
	expect(pi.asked.filter((model) => model === "plan")).toHaveLength(requests);
});
