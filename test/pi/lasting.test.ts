// Faults that come on every request.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { blank, done, hang, shell, wrongKey } from "../../harness/replies.ts";
import { COMPACTS_EARLY, chain, expectDone, expectFailure, open, resultsIn, rpcWithHistory } from "../support.ts";

const IMPATIENT = { httpIdleTimeoutMs: 1000 };

test("a local server that outlasts pi's idle timeout gets twice as long each time, and keeps that", async () => {
	const prime = (request) => ({ ...(resultsIn(request) === 0 ? shell("true") : done), after: sleep(3000) });
	const pi = await open({ models: { prime }, settings: IMPATIENT });
	const result = await pi.print();
	expectDone(result);
	expect([pi.requests.length, result.stderr]).toEqual([4, expect.stringContaining('"httpIdleTimeoutMs": 4000')]);
});

test("a server that was slow only once keeps pi's timeout, and so does a limit of the user's own", async () => {
	const pi = await open({
		models: { prime: [{ ...hang, after: sleep(30_000, 0, { ref: false }) }, done] },
		settings: IMPATIENT,
	});
	expect(await pi.print()).toMatchObject({ code: 0, stderr: expect.not.stringContaining("httpIdleTimeoutMs") });
	const limited = await open({
		models: { prime: () => ({ ...done, after: sleep(1500) }) },
		settings: { retry: { baseDelayMs: 2, provider: { timeoutMs: 1000 } } },
		resilience: { retry: { maxRetries: { transient: 2 } } },
	});
	expectFailure(await limited.print(), "timed out");
});

test("a request that always gets an empty reply from some size on is made smaller", async () => {
	let steps = 0;
	const prime = ({ text, body }) => {
		if (text.length > 100_000) return blank;
		const isTurn = body.tools && !text.includes("Reply with OK");
		return isTurn && steps++ < 6 ? shell(`seq 4500 | tr '\\n' ' '; echo ${steps}`) : done;
	};
	const pi = await open({ models: { prime } });
	expectDone(await pi.print());
	expect(pi.stored("resilience.limit")).toMatchObject([{ isStated: false }]);
});

test("a key that is revoked in mid-run draws six requests", async () => {
	const pi = await open({ models: { prime: [shell("true"), wrongKey] } });
	expectFailure(await pi.print(), "refuses access");
	expect(pi.requests).toHaveLength(1 + 6);
	expect((await pi.print("/retry test 401 Invalid API key")).stdout).toContain("up to 6 requests");
});

const REFUSAL = { text: "Sorry, I cannot assist with that request." };

test.each([
	["is asked for again", [REFUSAL, { text: "The summary." }], {}, ["The summary."]],
	["does not go to the chain", [REFUSAL], {}, []],
	["goes to the chain under onRefusal", [REFUSAL], { onRefusal: true }, ["By the fallback."]],
])("a summary that is a refusal %s", async (_name, replies, more, summaries) => {
	const pi = await open({
		models: { prime: done, spare: { text: "By the fallback." } },
		settings: COMPACTS_EARLY,
		resilience: { fallback: { ...chain("spare").fallback, ...more } },
	});
	const rpc = await rpcWithHistory(pi);
	const before = pi.requests.length;
	pi.provider.scripts.prime = ({ index }) => replies[index - before] ?? replies.at(-1);
	await rpc.send("compact");
	const stored = pi.transcript().flatMap((entry) => (entry.type === "compaction" ? entry.summary : []));
	expect(stored).toEqual(summaries.map((text) => expect.stringContaining(text)));
	expect(stored.join()).not.toContain("Sorry");
});
