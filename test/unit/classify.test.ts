import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { SAMPLES } from "../../harness/error-samples.ts";
import { WORDING_SAMPLES } from "../../harness/wording-samples.ts";
import { CODES, STATUS_OF_CODE } from "../../src/core/failure/codes.ts";
import { MAX_INSPECTED_CHARS } from "../../src/core/failure/evidence.ts";
import { RULES } from "../../src/core/failure/rules.ts";
import { UserPatterns } from "../../src/core/failure/user-patterns.ts";
import { classOf } from "./class-of.ts";
import { holds } from "./support.ts";

const ALL_SAMPLES = Object.values(SAMPLES).flat();
const PHRASE_SAMPLES = Object.values(WORDING_SAMPLES).flatMap(({ pairs }) => pairs.map(([sample]) => sample));

describe.each(Object.entries(SAMPLES))("%s", (expected, texts) => {
	test.each(texts)("%s", (text) => {
		expect(classOf(text)).toMatchObject({ class: expected });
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
	expect(classOf(report)).toMatchObject(expected);
});

describe.each(CODES)("$name", ({ name, codes, class: expected, trait }) => {
	test("every code decides, whatever the status and the words say", () => {
		for (const code of codes.replaceAll("*", "x").split(/\s+/)) {
			const [number, provider] = code.split(":").reverse();
			const errorMessage = `500 ${provider === "minimax" ? `Try later (${number})` : JSON.stringify({ code: number })}`;
			const found = classOf({ errorMessage, provider });
			expect([code, found.class, found.rule, found.trait, found.doubtful]).toEqual([
				code,
				expected,
				name,
				trait,
				undefined,
			]);
		}
	});
});

test.each(Object.entries(STATUS_OF_CODE))(
	"the code %s stands for a lost %i, but never beats a status",
	(code, status) => {
		const text = JSON.stringify({ type: code });
		expect(classOf(text).class).toBe(classOf(`${status} Hm.`).class);
		expect(classOf(`402 ${text}`).class).toBe(/rate|throttl|exhaust/.test(code) ? "rate_limit" : "quota");
	},
);

test.each([
	['400 {"code":"1002"}', "zai", "auth"],
	['400 {"code":"1002"}', "minimax-cn", "rate_limit"],
	["400 Hm (1002)", "gateway", "rate_limit"],
	['400 {"code":"1113"}', "mistral", "invalid_request"],
	["400 Over the maximum (1008)", "minimax", "invalid_request"],
])("%s from %s is %s", (errorMessage, provider, expected) => {
	expect(classOf({ errorMessage, provider }).class).toBe(expected);
});

test.each([
	["503 Forbidden", "transient"],
	["400 upstream timeout setting", "invalid_request"],
	["503 Insufficient credits; temporarily unavailable", "transient"],
	["429 Limit of requests per minute hit. Paid plans get more a day, and daily quota", "rate_limit"],
	["429 Limit of tokens per minute and per day", "quota"],
	["429 Your account is temporarily restricted by a rate limit", "rate_limit"],
	["403 Daily limit reached. Try again in 20s", "quota"],
	["402 Insufficient credits. Try again in 20s", "quota"],
	["429 The prompt is too long for now", "rate_limit"],
	["429 Invalid API key count", "rate_limit"],
	["401 The connection was closed", "auth"],
	["403 The region is not supported, temporarily", "transient"],
	["400 Provider returned error", "unknown"],
	["501 Hm.", "invalid_request"],
	["408 Hm.", "transient"],
	["410 Hm.", "model_unavailable"],
	["451 Hm.", "auth"],
	["429 tokens per min: Limit 30,000, Requested 30,000", "rate_limit"],
	["429 Request too large for tokens per min limit", "context_overflow"],
])("weighing its evidence, %s is %s", (text, expected) => {
	expect(classOf(text).class).toBe(expected);
});

test.each([
	["500 Insufficient credits", true],
	["429 Your account has been suspended", true],
	["400 Insufficient credits; server error", true],
	["400 Provider returned error", true],
	['429 {"type":"usage_limit_reached"}', undefined],
	["429 Daily limit. Try again in 2h", undefined],
	["503 Overloaded", undefined],
	["429 Quota exceeded", undefined],
])("whether pi's retries are kept for %s: %s", (text, doubtful) => {
	expect(classOf(text).doubtful).toBe(doubtful);
});

test("a user's pattern makes an error transient, but never a quota, an overflow or a refusal", () => {
	const everything = new UserPatterns(["^"], () => {});
	const classesOf = (name) => [...new Set(SAMPLES[name].map((text) => classOf(text, everything).class))];
	for (const name of ["unknown", "invalid_request", "auth"]) expect(classesOf(name)).toEqual(["transient"]);
	for (const name of ["quota", "context_overflow", "content_policy"]) expect(classesOf(name)).toEqual([name]);
});

test("nothing past the inspection limit counts", () => {
	const padded = (length) => `${" ".repeat(length)}insufficient credits`;
	expect(classOf(padded(MAX_INSPECTED_CHARS - 20)).class).toBe("quota");
	expect(classOf(padded(MAX_INSPECTED_CHARS)).class).toBe("unknown");
});

test("rule names are unique", () => {
	expect(new Set(RULES.map(({ name }) => name)).size).toBe(RULES.length);
});

test("every rule decides a sample", () => {
	const deciding = new Set([...ALL_SAMPLES, ...PHRASE_SAMPLES].map((text) => classOf(text).rule));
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
			const { class: found, waitMs = 1 } = classOf(report);
			expect(Object.keys(SAMPLES)).toContain(found);
			expect(Number.isSafeInteger(waitMs) && waitMs > 0).toBe(true);
		}),
		500,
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
			expect(classOf(`${text} ${extra}`).class).toBe(classOf(text).class);
		}),
		2000,
	);
});

test.each([
	["Well, the", "by_chance"],
	["", undefined],
])("a filter after the text %o has the trait %s", (text, trait) => {
	const report = { rawStopReason: "PROHIBITED_CONTENT", content: [{ type: "text", text }] };
	const failure = classOf({ ...report, errorMessage: "Provider stopped with: PROHIBITED_CONTENT" });
	expect([failure.class, failure.trait]).toEqual(["content_policy", trait]);
});
