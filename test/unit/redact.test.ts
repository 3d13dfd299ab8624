import fc from "fast-check";
import { expect, test } from "vitest";
import { excerptOf } from "../../src/failure/redact.ts";
import { oneLine, plain } from "../../src/ui/output.ts";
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

test("an excerpt is whole characters within 2 KB, and the cut never leaves part of the key that was sent", () => {
	holds(
		fc.property(fc.constantFrom("x", "é", "限", "🙂"), fc.integer({ min: 480, max: 2100 }), (filler, count) => {
			const excerpt = excerptOf(`${filler.repeat(count)}ZZZZZZZZZZZZ${filler.repeat(9)}`, ["ZZZZZZZZZZZZ"]);
			expect(Buffer.byteLength(excerpt)).toBeLessThanOrEqual(2048);
			expect(excerpt.isWellFormed()).toBe(true);
			expect(excerpt).not.toContain("Z");
		}),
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
