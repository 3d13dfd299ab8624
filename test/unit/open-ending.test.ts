import { expect, test } from "vitest";
import { hasOpenEnding } from "../../src/core/guard/open-ending.ts";

const LEAD =
	"The build fails for two reasons. The cache key leaves out the lockfile, so each run restores old packages, and nobody saw it.\n\n";

test.each([
	"Run this:\n```sh\nnpm test",
	"````md\n```sh\nnpm test\n```",
	"It is **very",
	"Call `npm",
	"| a | b |\n| - | - |\n| 1 | 2",
	"| a | b |\n| - | - |\n| 1 |",
	"Now the second step:",
	"接下来：",
	"First this,",
	"It calls run(",
	"Changed:\n- the key\n-",
	"1. One\n2.",
	"- it restores the",
	"- the key (but not yet",
	`${LEAD}It then restores old`,
])("%j looks cut off", (text) => expect(hasOpenEnding(text)).toBe(true));

test.each([
	"yes",
	"42.",
	"The answer is\n42.",
	"Sorry :(",
	"```sh\nnpm test\n```",
	"```sh\nnpm test```",
	"It matches src/**/x.ts and 2**8",
	"Use the ` key.",
	"It rejects `\\` and `/`.",
	"Done.\n\n***",
	"| a | b |\n| - | - |\n| 1 | 2 |",
	...[
		"- the lockfile",
		"### Blockers: None",
		"> a quote",
		"See https://example.com/a",
		"TASK_COMPLETE",
		"Status: all good",
		"It is in main.ts",
		"DONE",
		"งานเสร็จแล้ว",
	].map((last) => LEAD + last),
])("%j looks whole", (text) => expect(hasOpenEnding(text)).toBe(false));
