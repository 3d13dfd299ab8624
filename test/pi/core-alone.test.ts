import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { blank, done, httpError, overload, repeat, shell, spentFor, throttle } from "../../harness/replies.ts";
import { chain, expectDone, expectFailure, open } from "../support.ts";

const extensions = [new URL("core-alone.extension.ts", import.meta.url).pathname];

test("with no features, pi retries beyond its own budget, and honours a stated wait", async () => {
	const pi = await open({ extensions, models: { prime: [throttle(1), ...repeat(5, overload), blank, done] } });
	expectDone(await pi.print());
	expect(pi.requests).toHaveLength(8);
	expect(pi.requests[1].atMs - pi.requests[0].atMs).toBeGreaterThanOrEqual(1000);
});

test("with no features, pi falls back, and returns at the reset", async () => {
	const spare = () => ({ ...shell("true"), after: sleep(1200) });
	const pi = await open({ extensions, models: { prime: [spentFor(1), done], spare }, resilience: chain("spare") });
	expectDone(await pi.print());
	expect(pi.asked).toEqual(["prime", "spare", "prime"]);
});

test("with no features, nothing is repaired", async () => {
	const pi = await open({ extensions, models: { prime: [httpError(400, "Unsupported parameter: 'store'"), done] } });
	expectFailure(await pi.print(), "rejected the request");
	expect(pi.requests).toHaveLength(1);
});
