// The files in test/released/0.1.0 are as commit c907953 wrote them, in one run of `RUN`.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { blank, DONE, done, shell, spentFor, throttle } from "../../harness/replies.ts";
import { expectDone, jsonLines, occurrences, open, said } from "../support.ts";

const released = (name) => readFileSync(new URL(`../released/0.1.0/${name}`, import.meta.url), "utf8");
const RUN = {
	prime: [throttle(), shell("true"), blank, blank, shell("true"), spentFor(7200)],
	spare: [{ text: "All ", ending: "limit" }, { text: "done." }],
};
const SETTINGS = { "agent/resilience.json": released("resilience.json") };

test("its settings open without a word, and keep their meaning", async () => {
	const pi = await open({ files: SETTINGS });
	const rpc = pi.rpc();
	expect(await rpc.command("/retry")).toContain("rate limit 100, transient 15, empty 4, truncated 3, stalled 2");
	expect(await rpc.command("/fallback status")).toContain("#1 bolt/spare (bolt/spare:high): ready");
	expect([rpc.notices.length, pi.read("agent/resilience.json")]).toEqual([2, released("resilience.json")]);
});

test("its transcript resumes on the primary, with each part said once and its figures whole", async () => {
	const pi = await open({ models: { prime: done }, files: SETTINGS });
	pi.write("session.jsonl", released("session.jsonl").replaceAll("/home/user", pi.home));
	const rpc = pi.rpc({ model: null, args: ["--session", pi.path("session.jsonl")] });
	expect(await rpc.command("/retry stats")).toMatch(
		/acme\/prime +4 +3 +1 .*\n +rate limit +1\n +empty reply +2\n +quota used up +1/,
	);
	await rpc.run("More.");
	const lines = said(pi.requests[0]).join("\n");
	expect([pi.asked, pi.requests[0].body.reasoning_effort]).toEqual([["prime"], "medium"]);
	expect([occurrences(lines, "All "), lines.includes(DONE)]).toEqual([1, false]);
	expect(lines).not.toMatch(/^tool: .*\nuser/m);
});

test("its health file steers a new pi, and keeps its tables", async () => {
	const health = released("health-v1.json");
	const ageMs = Date.now() - JSON.parse(health).cooldowns["acme/prime"].sinceMs - 1000;
	const current = health.replace(/\d{13}/g, (ms) => Number(ms) + ageMs);
	const pi = await open({
		models: { spare: done },
		files: { ...SETTINGS, "agent/resilience/health-v1.json": current },
	});
	expectDone(await pi.print());
	expect(pi.asked).toEqual(["spare"]);
	expect(JSON.parse(pi.read("agent/resilience/health-v1.json"))).toMatchObject({ ...JSON.parse(current), queues: {} });
});

test("the same run publishes the same events, apart from times and wording", async () => {
	const listener = `import { appendFileSync } from "node:fs";
		export default (pi) => pi.events.on("resilience:decision", (event) => appendFileSync("heard", JSON.stringify(event) + "\\n"));`;
	const pi = await open({ models: RUN, files: { ...SETTINGS, "agent/extensions/listener.js": listener } });
	pi.write("agent/resilience.json", released("resilience.json").replace('"empty": 4', '"empty": 3'));
	expectDone(await pi.print());
	const free = { atMs: expect.any(Number), reason: expect.any(String), error: expect.any(String) };
	const expected = released("events.jsonl")
		.trim()
		.split("\n")
		.map((line) => JSON.parse(line, (key, value) => free[key] ?? value));
	expect(jsonLines(pi.read("project/heard"))).toMatchObject(expected);
});

test("its commands and flags are all taken", async () => {
	const rpc = (await open({ files: SETTINGS })).rpc({ args: ["--fallback", "twin", "--resilience-debug"] });
	const commands = {
		retry: ["", "status", "off", "on", "reload", "test 429", "now", "wait", "stats"],
		fallback: ["", "status", "list", "off", "on", "back", "reload"],
		"retry-model-config": ["", "2"],
	};
	for (const [name, subcommands] of Object.entries(commands)) {
		for (const subcommand of subcommands) expect(await rpc.command(`/${name} ${subcommand}`)).toMatch(/^(?!Usage)\w/);
	}
	expect(await rpc.command("/fallback status")).toContain("#1 acme/twin");
	expect(await rpc.command("/retry")).toContain("Debug log");
	expect(await (await open()).rpc({ args: ["--no-resilience"] }).command("/retry")).toContain("Retry is off");
});

test.each([
	["a minute", 60_000, false],
	["a day", 24 * 3_600_000, true],
])(
	"a cure that 0.2.0 or 0.3.0 stored %s ago holds for a term from then, and takes no core tool",
	async (_age, ageMs, isRetested) => {
		const pi = await open({ models: { prime: done } });
		const launch = { args: ["--session", "job.jsonl"] };
		await pi.print("Go.", launch);
		const lines = jsonLines(pi.read("project/job.jsonl"));
		const stored = [
			{ repair: "optional-parameter", edit: ["store"] },
			{ repair: "tool-schema", edit: { read: "omitted" } },
		].map((data, at) => ({
			...{ type: "custom", customType: "resilience.repair", id: `old${at}`, parentId: at ? "old0" : lines.at(-1).id },
			timestamp: new Date(Date.now() - ageMs).toISOString(),
			data: { version: 1, scope: "acme/prime", ...data },
		}));
		pi.write("project/job.jsonl", [...lines, ...stored].map((line) => `${JSON.stringify(line)}\n`).join(""));
		expectDone(await pi.print("More.", launch));
		const { body } = pi.requests[1];
		expect(["store" in body, body.tools.length]).toEqual([isRetested, 4]);
	},
);
