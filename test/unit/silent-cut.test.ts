import { expect, test } from "vitest";
import { isCut, scaleShown } from "../../src/features/size/silent-cut.ts";

const words = (tokens) => "one more".repeat(tokens / 2);
const say = (role, tokens) => ({ role, content: words(tokens) });
const thought = (tokens) => ({ role: "assistant", content: [{ type: "thinking", thinking: words(tokens) }] });
const IMAGE = { role: "toolResult", content: [{ type: "image" }] };
const before = { tokens: 3020, history: [say("system", 1000), say("user", 20), say("assistant", 2000)] };
const grown = (tokens, ...added) => ({ tokens, history: [...before.history, ...added] });

test.each([
	["stands at the window", 4095, 4096, true],
	["rose too little, and the request cannot have fitted", 3500, 4096, true],
	["fell, and the request cannot have fitted", 1000, 4096, true],
	["rose too little, but the request fits by any count", 3020, 8192, false],
	["rose by a low estimate of the text", 4230, 4500, false],
	["is over the stated window", 3500, 3400, false],
])("after 2,000 more tokens, a count that %s (%i of %i) is a cut: %s", (_name, tokens, windowTokens, expected) =>
	expect(isCut(grown(tokens, say("toolResult", 2000)), before, windowTokens)).toBe(expected),
);

test("a first count is a cut only if it stands at the window", () => {
	const first = (tokens) => isCut({ tokens, history: [say("user", 9000)] }, undefined, 4096);
	expect([first(4096), first(2100)]).toEqual([true, false]);
});

test("thinking and images count towards what cannot have fitted", () => {
	const cutWith = (...added) => isCut(grown(1100, say("toolResult", 100), ...added), before, 4096);
	expect([cutWith(), cutWith(thought(1500)), cutWith(IMAGE)]).toEqual([false, true, true]);
});

test("padding, and a history that another extension has pruned, explain a low count", () => {
	expect(isCut(grown(3100, { role: "toolResult", content: " ".repeat(8000) }), before, 4096)).toBe(false);
	const pruned = [...before.history.slice(0, 2), say("assistant", 50), say("toolResult", 1500)];
	expect(isCut({ tokens: 2570, history: pruned }, before, 4096)).toBe(false);
});

test.each([
	["a new prompt", say("user", 400), false],
	["a tool's image", IMAGE, false],
	["a tool's text", say("toolResult", 400), true],
])("after %s, a count that has lost the earlier thinking is a cut: %s", (_name, added, expected) => {
	const thoughtful = { tokens: 3920, history: [...before.history, thought(900)] };
	const now = { tokens: 3440, history: [...thoughtful.history, say("toolResult", 20), added] };
	expect(isCut(now, thoughtful, 4096)).toBe(expected);
});

test("the scale is taken from an estimate that holds the thinking", () => {
	const whole = { tokens: 7020, history: [...before.history, thought(4000)] };
	expect(scaleShown({ tokens: 1000, history: [...whole.history, thought(2000)] }, whole, 8192)).toBe(1);
});
