import { expect, test } from "vitest";
import { agentChain, fullName, mainChain, resolveEntry } from "../../src/core/chain.ts";
import { likelyMeaning } from "../../src/core/spelling.ts";
import { targetOf } from "../../src/core/target.ts";

const MODELS = [
	"zed/fast",
	"bolt/fast",
	"acme/fast",
	"nokey/fast",
	"nokey/solo",
	"hub/nokey/solo",
	"hub/lab/Big:free",
	"hub/tiny:high",
].map((name) => ({ provider: targetOf(name).provider, id: targetOf(name).model }));

test.each([
	["ZED/Fast", "acme", "zed/fast"],
	["  fast ", "zed", "zed/fast"],
	["fast", "nokey", "acme/fast"],
	["nokey/solo", "hub", "nokey/solo"],
	["lab/big:free", "acme", "hub/lab/Big:free"],
	["hub/lab/big:free:LOW", "acme", "hub/lab/Big:free low"],
	["tiny:high", "acme", "hub/tiny:high"],
	["fast:loud", "acme", ""],
	["fas", "acme", ""],
	["f.st", "acme", ""],
	["*/fast", "acme", "zed/fast, bolt/fast, acme/fast"],
	["hub/l*:max", "acme", "hub/lab/Big:free max"],
	["????/fast", "acme", "bolt/fast, acme/fast"],
	["nokey/*", "acme", ""],
])("%j, with a primary from %s, is %s", (entry, primaryProvider, expected) => {
	const found = resolveEntry(entry, MODELS, ({ provider }) => provider !== "nokey", primaryProvider);
	expect(found.map(({ model, thinkingLevel = "" }) => `${fullName(model)} ${thinkingLevel}`.trim()).join(", ")).toBe(
		expected,
	);
});

test("the most specific byModel key gives the chain", () => {
	const fallback = { chain: ["general"], byModel: { "acme/*": ["provider"], "Acme/prime": [], "acme/p*": ["prefix"] } };
	const chains = ["acme/prime", "acme/plus", "acme/twin", "acme2/x"].map((name) => mainChain(fallback, name).entries);
	expect(chains).toEqual([[], ["prefix"], ["provider"], ["general"]]);
});

test("a chain says which setting it comes from", () => {
	const fallback = { chain: [], byModel: { "acme/*": [] }, agents: { Plan: [] } };
	expect([
		mainChain(fallback, "acme/x").keys,
		mainChain(fallback, "zed/x").keys,
		agentChain(fallback, "plan").keys,
	]).toEqual([
		["fallback", "byModel", "acme/*"],
		["fallback", "chain"],
		["fallback", "agents", "Plan"],
	]);
});

test.each([
	["STATUZ", "status"],
	["stat", "stats"],
	["returnToPrim", "returnToPrimary"],
	["sax", undefined],
])("%s is taken to mean %s", (typed, meant) => {
	expect(likelyMeaning(typed, ["status", "stats", "returnToPrimary"])).toBe(meant);
});

test("an agent's name matches exactly first, then in any case", () => {
	const fallback = { agents: { Plan: ["upper"], plan: ["lower"] } };
	const chains = ["plan", "PLAN", "constructor"].map((name) => agentChain(fallback, name)?.entries);
	expect(chains).toEqual([["lower"], ["upper"], undefined]);
});
