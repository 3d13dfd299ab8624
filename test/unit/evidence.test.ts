import { expect, test } from "vitest";
import { gatherEvidence } from "../../src/core/failure/evidence.ts";
import { UserPatterns } from "../../src/core/failure/user-patterns.ts";
import { namedPart, numbersIn } from "../../src/features/repair/repair.ts";

const evidenceOf = (errorMessage, fields = {}) => gatherEvidence({ errorMessage, ...fields }, 0);

test.each([
	["See http://a.example/billing?x=1 now", "see now"],
	['"https://a.example/quota"next', " next"],
	["<style>.quota { }</style><p class='a'>Rate</p>limit", " rate limit"],
	["a < b > c", "a < b > c"],
	["RateLimit rate_limit TPMs", "rate limit rate limit tpms"],
	["It doesn’t, and can't", "it does not, and can not"],
	[' \\\\u9650\\u6d41\\nnow \\\\\\"x ', "限流 now x"],
])("the words of %j are %j", (text, words) => {
	expect(evidenceOf(text).words).toBe(words);
});

test.each([
	['502 {"code":429} status: 502', {}, [502, 429]],
	["Hm.", { response: { status: 400, headers: {} } }, [400, 400]],
	["Hm.", { diagnostics: [{ type: "a_response_failure", details: { status: 200 } }] }, [undefined, undefined]],
	["Hm.", { diagnostics: [{ type: "a_response_failure", details: { status: 600 } }] }, [undefined, undefined]],
])("the outer and inner status of %s with %j are %j", (text, fields, statuses) => {
	const { outerStatus, status } = evidenceOf(text, fields);
	expect([outerStatus, status]).toEqual(statuses);
});

test("a user's pattern matches in any case, and one that hangs is named once and dropped", () => {
	const problems = [];
	const patterns = new UserPatterns(["(a+)+$", "^gr.mlin", "goblin"], (problem) => problems.push(problem));
	const hangs = `${"a".repeat(50)}!`;
	expect(["GREMLIN", "Goblin", "elf", hangs, hangs].map((text) => patterns.match(text))).toEqual([
		"^gr.mlin",
		"goblin",
		undefined,
		undefined,
		undefined,
	]);
	expect(problems).toEqual([expect.stringContaining('"(a+)+$" ran for over 200 ms')]);
});

test("the numbers in an error leave out ids, versions and links", () => {
	expect(numbersIn("gpt-4 v1.5 req_77 http://a.example/9 took 2.5 of 1,048,576 or 128,000 or 12.")).toEqual([
		1_048_576, 128_000, 12,
	]);
});

test.each([
	["messages.10.content.10.tool_result: bad", '{"id":10}'],
	["Invalid 'messages[10].content[10]'", '{"id":10}'],
	["messages.10.content: bad", ""],
	["messages.99: bad", ""],
	["bad", ""],
])("%s points to %j", (text, part) => {
	const content = Array.from({ length: 11 }, (_, id) => ({ id }));
	expect(namedPart({ text, payload: { messages: Array(11).fill({ content }) } })).toBe(part);
});
