import { expect, test } from "vitest";
import { agentChain, mainChain, nameOf, providerOf, resolveEntry } from "../../src/policy/chain.ts";

const MODELS = [
	"zed/fast",
	"bolt/fast",
	"acme/fast",
	"nokey/fast",
	"nokey/solo",
	"hub/nokey/solo",
	"hub/lab/Big:free",
	"hub/tiny:high",
].map((name) => ({ provider: providerOf(name), id: name.slice(name.indexOf("/") + 1) }));

test.each([
	["ZED/Fast", "acme", "zed/fast"],
	["  fast ", "zed", "zed/fast"],
	["fast", "nokey", "acme/fast"],
	["nokey/solo", "hub", "nokey/solo"],
	["lab/big:free", "acme", "hub/lab/Big:free"],
	["hub/lab/big:free:LOW", "acme", "hub/lab/Big:free low"],
	["tiny:high", "acme", "hub/tiny:high"],
	["fast:loud", "acme", undefined],
	["fas", "acme", undefined],
])("%j, with a primary from %s, is %s", (entry, primaryProvider, expected) => {
	const found = resolveEntry(entry, MODELS, ({ provider }) => provider !== "nokey", primaryProvider);
	expect(found && [nameOf(found.model), found.thinkingLevel].join(" ").trim()).toBe(expected);
});

test("the most specific byModel key gives the chain", () => {
	const fallback = { chain: ["general"], byModel: { "acme/*": ["provider"], "Acme/prime": [], "acme/p*": ["prefix"] } };
	const chains = ["acme/prime", "acme/plus", "acme/twin", "acme2/x"].map((name) => mainChain(fallback, name).entries);
	expect(chains).toEqual([[], ["prefix"], ["provider"], ["general"]]);
});

test("an agent's name matches exactly first, then in any case", () => {
	const fallback = { agents: { Plan: ["upper"], plan: ["lower"] } };
	const chains = ["plan", "PLAN", "constructor"].map((name) => agentChain(fallback, name)?.entries);
	expect(chains).toEqual([["lower"], ["upper"], undefined]);
});
