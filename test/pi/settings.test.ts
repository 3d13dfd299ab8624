import { expect, test } from "vitest";
import { blank, done, forbidden, hang, httpError, overload, throttle } from "../../harness/replies.ts";
import { chain, expectDone, expectFailure, occurrences, open } from "../support.ts";

test.each([
	["rateLimit", throttle()],
	["transient", overload],
	["empty", blank],
	["truncated", { text: "Cut", ending: "limit" }],
	["stalled", hang],
])("retry.maxRetries.%s is the budget", async (key, reply) => {
	const pi = await open({
		models: { prime: reply },
		resilience: { retry: { maxRetries: { [key]: 1 } }, stall: { timeoutMs: 1500 } },
	});
	expect((await pi.print()).code).toBe(1);
	expect(pi.requests).toHaveLength(2);
});

test.each([
	[{ resilience: { enabled: false, ...chain("spare") } }],
	[{ resilience: { fallback: { chain: ["spare"], enabled: false } } }],
	[{ resilience: { fallback: { chain: ["spare"], maxRetriesPerTurn: 0 } } }],
	[{ files: { "agent/extensions/repi-model-fallback.json": { enabled: false, fallbacks: ["spare"] } } }],
])("%j turns fallback off", async (setup) => {
	const pi = await open({ models: { prime: forbidden, spare: done }, ...setup });
	expectFailure(await pi.print(), "Forbidden");
	expect(new Set(pi.asked)).toEqual(new Set(["prime"]));
});

test.each([
	[{ "agent/resilience.json": { notify: false } }, 0, 0],
	[{ "agent/resilience.json": { notify: false, fallback: { notify: true } } }, 0, 1],
	[{ "agent/pi-retry.json": { notify: false } }, 0, 1],
	[{ "agent/extensions/repi-model-fallback.json": { notify: false } }, 1, 0],
])("with %j there are %i retry lines and %i switch notices", async (files, retries, switches) => {
	const pi = await open({ models: { prime: overload, spare: done }, files });
	const { stderr } = await pi.print("Go.", { args: ["--fallback", "spare"] });
	expect([occurrences(stderr, "retry 1/"), occurrences(stderr, "Switched")]).toEqual([retries, switches]);
});

test("of pi-retry's files only the first is read: PI_RETRY_CONFIG, the project's, the user's", async () => {
	const files = Object.fromEntries(
		["agent/pi-retry.json", "project/.pi/pi-retry.json", "named.json"].map((path) => [path, { patterns: [path] }]),
	);
	const pi = await open({ files });
	const status = (launch) => pi.rpc(launch).command("/retry");
	expect(await status({ args: ["--no-approve"] })).toContain("Patterns: /agent/pi-retry.json/\n");
	expect(await status({ args: ["--approve"] })).toContain("Patterns: /project/.pi/pi-retry.json/\n");
	for (const path of ["~/named.json", "../named.json"])
		expect(await status({ env: { PI_RETRY_CONFIG: path } })).toContain("Patterns: /named.json/\n");
});

test("the project beats the user, and in one scope our file wins", async () => {
	const pi = await open({
		models: { prime: forbidden, "*": done },
		files: {
			"agent/extensions/repi-model-fallback.json": { fallback_models: ["twin"] },
			"agent/resilience.json": chain("spare"),
			"project/.pi/extensions/repi-model-fallback.json": { fallbackModels: ["large"] },
		},
	});
	const first = async (flag) => (await pi.rpc({ args: [flag] }).command("/fallback")).match(/#1 (\S+)/)[1];
	expect([await first("--no-approve"), await first("--approve")]).toEqual(["bolt/spare", "bolt/large"]);
	pi.write("project/.pi/resilience.json", chain("anchor"));
	expect(await first("--approve")).toBe("cove/anchor");
});

test("an untrusted project is ignored with one notice", async () => {
	const files = {
		"project/.pi/settings.json": {},
		"project/.pi/resilience.json": chain("spare"),
		"project/.pi/pi-retry.json": { patterns: ["."] },
	};
	const pi = await open({ models: { prime: forbidden, spare: done }, files });
	const result = await pi.print();
	expect(occurrences(result.stderr, "not trusted")).toBe(1);
	expect(new Set(pi.asked)).toEqual(new Set(["prime"]));
});

test("a project that pi never asked about sets no budget and no model until it is really trusted", async () => {
	const project = { ...chain("spare"), retry: { maxRetries: { transient: 1, rateLimit: 500 } } };
	const pi = await open({
		models: { prime: overload, spare: done },
		files: { "project/.pi/resilience.json": project },
	});
	expectFailure(await pi.print(), /until you trust this project.*"fallback.chain".*"retry.maxRetries.transient"/);
	expect(new Set(pi.asked)).toEqual(new Set(["prime"]));
	pi.write("agent/trust.json", { [pi.path("project")]: true });
	expectDone(await pi.print());
});

test("each bad value gets one message on stderr, and the rest applies", async () => {
	const text =
		'\uFEFF{\r\n // mine\r\n "retry": { "patterns": ["(", "gremlins"], "maxRetries": { "empty": -1 }, },\r\n "falback": {},\r\n}';
	const pi = await open({
		models: { prime: [httpError(400, "gremlins"), done] },
		files: { "agent/resilience.json": text },
	});
	const result = await pi.print(["Go.", "More."]);
	expectDone(result);
	for (const message of [
		'compiles, not "("',
		'resilience.json: "retry.maxRetries.empty" should be a whole number',
		'Did you mean "fallback"?',
	]) {
		expect(occurrences(result.stderr, message), result.stderr).toBe(1);
	}
});
