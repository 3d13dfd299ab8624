import "../../harness/sdk.ts";
import { expect, test } from "vitest";
import { missingFlags, repeatedArguments } from "../../src/features/jobs/command-line.ts";

test("a resume repeats what shapes the job, and no prompt, session or key", () => {
	const kept = ["--system-prompt", "- be brief", "-e", "./a.ts", "--no-skills", "--team", "blue"];
	const others = [
		"--api-key",
		"abc",
		"--gateway-token=xyz",
		"-c",
		"--session-dir",
		"d",
		"--max-spend",
		"1",
		"-p",
		"Go.",
		"@a.md",
	];
	expect(repeatedArguments([...kept, ...others], true)).toEqual(kept);
	expect(repeatedArguments(["--model", "a/b", ...others], true)).toEqual([]);
});

test.each([
	[["-e", "a.ts"], ["--extension", "./a.ts"], []],
	[["-e", "a.ts", "--model", "a/b"], ["-e", "b.ts"], ["-e"]],
	[["--system-prompt", "A"], ["--system-prompt", "B"], []],
	[["--append-system-prompt", "A", "--no-tools"], [], ["--append-system-prompt", "--no-tools"]],
])("of %j, %j lacks %j", (job, current, missing) => expect(missingFlags(job, current)).toEqual(missing));
