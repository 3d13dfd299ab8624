import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { SAMPLES } from "../../harness/error-samples.ts";
import { piReading } from "../../harness/pi-reading.ts";
import { DEFAULT_LIMITS, seededRandom, simulate } from "../../harness/simulation.ts";
import { classOf } from "./class-of.ts";
import { holds } from "./support.ts";

const source = readFileSync(new URL("utils/retry.js", import.meta.resolve("@earendil-works/pi-ai")), "utf8");
const list = source.match(/const RETRYABLE_PROVIDER_ERROR_PATTERN = .*?\n\]\);/s)[0];
/** pi's own patterns, each reduced to a text that it matches. */
const PHRASES = Array.from(list.matchAll(/^ +(".*"),$/gm), ([, literal]) =>
	JSON.parse(literal)
		.replace(/\(\?<?![^)]*\)|\(\?:[^)]*\)\?|^\^/g, "")
		.replace(/\(\?:([^|]*)[^)]*\)/, "$1")
		.replaceAll(".?", " ")
		.replaceAll("\\S+", "host")
		.replaceAll("?", ""),
);

test("pi's list is read whole", () => {
	expect(PHRASES.length).toBeGreaterThan(50);
	expect(PHRASES.filter((phrase) => piReading(phrase) !== "retry")).toEqual([]);
});

test("whatever pi retries is retried as often, unless a code or a stated wait rules that out", async () => {
	const status = fc.constantFrom("", "400 ", "401 ", "402 ", "403 ", "404 ", "413 ", "422 ");
	const beside = fc.constantFrom("", ...Object.values(SAMPLES).flat());
	await holds(
		fc.asyncProperty(status, fc.constantFrom(...PHRASES), fc.oneof(fc.constant(""), beside), async (...parts) => {
			const text = `${parts[0]}${parts[1]} ${parts[2]}`.trim();
			const failure = classOf(text);
			fc.pre(piReading(text) === "retry" && failure.basis !== "code" && failure.waitMs === undefined);
			const models = { "a/1": (nowMs) => (nowMs < 60_000 ? failure : undefined) };
			const scenario = { models, workers: 1, repliesEach: 1, workMs: () => 1, limits: DEFAULT_LIMITS };
			const { requests } = await simulate({ ...scenario, random: seededRandom(1) });
			expect(requests.length, text).toBeGreaterThanOrEqual(4);
		}),
		600,
	);
});
