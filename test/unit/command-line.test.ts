import "../../harness/sdk.ts";
import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { migrated, missingFlags, repeatedArguments } from "../../src/features/jobs/command-line.ts";
import { resumeCommand } from "../../src/features/jobs/resume-command.ts";

test("a resume repeats what shapes the job, and no prompt or session", () => {
	const kept = ["--system-prompt", "- be brief", "-e", "./a.ts", "--no-skills", "--dry-run"];
	const others = ["-c", "--session-dir", "d", "--max-spend", "1", "-p", "Go.", "@a.md"];
	expect(repeatedArguments([...kept, ...others], true, {})).toEqual(kept);
	expect(repeatedArguments(["--model", "a/b", ...others], true, {})).toEqual([]);
});

test.each([
	[["--db-pass", "horse"], {}, ["--db-pass", { variable: "DB_PASS" }]],
	[["--db-pass", "horse"], { DB_PASS: "horse" }, ["--db-pass", { variable: "DB_PASS" }]],
	[["--path", "src"], { PATH: "/bin" }, ["--path", { variable: "PI_FLAG_PATH" }]],
	[["--token=-x"], {}, [{ variable: "TOKEN", prefix: "--token=" }]],
	[["--tag", "a", "--tag", "b"], {}, ["--tag", { variable: "TAG" }, "--tag", { variable: "PI_FLAG_TAG" }]],
	[["--api-key", "abc"], {}, ["--api-key", { variable: "PI_FLAG_API_KEY" }]],
	[["--system-prompt", "Use pg://a:b@c/d."], {}, ["--system-prompt", { variable: "SYSTEM_PROMPT" }]],
])("of %j, with the environment %j, only the name is stored", (args, env, stored) =>
	expect(repeatedArguments(args, true, env)).toEqual(stored),
);

test.each([
	[["-e", "a.ts"], ["--extension", "./a.ts"], []],
	[["-e", "a.ts", "--model", "a/b"], ["-e", "b.ts"], ["-e"]],
	[["--system-prompt", "A"], ["--system-prompt", "B"], []],
	[["--append-system-prompt", "A", "--no-tools"], [], ["--append-system-prompt", "--no-tools"]],
	[["--db-pass", { variable: "DB_PASS" }], ["--db-pass=other"], []],
	[[{ variable: "KEY", prefix: "--key=" }, "--dry-run"], [], ["--key", "--dry-run"]],
	[migrated(["--system-prompt", "pg://[redacted]@c"]), [], ["--system-prompt"]],
])("of %j, %j lacks %j", (job, current, missing) => expect(missingFlags(job, current)).toEqual(missing));

function argumentsRun(command, env) {
	const line = resumeCommand({ file: "job.jsonl", cwd: "/", agentDir: "/it's", command, flags: [] });
	const script = `pi() { printf '%s\\n' "$PI_CODING_AGENT_DIR" "$@"; }; ${line} || echo refused`;
	return execFileSync("/bin/sh", ["-c", script], { env, encoding: "utf8", stdio: "pipe" }).trim().split("\n");
}

test("the printed command takes withheld values from the environment, and only the key may be missing", () => {
	const command = repeatedArguments(["--db-pass", "x", "--url=x", "--api-key", "x"], true, {});
	const [before, after] = [
		["/it's", "--session", "job.jsonl", "--db-pass", "a $b", "--url=c d"],
		["-p", "/retry now"],
	];
	const env = { DB_PASS: "a $b", URL: "c d" };
	expect(argumentsRun(command, env)).toEqual([...before, ...after]);
	expect(argumentsRun(command, { ...env, PI_FLAG_API_KEY: "k 1" })).toEqual([...before, "--api-key", "k 1", ...after]);
	expect(argumentsRun(command, {})).toEqual(["refused"]);
	expect(argumentsRun(["--system-prompt", "pg://[redacted]@c"], {})).toEqual(["refused"]);
});
