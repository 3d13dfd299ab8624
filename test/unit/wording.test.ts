import { describe, expect, test } from "vitest";
import { WORDING_SAMPLES } from "../../harness/wording-samples.ts";
import { gatherEvidence } from "../../src/core/failure/evidence.ts";
import { anyPhraseOf, WORDING } from "../../src/core/failure/wording.ts";
import { classOf } from "./class-of.ts";

const wordsOf = (errorMessage) => gatherEvidence({ errorMessage }, 0).words;

/** Splits a pattern at each `|` that is outside every group, or only inside one that spans it. */
function alternativesOf(source) {
	const parts = [""];
	let depth = 0;
	let groups = 0;
	for (const token of source.match(/\\.|\[[^\]]*\]|./gs)) {
		if (token === "(" && depth++ === 0) groups++;
		if (token === ")") depth--;
		if (token === "|" && depth === 0) parts.push("");
		else parts[parts.length - 1] += token;
	}
	const [, before = "", inner, after = ""] = source.match(/^(\\b)?\(\?:(.*)\)(\\b)?$/s) ?? [];
	return inner && groups === 1 ? alternativesOf(inner).map((part) => before + part + after) : parts;
}

test("a pattern is split into its alternatives", () => {
	expect(alternativesOf("\\b(?:a|b(?:c|d))\\b")).toEqual(["\\ba\\b", "\\bb(?:c|d)\\b"]);
	expect(alternativesOf("(?:a|b) (?:c|d)")).toHaveLength(1);
});

describe.each(Object.keys(WORDING))("%s", (idea) => {
	const { class: expected, pairs } = WORDING_SAMPLES[idea];
	const alternatives = Object.values(WORDING[idea]).flatMap(({ source }) => alternativesOf(source));

	test("every alternative has a sample that no other explains", () => {
		const matching = pairs.map(([sample]) => alternatives.filter((one) => new RegExp(one).test(wordsOf(sample))));
		const needed = matching.flatMap((found) => (found.length === 1 ? found : []));
		expect(alternatives.filter((one) => !needed.includes(one))).toEqual([]);
	});

	test(`every sample is ${expected}`, () => {
		const wrong = pairs.filter(([sample]) => classOf(sample).class !== expected);
		expect(wrong.map(([sample]) => `${sample}: ${classOf(sample).rule}`)).toEqual([]);
	});

	test("every sample has a near miss that does not say it", () => {
		expect(pairs.filter(([, nearMiss]) => !nearMiss || anyPhraseOf(idea).test(wordsOf(nearMiss)))).toEqual([]);
	});
});
