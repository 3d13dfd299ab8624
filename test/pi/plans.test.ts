import { expect, test } from "vitest";
import { done, noCredit, shell } from "../../harness/replies.ts";
import { chain, expectDone, expectFailure, occurrences, open, resultsIn } from "../support.ts";

const planAt = (usedPercent, resetSeconds = 7200, more = {}) => ({
	"x-codex-primary-used-percent": String(usedPercent),
	"x-codex-primary-reset-after-seconds": String(resetSeconds),
	...more,
});
const steps =
	(commands, rest = {}) =>
	(request) => {
		const command = commands[resultsIn(request)];
		return { ...(command ? shell(command) : done), ...rest };
	};
const THREE = ["true 1", "true 2", "true 3"];

test("a plan that passes 90% gets one line, and is still used", async () => {
	const pi = await open({ models: { prime: steps(THREE, { headers: planAt(93) }) }, resilience: chain("spare") });
	const result = await pi.print();
	expectDone(result);
	expect([occurrences(result.stderr, "93% of the plan is used. It resets at"), pi.asked.includes("spare")]).toEqual([
		1,
		false,
	]);
});

test.each([
	["the next model", chain("spare"), ["spare", "default"]],
	["the next account", { accounts: { acme: { work: { apiKey: "key-of-work" } } } }, ["prime", "work"]],
])("a reserve moves to %s, and returns at the reset", async (_name, settings, away) => {
	const script = (request) => {
		const isFirst = request.index === 0 && request.model === "prime";
		return steps(["true", "sleep 4.2"], { headers: isFirst ? planAt(93, 4) : planAt(5) })(request);
	};
	const pi = await open({ models: { "*": script }, resilience: { ...settings, quota: { reservePercent: 10 } } });
	const result = await pi.print();
	expectDone(result);
	const places = pi.requests.map(({ model, key }) => [model, key === "key-of-work" ? "work" : "default"]);
	expect(places).toEqual([["prime", "default"], away, ["prime", "default"]]);
	expect(result.stderr).toMatch(/acme\/prime is down to its reserve.*Back on acme\/prime/s);
});

test("with nothing else ready, the reserve is used", async () => {
	const pi = await open({
		models: { prime: steps(THREE, { headers: planAt(93) }), spare: noCredit },
		resilience: { ...chain("spare"), quota: { reservePercent: 10 } },
	});
	expectDone(await pi.print());
	expect(pi.asked).toEqual(["prime", "spare", "prime", "prime", "prime"]);
});

/** Each reply lists at $1.50. */
async function onFallback(provider, reply, limit) {
	const pi = await open({ models: { prime: noCredit, dear: steps(THREE, { inputTokens: 1000, ...reply }) } });
	const catalog = JSON.parse(pi.read("agent/models.json"));
	const cost = { input: 1500, output: 0, cacheRead: 0, cacheWrite: 0 };
	catalog.providers[provider] = { ...catalog.providers.bolt, models: [{ id: "dear", cost }] };
	pi.write("agent/models.json", catalog);
	const result = await pi.print("Go.", { args: ["--fallback", `${provider}/dear`, "--max-spend", limit] });
	return { result, replies: pi.asked.filter((model) => model === "dear").length };
}

test.each([
	["zai", {}, "0"],
	["zai-coding-cn", {}, "0"],
	["relay", { headers: { "x-radius-credit-pool": "plan" } }, "1"],
])("%s with %j is no spending", async (provider, reply, limit) =>
	expectDone((await onFallback(provider, reply, limit)).result),
);

test.each([
	["kimi-coding", {}],
	["opencode-go", {}],
	["relay", { headers: { "x-radius-credit-pool": "payg" } }],
	["relay", { reportedUsd: 0 }],
	["zai", { headers: planAt(100, 7200, { "x-codex-credits-has-credits": "True" }) }],
])("%s with %j is paid", async (provider, reply) => {
	const { result, replies } = await onFallback(provider, reply, "1");
	expectFailure(result, "$1.50 spent");
	expect(replies).toBe(1);
});
