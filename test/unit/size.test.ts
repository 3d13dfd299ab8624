import fc from "fast-check";
import { expect, test } from "vitest";
import { limitShownBy } from "../../src/features/size/limit.ts";
import { compaction, latestTurnAt, shortening } from "../../src/features/size/plan.ts";
import { capWithin, shortened } from "../../src/features/size/shorten.ts";
import { SummaryText } from "../../src/features/size/summary-text.ts";
import { holds } from "./support.ts";

test.each([
	["400 prompt is too long: 50000 tokens > 40000 maximum", 40_000, true],
	[
		"400 This model's maximum context length is 32768 tokens. You requested 51000 (50000 in messages, 1000 for the reply)",
		32_768,
		true,
	],
	['400 {"type":"exceed_context_size_error","n_prompt_tokens":50000,"n_ctx":8192}', 8192, true],
	["400 The input token count (50000) exceeds the maximum number of tokens allowed (30720)", 30_720, true],
	["413 Request Entity Too Large", 45_000, false],
	["400 Payload of 2000000 bytes exceeds 1048576 bytes", 45_000, false],
])("%s shows a limit of %i", (error, tokens, isStated) => {
	expect(limitShownBy({ error, estimated: 50_000, counted: 50_000, largestAnswered: 45_000 })).toMatchObject({
		tokens,
		isStated,
	});
});

test("a small answered request is not taken for the limit, and a dense tokenizer shows in the scale", () => {
	expect(limitShownBy({ error: "", estimated: 100_000, counted: 100_000, largestAnswered: 2000 }).tokens).toBe(60_000);
	expect(limitShownBy({ error: "9000 tokens > 4096", estimated: 3000, counted: 3000, largestAnswered: 0 }).scale).toBe(
		3,
	);
});

test("a cap takes from the largest only, and uses up the budget", () => {
	expect([capWithin([10, 500, 900], 610), capWithin([10, 20], 30)]).toEqual([300, Number.POSITIVE_INFINITY]);
});

test("a shortened text keeps both ends, and splits no character", () => {
	const text = shortened(`start${"😀".repeat(500)}end`, 201);
	expect([text.length <= 201, text.isWellFormed(), /^start.*end$/s.test(text)]).toEqual([true, true, true]);
});

const sized = (role) => fc.nat(9000).map((tokens) => ({ role, tokens }));
const turn = fc.oneof(
	fc.tuple(sized("assistant"), sized("user")),
	fc
		.tuple(sized("assistant"), fc.array(sized("toolResult"), { minLength: 1, maxLength: 4 }))
		.map((parts) => parts.flat()),
);
const conversations = fc
	.array(turn, { maxLength: 8 })
	.map((turns) => [{ role: "system", tokens: 500 }, { role: "user", tokens: 9 }, ...turns.flat()]);

test("no step touches the latest turn's calls, or parts a result from its call", () => {
	holds(
		fc.property(conversations, fc.integer({ min: 1000, max: 40_000 }), (items, room) => {
			const keptFrom = compaction(items, room)?.keptFrom ?? 1;
			expect(keptFrom).toBeLessThanOrEqual(latestTurnAt(items));
			expect(["user", "assistant"]).toContain(items[keptFrom].role);
			expect(shortening(items, room)?.from ?? latestTurnAt(items)).toBe(latestTurnAt(items));
		}),
	);
});

test("a summary in parts covers all that the user said, and each request fits", () => {
	holds(
		fc.property(
			fc.array(fc.nat(5000), { minLength: 1, maxLength: 12 }),
			fc.integer({ min: 1000, max: 9000 }),
			(sizes, maxChars) => {
				const turns = sizes.map((chars, at) =>
					at % 2 ? `[Tool result]: ${"y".repeat(chars)}` : `[User]: ${"§".repeat(chars)}`,
				);
				const text = new SummaryText(`<conversation>\n${turns.join("\n\n")}\n</conversation>\n\nSum up.`);
				expect(text.mayShrinkTo(maxChars)).toBe(true);
				text.shrink(maxChars);
				const requests = [text.next];
				while (text.advance("Brief.")) requests.push(text.next);
				expect(requests.filter((one) => one.length > maxChars || !one.endsWith("Sum up."))).toEqual([]);
				expect(requests.join("").split("§").length).toBe(turns.join("").split("§").length);
			},
		),
	);
});

test.each([
	["condenses when asked", (request) => "s".repeat(request.length / (request.includes("nothing new") ? 3 : 1.2))],
	["never writes less", (request) => "s".repeat(request.length)],
])("a summary in parts ends, with a model that %s", (_name, summarise) => {
	const text = new SummaryText(`<conversation>\n[User]: ${"§".repeat(400_000)}\n</conversation>\n\nSum up.`);
	text.shrink(20_000);
	const requests = [text.next];
	while (text.advance(summarise(requests.at(-1))) && requests.length < 200) requests.push(text.next);
	expect(requests.join("").split("§").length - 1).toBe(400_000);
	expect(requests.length).toBeLessThan(110);
	expect(Math.max(...requests.map(({ length }) => length))).toBeLessThanOrEqual(20_000);
});

test("vLLM's 'at least' is no count", () => {
	const error =
		"maximum context length is 32768 tokens. Your prompt contains at least 16385 input tokens, for a total of at least 99999 tokens.";
	expect(limitShownBy({ error, estimated: 40_000, counted: 40_000, largestAnswered: 0 })).toEqual({
		tokens: 32_768,
		scale: 1,
		isStated: true,
	});
});
