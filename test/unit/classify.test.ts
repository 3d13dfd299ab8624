import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { SAMPLES } from "../../harness/error-samples.ts";
import { classify } from "../../src/failure/classify.ts";
import { MAX_INSPECTED_CHARS } from "../../src/failure/evidence.ts";
import { RULES } from "../../src/failure/rules.ts";
import { UserPatterns } from "../../src/failure/user-patterns.ts";
import { holds, NOW_MS } from "./support.ts";

const ofText = (errorMessage, patterns?) => classify({ errorMessage }, NOW_MS, patterns);
const ALL_SAMPLES = Object.values(SAMPLES).flat();

describe.each(Object.entries(SAMPLES))("%s", (expected, texts) => {
	test.each(texts)("%s", (text) => {
		expect(ofText(text)).toMatchObject({ class: expected });
	});
});

test.each([
	[{ errorMessage: "Hm.", response: { status: 429, headers: {} } }, { class: "rate_limit" }],
	[{ errorMessage: "Hm.", response: { status: 429, headers: { "Retry-After": "900" } } }, { class: "rate_limit" }],
	[{ errorMessage: "Hm.", response: { status: 429, headers: { "Retry-After": "901" } } }, { class: "quota" }],
	[
		{ errorMessage: "Hm.", response: { status: 503, headers: { "x-should-retry": "false" } } },
		{ retryForbidden: true },
	],
	[{ errorMessage: "terminated", response: { status: 200, headers: { "retry-after": "9" } } }, { waitMs: undefined }],
	[{ errorMessage: "I would rather not; try again later.", rawStopReason: "refusal" }, { class: "content_policy" }],
	[{ errorMessage: "Unhandled", rawStopReason: "model_context_window_exceeded" }, { class: "context_overflow" }],
	[
		{
			errorMessage: "Hm.",
			diagnostics: [{ type: "bedrock_response_failure", details: { errorCode: "ServiceQuotaExceededException" } }],
		},
		{ class: "quota" },
	],
	[
		{ errorMessage: "Hm.", diagnostics: [{ type: "provider_transport_failure", details: { status: 401 } }] },
		{ class: "unknown" },
	],
	[{ errorMessage: "Connection error." }, { trait: "unreachable" }],
	[{ errorMessage: "502 connection refused" }, { class: "transient", trait: undefined }],
	[{ errorMessage: "401 Invalid API key" }, { trait: "key_rejected" }],
	[{ errorMessage: "403 Forbidden" }, { trait: undefined }],
	[{ errorMessage: "413 tokens per minute (TPM): Limit 6000, Requested 9000" }, { trait: "over_budget" }],
	[{ errorMessage: "400 decoded body exceeds 1000 bytes" }, { class: "context_overflow", rule: "pi-overflow" }],
	[
		{ errorMessage: "400 status code (no body)", provider: "cerebras" },
		{ class: "context_overflow", rule: "pi-overflow" },
	],
	[{ errorMessage: "Provider returned error" }, { class: "transient", rule: "pi-retryable" }],
])("%j gives %j", (report, expected) => {
	expect(classify(report, NOW_MS)).toMatchObject(expected);
});

test("a user's pattern makes an error transient, but never a quota, an overflow or a refusal", () => {
	const everything = new UserPatterns(["^"], () => {});
	const classesOf = (name) => [...new Set(SAMPLES[name].map((text) => ofText(text, everything).class))];
	for (const name of ["unknown", "invalid_request", "auth"]) expect(classesOf(name)).toEqual(["transient"]);
	for (const name of ["quota", "context_overflow", "content_policy"]) expect(classesOf(name)).toEqual([name]);
});

test("nothing past the inspection limit counts", () => {
	const padded = (length) => `${" ".repeat(length)}insufficient credits`;
	expect(ofText(padded(MAX_INSPECTED_CHARS - 20)).class).toBe("quota");
	expect(ofText(padded(MAX_INSPECTED_CHARS)).class).toBe("unknown");
});

test("rule names are unique", () => {
	expect(new Set(RULES.map(({ name }) => name)).size).toBe(RULES.length);
});

test("every rule decides a sample", () => {
	const deciding = new Set(ALL_SAMPLES.map((text) => ofText(text).rule));
	expect(RULES.map(({ name }) => name).filter((name) => !deciding.has(name))).toEqual([]);
});

test("no input throws, and a stated wait is always positive and finite", () => {
	const fragment = fc
		.tuple(fc.constantFrom(...ALL_SAMPLES), fc.nat(80), fc.nat(80))
		.map(([text, from, length]) => text.slice(from, from + length));
	const text = fc.array(fc.oneof(fragment, fc.string({ unit: "binary" }), fc.json())).map((parts) => parts.join(""));
	const name = fc.constantFrom("retry-after", "retry-after-ms", "date", "ratelimit", "x-quota-snapshot-chat");
	const headers = fc.dictionary(name, fc.oneof(fc.string(), fc.double().map(String)));
	const response = fc.option(fc.record({ status: fc.integer({ min: 100, max: 599 }), headers }), { nil: undefined });
	holds(
		fc.property(fc.record({ errorMessage: text, response }), (report) => {
			const { class: found, waitMs = 1 } = classify(report, NOW_MS);
			expect(Object.keys(SAMPLES)).toContain(found);
			expect(Number.isSafeInteger(waitMs) && waitMs > 0).toBe(true);
		}),
		2000,
	);
});

test("ids, dates and counts never change the class", () => {
	const digits = fc.oneof(fc.constantFrom(400, 401, 402, 403, 404, 413, 429, 500, 503, 529, 1113, 1302), fc.nat());
	const noise = fc
		.tuple(digits, fc.uuid(), fc.date({ min: new Date(0), max: new Date(4e12), noInvalidDate: true }))
		.chain(([number, uuid, date]) =>
			fc.constantFrom(
				`(request id: ${number}${uuid})`,
				`[trace ${uuid}]`,
				`req_${number}`,
				`request_id=${number}`,
				`logged ${date.toISOString()}`,
				`took ${number} ms`,
				`(${number} tokens)`,
				`line ${number}`,
			),
		);
	holds(
		fc.property(fc.constantFrom(...ALL_SAMPLES), noise, (text, extra) => {
			expect(ofText(`${text} ${extra}`).class).toBe(ofText(text).class);
		}),
		5000,
	);
});
