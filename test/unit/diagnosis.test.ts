import fc from "fast-check";
import { expect, test } from "vitest";
import { conversation, diagnose, HIDDEN_CAUSES, sentWith } from "../../harness/hidden-causes.ts";
import { charsOf } from "../../src/core/diagnosis/excerpts.ts";
import { MAX_EXPERIMENTS, needsDiagnosis } from "../../src/core/diagnosis/inquiry.ts";
import { blocksOf, callsOf, textOf } from "../../src/core/message.ts";
import { classOf } from "./class-of.ts";
import { holds } from "./support.ts";

const history = conversation();
const NAMES = Object.keys(HIDDEN_CAUSES);
const holdsAny = (names) => (request) => names.some((name) => HIDDEN_CAUSES[name][0](request));

test.each([
	["no blips", fc.constant(-1)],
	["a blip at any request", fc.nat(20)],
])("with %s, one or two hidden causes are found within the bound, and nothing else is changed", (_name, blips) => {
	holds(
		fc.property(fc.subarray(NAMES, { minLength: 1, maxLength: 2 }), blips, (names, blip) => {
			const { outcome, requests } = diagnose(history, (request, index) => index === blip || holdsAny(names)(request));
			expect(requests).toBeLessThanOrEqual(MAX_EXPERIMENTS + 2 * Number(blip === 0));
			// A blip can lead the search for two causes astray for longer than the bound allows. It then changes nothing.
			if (blip >= 0 && names.length > 1 && requests >= MAX_EXPERIMENTS && outcome === "unknown") return;
			expect(outcome).toBeInstanceOf(Array);
			expect(outcome.map(({ repair }) => repair).sort()).toEqual(names.map((name) => HIDDEN_CAUSES[name][1]).sort());
			const cured = sentWith(history, outcome).history;
			const order = cured.flatMap((message) =>
				message.role === "toolResult" ? [] : [message.role, ...callsOf(message).map(({ id }) => id)],
			);
			expect(cured.map((message) => message.toolCallId ?? message.role)).toEqual(order);
			expect(cured.filter(({ role }) => role === "user")).toEqual([history[1]]);
		}),
		1500,
	);
});

test("blips alone change nothing, in any of the first ten requests", () => {
	holds(
		fc.property(fc.subarray([0, 1, 2, 3, 4, 5, 6, 7, 8, 9], { maxLength: 3 }), (blips) => {
			expect(diagnose(history, (_request, index) => blips.includes(index)).outcome).toEqual([]);
		}),
	);
});

test.each([
	["the effort", { from: "medium", to: "low" }],
	["the output cap", { maxTokens: 16_384 }],
	["a tool's schema", { tool_3: "mended" }],
	["a tool's name", { tool_5: "omitted" }],
])("%s gets the mildest change that is answered", (name, edit) => {
	expect(diagnose(history, holdsAny([name])).outcome).toMatchObject([{ edit }]);
});

test("too many images are told from a bad one", () => {
	const rejects = (request) => request.history.flatMap(blocksOf).filter(({ data }) => data).length > 2;
	expect(diagnose(history, rejects).outcome).toEqual([{ repair: "too-many-images", edit: { max: 2 } }]);
});

test.each([3000, 30_000])("a history with results of %i characters that is too large blames no part of it", (chars) => {
	expect(diagnose(conversation(chars), (request) => charsOf(request.history) > 5 * chars).outcome).toBe("size");
});

test.each([
	["Do the task.", "prompt"],
	["Work well.", "system_prompt"],
])("the words %s are never changed", (words, cause) => {
	const rejects = (request) => request.history.some((message) => textOf(message).includes(words));
	expect(diagnose(history.slice(0, 2), rejects).outcome).toBe(cause);
});

test("more causes than the bound allows for end the search at the bound", () => {
	expect(diagnose(history, holdsAny(NAMES))).toMatchObject({ outcome: "unknown", requests: MAX_EXPERIMENTS });
});

test.each([
	["400 Hm.", {}, true],
	["402 Hm.", {}, true],
	["402 Insufficient credits", {}, false],
	["404 Hm.", {}, true],
	['401 {"code":"invalid_api_key"}', {}, false],
	['401 {"code":"invalid_api_key"}', { hasAnswered: true }, true],
	['403 {"code":"account_suspended"}', { hasAnswered: true }, false],
	["500 Hm.", { repeats: 1 }, false],
	["500 Hm.", { repeats: 2 }, true],
	["500 The server is overloaded", { repeats: 9 }, false],
	["503 Hm.", { repeats: 9 }, false],
	["429 Hm.", { repeats: 9 }, false],
	["400 The input was flagged", {}, false],
	["400 The input was flagged", { endsInResults: true }, true],
	["400 Output may hold inappropriate content", { endsInResults: true }, false],
])("%s, given %o, needs a diagnosis: %s", (text, circumstances, expected) => {
	const usual = { repeats: 0, hasAnswered: false, endsInResults: false };
	expect(needsDiagnosis(classOf(text), { ...usual, ...circumstances })).toBe(expected);
});
