import fc from "fast-check";
import { expect, test } from "vitest";
import { disable, enable, entriesOf, move, toggle } from "../../src/ui/menu/chain-edit.ts";
import { holds } from "./support.ts";

const CHAIN = [
	{ model: "a/1", entry: "1:high" },
	{ model: "b/2", entry: "b/2" },
];

test.each([
	["enable appends what is missing, once", enable(CHAIN, ["c/3", "a/1", "c/3"]), ["1:high", "b/2", "c/3"]],
	["disable keeps the rest", disable(CHAIN, ["b/2", "c/3"]), ["1:high"]],
	["toggle completes a group", toggle(CHAIN, ["b/2", "b/3"]), ["1:high", "b/2", "b/3"]],
	["toggle removes a whole group", toggle(CHAIN, ["b/2", "a/1"]), []],
	["a suffix survives off and on", toggle(toggle(CHAIN, ["a/1"]), ["a/1"], CHAIN), ["b/2", "1:high"]],
	["move swaps neighbours", move(CHAIN, "b/2", -1), ["b/2", "1:high"]],
	["move stops at the top", move(CHAIN, "a/1", -1), ["1:high", "b/2"]],
	["move stops at the bottom", move(CHAIN, "b/2", 1), ["1:high", "b/2"]],
	["move ignores a model that is not enabled", move(CHAIN, "c/3", 1), ["1:high", "b/2"]],
])("%s", (_name, chain, expected) => {
	expect(entriesOf(chain)).toEqual(expected);
});

test("no run of edits lists a model twice or changes how it is written", () => {
	const name = fc.constantFrom("a/1", "b/2", "c/3", "d/4");
	const edit = fc.oneof(
		fc.array(name).map((names) => (chain) => toggle(chain, names, CHAIN)),
		fc.array(name).map((names) => (chain) => enable(chain, names, CHAIN)),
		fc.tuple(name, fc.constantFrom(-1, 1)).map(
			([model, by]) =>
				(chain) =>
					move(chain, model, by),
		),
	);
	holds(
		fc.property(fc.array(edit), (edits) => {
			const entries = entriesOf(edits.reduce((chain, change) => change(chain), CHAIN));
			expect(new Set(entries).size).toBe(entries.length);
			expect(entries).not.toContain("a/1");
		}),
	);
});
