import { join } from "node:path";
import { parse } from "jsonc-parser";
import { expect, test } from "vitest";
import { KEYS } from "../../harness/keys.ts";
import { done, noCredit } from "../../harness/replies.ts";
import { ROOT } from "../../harness/sandbox.ts";
import { chain, open } from "../support.ts";

const saved = (pi) => parse(pi.read("agent/resilience.json")).fallback;

async function openMenu(pi, launch = {}, columns = 100) {
	const screen = await pi.tui(launch, columns);
	await screen.submit("/fallback");
	await screen.shows("→ Main Agent");
	return screen;
}

test("open, search, toggle, reorder, save and reopen", async () => {
	const pi = await open({ models: { prime: noCredit, anchor: done }, resilience: chain("spare:low", "gone/model") });
	const screen = await openMenu(pi);
	await screen.shows(/Primary: acme\/prime ready\s+Chain \(own\):\s+#1 spare:low ready\s+#2 gone\/model unknown model/);
	await screen.press("a");
	await screen.shows(/→ #1 spare:low \[bolt\]\s+#2 gone\/model \[unavailable\]/);
	await screen.shows("200K context · images · $3 in, $15 out per 1M tokens");

	await screen.press("anch", KEYS.enter);
	await screen.shows(/\(unsaved\)[\s\S]*→ #3 anchor \[cove\]/);
	await screen.press(KEYS.altUp, KEYS.altUp, KEYS.escape);
	await screen.shows(/→ #1 anchor \[cove\]\s+#2 spare:low/);
	await screen.press(KEYS.down, KEYS.down, KEYS.enter, KEYS.ctrl("s"));
	expect(await screen.shows("Saved to")).not.toContain("unsaved");
	expect(saved(pi)).toEqual({ chain: ["cove/anchor", "spare:low"] });

	await screen.press(KEYS.escape, "q");
	await screen.hides("Main Agent");
	await screen.submit("Go.");
	await screen.shows("All done.");
	expect(pi.asked).toEqual(["prime", "anchor"]);
	await screen.submit("/fallback");
	await screen.shows(
		/Primary: acme\/prime cooling down for \d+s \(quota used up\)\s+Chain \(own\):\s+#1 cove\/anchor ready/,
	);
});

test("the bulk keys follow the filter and the user's own bindings", async () => {
	const pi = await open({ files: { "agent/keybindings.json": { "app.models.enableAll": "ctrl+e" } } });
	const screen = await openMenu(pi);
	await screen.press(KEYS.enter);
	await screen.shows("Ctrl+E all");
	await screen.press(KEYS.ctrl("p"));
	await screen.shows(/#1 prime \[acme\]\s+#2 twin/);
	await screen.press("bolt", KEYS.ctrl("e"));
	await screen.shows("6 enabled");
	await screen.press(KEYS.escape, "acme", KEYS.ctrl("x"), KEYS.ctrl("s"));
	await screen.shows("Saved to");
	expect(saved(pi).chain.toSorted()).toEqual(["bolt/large", "bolt/small", "bolt/spare", "bolt/textual"]);
});

test("closing asks before it loses edits, and a failed save keeps them", async () => {
	const pi = await open();
	const screen = await openMenu(pi);
	await screen.press("a", "spare", KEYS.enter, KEYS.escape, KEYS.escape, "q");
	await screen.shows("Discard unsaved changes?");
	pi.write("agent/resilience.json", "{ broken");
	await screen.press("n", "s");
	expect(await screen.shows(/Not saved[\s\S]*not\s+valid\s+JSON/)).toMatch(/unsaved[\s\S]*#1 bolt\/spare/);
	await screen.press(KEYS.escape, "y");
	await screen.hides("Main Agent");
	expect(pi.read("agent/resilience.json")).toBe("{ broken");
});

test("a trusted project that owns a fallback file is updated in place", async () => {
	const pi = await open({
		files: { "project/.repi/model-fallback.json": '{\n  // ours\n  "fallback_models": ["twin"]\n}\n' },
	});
	const screen = await openMenu(pi, { args: ["--approve"] });
	await screen.press("a", "spare", KEYS.enter, KEYS.ctrl("s"));
	await screen.shows("Saved to");
	expect(pi.read("project/.repi/model-fallback.json")).toMatch(
		/\/\/ ours\s+"fallback_models": \[\s+"twin",\s+"bolt\/spare"/,
	);
	expect(pi.read("agent/resilience.json")).toBeUndefined();
});

test("subagents are listed afresh, and each can have its own chain or inherit again", async () => {
	const pi = await open({
		extensions: [ROOT, join(ROOT, "node_modules/@tintinweb/pi-subagents")],
		resilience: chain("spare"),
		files: {
			"agent/agents/critic.md":
				"---\ndescription: Finds fault\nmodel: cove/anchor\nfallbackModels: twin\n---\nBe harsh.",
			"agent/agents/bad.md": "---\nname: [\n---\n",
			"project/.pi/agents/stranger.md": "---\ndescription: Untrusted\n---\n",
		},
	});
	const screen = await openMenu(pi);
	expect(
		await screen.shows(
			/general-purpose[\s\S]*Explore[\s\S]*Plan[\s\S]*critic +user · Finds fault[\s\S]*bad\.md is skipped/,
		),
	).not.toContain("stranger");
	await screen.press(KEYS.up);
	await screen.shows(/Primary: cove\/anchor ready\s+Chain \(own, from its agent file\):\s+#1 twin/);
	await screen.press(KEYS.up);
	await screen.shows(/inherited from Main Agent\):\s+#1 spare/);
	await screen.press("a", KEYS.ctrl("x"), KEYS.escape, "s");
	await screen.shows(/Chain \(own\): no fallback[\s\S]*Saved to/);
	expect(saved(pi)).toEqual({ chain: ["spare"], agents: { Plan: [] } });
	await screen.press("i", "s");
	await screen.shows(/inherited[\s\S]*Saved to/);
	expect(saved(pi).agents).toEqual({});

	pi.write("agent/agents/newcomer.md", "Hello.");
	await screen.press("q");
	await screen.submit("/fallback");
	await screen.shows("newcomer");
});

test("for pi-subagents the menu names its built-ins, the setting that loads us, and the limit of a pinned agent", async () => {
	const pi = await open({
		extensions: [ROOT, join(ROOT, "node_modules/pi-subagents")],
		files: { "agent/agents/pinned.md": "---\nname: pinned\ndescription: d\nmodel: acme/twin\n---\n" },
	});
	const screen = await openMenu(pi);
	await screen.press(KEYS.up);
	await screen.shows(/scout[\s\S]*→ pinned[\s\S]*subagents\.defaultSubagentOnlyExtensions[\s\S]*only\s+retries/);
});

test.each(["dark", "light"])("the %s theme fits 40 columns, wide characters and a resize", async (theme) => {
	const name = `模型/${"很长".repeat(20)}`;
	const pi = await open({ settings: { theme }, resilience: chain(name, "spare") });
	const screen = await openMenu(pi, {}, 40);
	await screen.press("a");
	await screen.shows(/\n→ #1 模型\/(很长)+很?… \[unavailable\]\n {2}#2 spare \[bolt\]\n/);
	screen.resize(120, 40);
	await screen.shows(`→ #1 ${name} [unavailable]`);
});
