import { expect, test } from "vitest";
import { anchorOf, estimateOf, hasStalled, mayBeCutAt, measuredWindow } from "../../src/core/size/silent-cut.ts";

const say = (role, tokens) => ({ role, content: "one more".repeat(tokens / 2) });
const earlier = [say("system", 1000), say("user", 20), say("assistant", 2000)];
const before = anchorOf({ tokens: 3020, history: earlier });
const grown = (tokens, added = say("toolResult", 2000)) => ({ tokens, history: [...earlier, added] });

test.each([
	[5020, false],
	[4400, false],
	[3020, true],
	[2000, true],
])("after 2,000 more, a count of %i has stalled: %s", (tokens, isStalled) =>
	expect(hasStalled(grown(tokens), before)).toBe(isStalled),
);

test("padding, dropped thinking and a history that another extension has pruned explain a low count", () => {
	expect(hasStalled(grown(3100, { role: "toolResult", content: " ".repeat(8000) }), before)).toBe(false);
	const thought = { role: "assistant", content: [{ type: "thinking" }], usage: { output: 900 } };
	const history = [...earlier, thought];
	expect(
		hasStalled({ tokens: 3100, history: [...history, say("user", 80)] }, anchorOf({ tokens: 3920, history })),
	).toBe(false);
	expect(
		hasStalled({ tokens: 1120, history: [...earlier.slice(0, 2), say("assistant", 50), say("user", 50)] }, before),
	).toBe(false);
});

test("a first count is suspect only if it is round and too low, or far too low", () => {
	const isSuspect = (tokens, estimate) => hasStalled({ tokens, history: [say("user", estimate)] }, undefined);
	expect([isSuspect(4096, 5200), isSuspect(2100, 9000), isSuspect(4096, 4000), isSuspect(4300, 5200)]).toEqual([
		true,
		true,
		false,
		false,
	]);
});

test("with the window known, a count that has grown in part is a cut", () => {
	expect([
		mayBeCutAt(4500, grown(4400), before),
		mayBeCutAt(8192, grown(4400), before),
		mayBeCutAt(4096, grown(5020), before),
	]).toEqual([true, false, false]);
});

test.each([
	["cuts", (tokens) => Math.min(tokens, 4096), 4096],
	["counts truly", (tokens) => tokens, "whole"],
	["refuses", (tokens) => (tokens > 4096 ? undefined : tokens), "whole"],
	["gives a constant", () => 4096, "constant"],
])("probes tell a server that %s, within three times the request", async (_name, count, finding) => {
	const sizes = [];
	const countOf = async (history) => count(sizes[sizes.push(estimateOf(history)) - 1]);
	expect(await measuredWindow(grown(4096), countOf)).toBe(finding);
	expect(sizes.reduce((a, b) => a + b)).toBeLessThan(3 * 5020);
});
