import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { KEYS } from "../../harness/keys.ts";
import { done, hang, httpError, noCredit, overload, repeat, shell, spentFor, throttle } from "../../harness/replies.ts";
import { API_KEY } from "../../harness/sandbox.ts";
import { until } from "../../harness/until.ts";
import { chain, held, occurrences, open, said } from "../support.ts";

test("a burst is one live line and then one quiet line, which expands and survives a resume", async () => {
	const pi = await open({ models: { prime: [...repeat(2, throttle()), throttle(2), done] } });
	const screen = await pi.tui();
	await screen.submit("Go.");
	await screen.shows(/⏳ Acme rate limit — retry 3\/100 in \ds · esc to cancel/);
	expect(occurrences(await screen.shows("All done."), "rate limit")).toBe(1);
	expect(screen.written).not.toContain("Too many requests");
	await screen.press(KEYS.ctrl("o"));
	await screen.shows('3× acme/prime, rate limit: 429: {"message":"Too many requests"}');

	const resumed = await pi.tui({ args: ["--continue"] });
	expect(await resumed.shows("All done.")).toMatch(
		/Go\.\s+↻ Recovered after 3 failed attempts, [\d.]+s waited: Acme rate limit\s+All done\./,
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

test("at 40 columns the countdown keeps its time and its key", async () => {
	const screen = await (await open({ models: { prime: throttle(600) } })).tui({}, 40);
	await screen.submit("Go.");
	await screen.shows(/⏳ Acme.*… in (10m|9m \d+s) · esc/);
});

test.each([
	["once", [], undefined],
	["for good", [KEYS.down], ["bolt/spare"]],
])("with no chain, giving up offers the other models, %s", async (_how, keys, saved) => {
	const pi = await open({ models: { prime: noCredit, spare: done } });
	const screen = await pi.tui();
	await screen.submit("Go.");
	await screen.shows(/Go on with another model\?[\s\S]*bolt\/spare · \$3 in/);
	await screen.press(KEYS.down, KEYS.enter);
	await screen.shows("Just this once");
	await screen.press(...keys, KEYS.enter);
	await screen.shows("All done.");
	expect(JSON.parse(pi.read("agent/resilience.json") ?? "{}").fallback?.chain).toEqual(saved);
});

test("with a spent quota and no chain, the offer names the reset and waits for it", async () => {
	const pi = await open({ models: { prime: [spentFor(7200), done] } });
	const screen = await pi.tui();
	await screen.submit("Go.");
	await screen.shows(/Wait for the reset at .*, in (2h|1h 59m)/);
	await screen.press(KEYS.down, KEYS.enter);
	await screen.shows(/⏳ Acme quota/);
	await screen.submit("/retry now");
	await screen.shows("All done.");
});

test("a key that the provider echoes is not on the screen during the offer", async () => {
	const pi = await open({ models: { anchor: httpError(401, `Wrong key ${API_KEY}`) } });
	const screen = await pi.tui({ model: "cove/anchor" });
	await screen.submit("Go.");
	await screen.shows("None: give up");
	expect(screen.written).toContain("Wrong key [redacted]");
	expect(screen.written).not.toContain(API_KEY);
});

test("declining the offer gives up, rings the bell and hands a follow-up back to the editor", async () => {
	const first = held(noCredit);
	const pi = await open({ models: { prime: first.reply } });
	const screen = await pi.tui();
	await screen.submit("Go.");
	await until(() => pi.requests.length);
	await screen.press("Queued.", KEYS.altEnter);
	first.release();
	await screen.shows("None: give up");
	const before = screen.written.length;
	await screen.press(KEYS.enter);
	await screen.shows(/The quota at Acme is used up[\s\S]*─\nQueued\.\n─/);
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
	await screen.shows(/⏳ Acme quota used up — retry 1 in 1d 3h.* · esc/);
});
