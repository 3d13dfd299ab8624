import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { run } from "../../harness/commands.ts";
import { KEYS } from "../../harness/keys.ts";
import { blank, DONE, done, hang, http2, noCredit, overflow, repeat, shell, throttle } from "../../harness/replies.ts";
import { ROOT } from "../../harness/sandbox.ts";
import { chain, expectDone, expectFailure, occurrences, open } from "../support.ts";

const NOTICE = "pi's own loop does the retrying";

/** Installs that pi, and a copy of the extension that can find no other. Returns a way to open sandboxes on them. */
function useHost(version: string) {
	const folder = mkdtempSync(join(tmpdir(), "pi-host-"));
	const [host, extension] = [join(folder, "host"), join(folder, "extension")];
	beforeAll(() => {
		// pi 0.80.2 does not start with later versions of its own packages, which its ranges allow.
		const packages = ["coding-agent", "ai", "agent-core", "tui"].map((name) => `@earendil-works/pi-${name}@${version}`);
		run(`npm install --prefix "${host}" --ignore-scripts ${packages.join(" ")}`, folder);
		for (const name of ["extensions", "src", "scripts", "package.json", "package-lock.json"])
			cpSync(join(ROOT, name), join(extension, name), { recursive: true });
		run("npm ci --omit=dev --omit=peer", extension);
		return () => rmSync(folder, { recursive: true });
	});
	return (setup) => open({ host, extensions: [extension], ...setup });
}

describe.each(["0.80.2", "0.80.10"])("pi %s", (version) => {
	const openOnHost = useHost(version);

	test("pi's loop retries with our help, after one notice", async () => {
		const pi = await openOnHost({ models: { prime: [http2, throttle(), done] } });
		const result = await pi.print(["Go.", "More."]);
		expectDone(result);
		expect(occurrences(result.stderr, NOTICE)).toBe(1);
		expect(JSON.stringify(pi.transcript())).toMatch(/⏳ _Acme rate limit — retry 2\/3_/i);
	});

	test("pi's budget is the only one, and the chain is not used", async () => {
		const pi = await openOnHost({ models: { prime: throttle(), spare: done }, resilience: chain("spare") });
		expectFailure(await pi.print(), "429");
		expect(pi.asked).toEqual(repeat(4, "prime"));
	});

	test("the commands answer", async () => {
		const rpc = (await openOnHost({ resilience: chain("spare") })).rpc();
		expect(await rpc.command("/retry")).toContain("through pi's own loop");
		expect(await rpc.command("/retry test 429")).toContain("left to pi's retry");
		expect(await rpc.command("/fallback status")).toContain("#1 bolt/spare");
	});
});

describe.each(["0.87.1", "latest"])("pi %s", (version) => {
	const openOnHost = useHost(version);

	test("throttles, an empty reply, a stall, a truncation and a spent quota are survived", async () => {
		const prime = [...repeat(5, throttle()), shell("true"), blank, hang, noCredit];
		const spare = [{ text: "All ", ending: "limit" }, { text: "done." }];
		const pi = await openOnHost({
			models: { prime, spare },
			resilience: { ...chain("spare"), stall: { timeoutMs: 1500 } },
		});
		const result = await pi.print();
		expectDone(result);
		expect(result.stderr).not.toMatch(new RegExp(`${NOTICE}|fault of its own`));
		expect(pi.asked).toEqual([...repeat(prime.length, "prime"), "spare", "spare"]);
	});

	test("a wait stated in the body or in a header is kept", async () => {
		const pi = await openOnHost({ models: { prime: [{ streamError: "Rate limit; retry in 1s" }, throttle(1), done] } });
		expectDone(await pi.print());
		expect(pi.stored("resilience.attempt").map(({ resetAtMs }) => resetAtMs !== undefined)).toEqual([true, true]);
	});

	test("a failed summary is retried", async () => {
		const prime = [{ text: "word ".repeat(4000) }, overflow, ...repeat(5, throttle()), done];
		const pi = await openOnHost({ models: { prime }, settings: { compaction: { keepRecentTokens: 1 } } });
		expectDone(await pi.print(["Go.", "More."]));
		expect(pi.transcript().filter(({ type }) => type === "compaction")).toHaveLength(1);
	});

	test("in the TUI, Esc ends a wait, /retry now resumes, and the menu saves", async () => {
		const pi = await openOnHost({ models: { prime: [{ streamError: "Rate limit; retry in 60s" }, done] } });
		const screen = await pi.tui();
		await screen.submit("Go.");
		await screen.shows(/retry 1\/100 in .* esc to cancel/);
		await screen.press(KEYS.escape);
		await screen.shows("Cancelled after");
		await screen.submit("/retry now");
		await screen.shows(DONE);
		await screen.submit("/fallback");
		await screen.shows("→ Main Agent");
		await screen.press("a", "spare", KEYS.enter, KEYS.ctrl("s"));
		await screen.shows("Saved to");
		expect(pi.read("agent/resilience.json")).toContain("bolt/spare");
	});
});
