import fc from "fast-check";
import { expect, test } from "vitest";
import { excerptOf, fingerprint } from "../../src/core/failure/redact.ts";
import { oneLine, plain } from "../../src/report/output.ts";
import { holds } from "./support.ts";

const SECRET = "a1".repeat(10);

test.each([
	`Authorization: Bearer ${SECRET}`,
	`{"api_key":"${SECRET}"}`,
	`{\\"access_token\\": \\"${SECRET}\\"}`,
	`GET /v1/models?key=${SECRET} failed`,
	`proxy http://user:${SECRET}@proxy.invalid`,
	`Incorrect key sk-${SECRET}`,
])("the credential in %s is removed", (error) => {
	expect(excerptOf(error, [])).toMatch(/\[redacted\]/);
	expect(excerptOf(error, [])).not.toContain(SECRET);
});

test.each(["Bearer authentication is required", "api_key: missing", "task-queue-overflowed"])("%s stays", (error) => {
	expect(excerptOf(error, ["key"])).toBe(error);
});

const KEY = "Zq/8+Lm=Wx&Tr<5>Vb9k";

test.each([
	["as it is", KEY],
	["URL-encoded", encodeURIComponent(KEY)],
	["URL-encoded twice", encodeURIComponent(encodeURIComponent(KEY))],
	["HTML-escaped", "Zq&#x2F;8&plus;Lm&#61;Wx&amp;Tr&lt;5&gt;Vb9k"],
	["JSON-escaped", "Zq\\/8\\u002bLm=Wx\\u0026Tr<5>Vb9k"],
	["cut short", KEY.slice(0, 8)],
	["split by a colour code", `${KEY.slice(0, 5)}\\u001b[31m${KEY.slice(5)}`],
])("the key that was sent is masked when it is echoed %s", (_how, echo) => {
	expect(excerptOf(`Wrong key ${echo}, sorry: ${echo}`, [KEY])).toBe("Wrong key [redacted], sorry: [redacted]");
});

test("a fingerprint is short, and tells two keys apart", () => {
	expect(fingerprint(KEY)).toMatch(/^[\da-f]{10}$/);
	expect(fingerprint(KEY)).not.toBe(fingerprint(SECRET));
});

test("an excerpt is whole characters within 2 KB, and the cut never leaves part of the key that was sent", () => {
	holds(
		fc.property(fc.constantFrom("x", "é", "限", "🙂"), fc.integer({ min: 480, max: 2100 }), (filler, count) => {
			const excerpt = excerptOf(`${filler.repeat(count)}ZZZZZZZZZZZZ${filler.repeat(9)}`, ["ZZZZZZZZZZZZ"]);
			expect(Buffer.byteLength(excerpt)).toBeLessThanOrEqual(2048);
			expect(excerpt.isWellFormed()).toBe(true);
			expect(excerpt).not.toContain("Z");
		}),
		100,
	);
});

test("plain text keeps its words and loses what a terminal would obey", () => {
	expect(plain("\x1b[31mred\x1b[0m\x1b]0;title\x07\rnext\nline\u202E")).toBe("red next\nline ");
	holds(
		fc.property(fc.string({ unit: "binary-ascii" }), (text) => {
			expect(oneLine(text)).not.toMatch(/\p{Cc}/u);
		}),
	);
});
