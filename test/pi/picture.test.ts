import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { takePicture } from "../../harness/picture.ts";
import { ROOT } from "../../harness/sandbox.ts";

/** Times, counts and the spinner differ between runs. */
const wordsIn = (svg) => svg.replace(/<[^>]*>|[\d.]+(?:m?s|k)?/g, " ").match(/[a-z/]+/gi);

test("the README's picture says what the TUI says; `npm run picture` makes it anew", async () => {
	expect(wordsIn((await takePicture()).svg)).toEqual(wordsIn(readFileSync(join(ROOT, "docs/screen.svg"), "utf8")));
});
