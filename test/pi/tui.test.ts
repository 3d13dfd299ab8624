import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { KEYS } from "../../harness/keys.ts";
import { done, hang, httpError, noCredit, overload, repeat, shell, spentFor, throttle } from "../../harness/replies.ts";
import { API_KEY } from "../../harness/sandbox.ts";
import { until } from "../../harness/until.ts";
import { chain, held, occurrences, open, said } from "../support.ts";

test("a recovery is one live line and then one quiet line, which expands and survives a resume", async () => {
	const pi = await open({ models: { prime: [...repeat(2, throttle()), throttle(2), done] } });
	const screen = await pi.tui();
	await screen.submit("Go.");
	await screen.shows(/⏳ Acme rate limit — retry 3\/100 in \ds · esc to cancel/);
	expect(occurrences(await screen.shows("↻ Recovered"), "rate limit")).toBe(1);
	expect(screen.written).not.toContain("Too many requests");
	await screen.press(KEYS.ctrl("o"));
	await screen.shows('3× acme/prime, rate limit: 429: {"message":"Too many requests"}');

	const resumed = await pi.tui({ args: ["--continue"] });
	expect(await resumed.shows("All done.")).toMatch(
		/Go\.\s+All done\.\s+↻ Recovered after 3 failed attempts, [\d.]+s waited: Acme rate limit/,
	);
});

test("Esc ends a wait, and /retry now resumes with no new message", async () => {
	const pi = await open({ models: { prime: [throttle(600), done] } });
	const screen = await pi.tui();
	await screen.submit("Go.");
	await screen.shows("esc to cancel");
	await screen.press(KEYS.escape);
	expect(await screen.shows("↻ Cancelled after 1 failed attempt")).not.toContain("⏳");
	expect(pi.requests).toHaveLength(1);
	await screen.submit("/retry now");
	await screen.shows("All done.");
	expect(said(pi.requests[1])).toEqual(["user: Go."]);
});

test("a tool call that broke off is closed, never run, and asked for again before a follow-up", async () => {
	const pi = await open({
		models: { prime: [throttle(1), { ...shell("echo ran > ran"), ending: "drop" }, overload, done] },
	});
	const screen = await pi.tui();
	await screen.submit("Go.");
	await screen.shows("esc to cancel");
	await screen.press("Next.", KEYS.altEnter);
	expect(await screen.shows(/All done\.[\s\S]*All done\./)).toContain("Call cancelled before it ran");
	expect(screen.text).not.toContain("/bug");
	expect(pi.read("project/ran")).toBeUndefined();
	expect(pi.requests.slice(3).map(said)).toEqual([["user: Go."], ["user: Go.", "assistant: All done.", "user: Next."]]);
});

test("the queue and the draft survive a stall", async () => {
	const pi = await open({ models: { prime: [hang, done] }, resilience: { stall: { timeoutMs: 2000 } } });
	const screen = await pi.tui();
	await screen.submit("Go.");
	await until(() => pi.requests.length);
	await screen.press("Queued.", KEYS.altEnter, "my draft");
	const text = await screen.shows(/All done\.[\s\S]*All done\./);
	expect(pi.requests.slice(1).map(said)).toEqual([
		["user: Go."],
		["user: Go.", "assistant: All done.", "user: Queued."],
	]);
	expect(text).toMatch(/─\nmy draft\n─/);
	expect(text).not.toContain("aborted");
});

test("the primary returns after /reload, and a file that broke keeps its last good values", async () => {
	const pi = await open({
		models: { prime: [throttle(2), done], spare: done },
		resilience: { fallback: { chain: ["spare"], patienceMs: 0 } },
	});
	const screen = await pi.tui();
	await screen.submit("Go.");
	await screen.shows(
		/Switched to bolt\/spare: rate limit on acme\/prime[\s\S]*All done\.[\s\S]*↪ fallback bolt\/spare/,
	);
	pi.write("agent/resilience.json", "{ broken");
	await screen.submit("/reload");
	await screen.shows(/last\s+good\s+values[\s\S]*Reloaded[\s\S]*↪ fallback bolt\/spare/);
	await sleep(2000);
	await screen.submit("More.");
	await screen.shows(/Back on acme\/prime[\s\S]*All done\./);
	expect(pi.asked).toEqual(["prime", "spare", "prime"]);
});

test("a new session does not take the fallback for its primary", async () => {
	const pi = await open({ models: { prime: noCredit, spare: done }, resilience: chain("spare") });
	const screen = await pi.tui();
	await screen.submit("Go.");
	await screen.shows("All done.");
	await screen.submit("/new");
	await screen.shows("New session");
	await screen.submit("/fallback status");
	await screen.shows("Primary: acme/prime");
});

test("Tab completes a subcommand, and nothing after it", async () => {
	const pi = await open();
	const screen = await pi.tui();
	await screen.press("/retry", " ", "r", "e");
	await screen.shows("Read every settings file again");
	await screen.press(KEYS.tab);
	await screen.shows("/retry reload");
	await screen.press(" ");
	await screen.hides("Read every settings file again");
	await screen.press(KEYS.enter);
	await screen.shows("Settings reloaded");
});

test("the debug log goes to a capped file that /retry names", async () => {
	const pi = await open({
		models: { prime: [overload, done] },
		resilience: { debug: true },
		files: { "agent/resilience/debug.log": "x".repeat(600_000) },
	});
	const screen = await pi.tui();
	await screen.submit("Go.");
	await screen.shows("All done.");
	await screen.submit("/retry");
	await screen.shows("debug.log");
	expect(pi.read("agent/resilience/debug.log")).toMatch(/^[^x].*active[\s\S]*HTTP 503/);
	expect(screen.written).not.toContain("HTTP 503");
});

test("at 40 columns the countdown keeps its cause, its time and its key", async () => {
	const screen = await (await open({ models: { prime: throttle(600) } })).tui({}, 40);
	await screen.submit("Go.");
	await screen.shows(/⏳ rate limit · (10m|9m \d+s) · esc/);
});

test.each([
	["until the primary is back", [], undefined],
	["for good", [KEYS.down], ["bolt/small"]],
])("with no chain, a stopped run names /fallback next, which goes on with a model %s", async (_how, keys, saved) => {
	const pi = await open({ models: { prime: noCredit, small: done } });
	const screen = await pi.tui({}, 80);
	await screen.submit("Go.");
	expect(await screen.shows("/fallback next")).not.toMatch(/which model|out of budget|soon enough/);
	await screen.submit("/fallback next");
	// The cheapest come first, and the spent provider's other model is left out.
	expect(await screen.shows(/bolt\/small · free[\s\S]*bolt\/spare · \$3 in/)).not.toContain("acme/twin");
	await screen.press(KEYS.enter);
	await screen.shows("Until acme/prime is back");
	await screen.press(...keys, KEYS.enter);
	await screen.shows("All done.");
	await screen.submit("More.");
	await until(() => pi.requests.length === 3);
	expect(pi.asked).toEqual(["prime", "small", "small"]);
	expect(JSON.parse(pi.read("agent/resilience.json") ?? "{}").fallback?.chain).toEqual(saved);
});

test("a long wait names /fallback next, takes no typing, and goes on with the model that is chosen", async () => {
	const pi = await open({ models: { prime: throttle(600), "*": done } });
	const screen = await pi.tui({}, 50);
	await screen.submit("Go.");
	await screen.shows(/rate limit.*(10m|9m \d+s)[\s\S]*\/fallback next/);
	await screen.submit("/fallback next");
	await screen.shows("which model");
	await screen.press(KEYS.enter, KEYS.enter);
	await screen.shows("All done.");
	await screen.hides("/fallback next");
});

test("a plan's reset within six hours is waited for, once for each prompt", async () => {
	const pi = await open({ models: { prime: [spentFor(7200), shell("true"), spentFor(7200)] } });
	const screen = await pi.tui({}, 80);
	await screen.submit("Go.");
	await screen.shows(/⏳ .*quota used up.*(2h|1h 59m), at \d+:\d\d/);
	await screen.submit("/retry");
	await screen.shows("Wait for a quota: once, up to 6h.");
	await screen.submit("/retry now");
	await screen.shows(/Stopped[\s\S]*\/retry wait/);
	expect(pi.requests).toHaveLength(3);
});

test.each([
	["a 5xx that states two hours", httpError(503, "Service Unavailable", { "retry-after": "7200" }), {}],
	["a reset in seven hours", spentFor(7 * 3600), {}],
	["a reset beyond quota.maxWaitMs", spentFor(7200), { quota: { maxWaitMs: "1h" } }],
])("%s is not waited for", async (_name, prime, resilience) => {
	const screen = await (await open({ models: { prime }, resilience })).tui();
	await screen.submit("Go.");
	expect(await screen.shows("Stopped")).not.toContain("⏳");
});

test("a key that the provider echoes is not on the screen", async () => {
	const pi = await open({ models: { anchor: httpError(401, `Wrong key ${API_KEY}`) } });
	const screen = await pi.tui({ model: "cove/anchor" });
	await screen.submit("Go.");
	await screen.shows("Stopped");
	expect(screen.written).toContain("Wrong key [redacted]");
	expect(screen.written).not.toContain(API_KEY);
});

test("giving up rings the bell and hands a follow-up back to the editor", async () => {
	const first = held(noCredit);
	const pi = await open({ models: { prime: first.reply } });
	const screen = await pi.tui();
	await screen.submit("Go.");
	await until(() => pi.requests.length);
	await screen.press("Queued.", KEYS.altEnter);
	const before = screen.written.length;
	first.release();
	await screen.shows(/Quota exceeded at Acme[\s\S]*─\nQueued\.\n─/);
	// biome-ignore lint/suspicious/noControlCharactersInRegex: a bell also ends each of the terminal's own commands
	expect(screen.written.slice(before).replace(/\x1b[\]_][^\x07\x1b]*\x07/g, "")).toContain("\x07");
	expect(pi.asked).toEqual(["prime"]);
});

test("the queue and the draft survive a loop", async () => {
	const first = held({ thinking: "Let me check again. ".repeat(1500), ending: "hang" });
	const pi = await open({ models: { anchor: [first.reply, done] } });
	const screen = await pi.tui({ model: "cove/anchor" });
	await screen.submit("Go.");
	await until(() => pi.requests.length);
	await screen.press("Queued.", KEYS.altEnter, "my draft");
	first.release();
	expect(await screen.shows(/All done\.[\s\S]*All done\./)).toMatch(/─\nmy draft\n─/);
	expect(pi.requests.map(({ text }) => text.includes("Queued."))).toEqual([false, false, true]);
});

test("at 80 columns a failover is one line, with its details behind the expand key", async () => {
	const pi = await open({ models: { prime: noCredit, spare: done }, resilience: chain("spare") });
	const screen = await pi.tui({}, 80);
	await screen.submit("Go.");
	expect(await screen.shows("All done.")).toMatch(
		/Go\.\s+↻ Switched to bolt\/spare: quota used up on acme\/prime\.\s+All done\./,
	);
	await screen.press(KEYS.ctrl("o"));
	await screen.shows(/Your balance is empty[\s\S]*\$3 in, \$15 out/);
});

test("at 80 columns the waiting line keeps its cause, its time and its key", async () => {
	const pi = await open({ models: { prime: spentFor(100_000) } });
	const screen = await pi.tui({ args: ["--keep-trying", "48h"] }, 80);
	await screen.submit("Go.");
	await screen.shows(/⏳ .*quota used up.*1d 3h, at .* · esc/);
});

test("the short recoveries of a prompt share one line at its end", async () => {
	const prime = ({ index }) => (index % 2 === 0 ? throttle() : index < 6 ? shell(`true ${index}`) : done);
	const screen = await (await open({ models: { prime } })).tui({}, 80);
	await screen.submit("Go.");
	const text = await screen.shows(/All done\.\s+↻ Recovered 4 times.*: Acme rate limit/);
	expect(occurrences(text, "↻")).toBe(1);
});

test.each([80, 50])("at %i columns, a repair's line names the key for its lasting fix", async (columns) => {
	const prime = ({ body }) => ("store" in body ? httpError(400, "Unknown parameter: 'store'") : done);
	const screen = await (await open({ models: { prime } })).tui({}, columns);
	await screen.submit("Go.");
	await screen.shows(/↻ Repaired for .* ctrl\+o: lasting fix/);
});

test("the start screen names the extension", async () => {
	const screen = await (await open({ settings: { quietStartup: false } })).tui();
	await screen.shows(/\[Extensions\]\s+pi-resilience\s/);
});
