import { expect, test } from "vitest";
import { blank, done, http2, httpError, overload, throttle } from "../../harness/replies.ts";
import { FAST } from "../../harness/sandbox.ts";
import { expectDone, expectFailure, open, textOf } from "../support.ts";

const errorsIn = (pi) => pi.transcript().flatMap(({ message }) => (message?.stopReason === "error" ? [message] : []));

test("with driver pi, pi's loop retries, helped by the word and shown with its real budget", async () => {
	const pi = await open({
		models: { prime: [throttle(), http2, done] },
		resilience: { retry: { driver: "pi", append: "timeout" } },
		settings: { retry: { ...FAST.retry, maxRetries: 5 } },
	});
	expectDone(await pi.print());
	expect(errorsIn(pi).map((message) => [textOf(message), message.errorMessage])).toEqual([
		["⏳ _Acme rate limit — retry 1/5_", '429: {"message":"Too many requests"}'],
		["⏳ _Acme temporary error — retry 2/5_", `${http2.streamError} timeout`],
	]);
});

test.each([{ driver: "pi" }, { enabled: false }])(
	"with retry %o, fallback and empty recovery follow once pi gives up",
	async (retry) => {
		const pi = await open({
			models: { prime: overload, spare: [blank, done] },
			resilience: { retry, fallback: { chain: ["spare"] } },
		});
		expectDone(await pi.print());
		expect(pi.asked).toEqual(["prime", "prime", "prime", "prime", "spare", "spare"]);
	},
);

test("with retry off, an error that pi does not know gets no help", async () => {
	const pi = await open({ models: { prime: [http2, done] }, files: { "agent/pi-retry.json": { enabled: false } } });
	expectFailure(await pi.print(), "PROTOCOL_ERROR");
	expect(errorsIn(pi)).toMatchObject([{ errorMessage: http2.streamError }]);
});

test("with driver pi, RPC abort_retry ends the wait", async () => {
	const pi = await open({
		models: { prime: overload },
		resilience: { retry: { driver: "pi" } },
		settings: { retry: { baseDelayMs: 60_000 } },
	});
	const rpc = pi.rpc();
	await rpc.start();
	await expect.poll(() => rpc.events.some(({ type }) => type === "auto_retry_start"), { timeout: 30_000 }).toBe(true);
	await rpc.send("abort_retry");
	await rpc.settled();
	expect(pi.requests).toHaveLength(1);
});

test("a virtual model's router sees the failure, and our chain stays out of it", async () => {
	const router = `export default (pi) => pi.registerVirtualModel({ provider: "virtual", id: "pick", name: "Pick",
		route: (request, ctx) => ({ thinkingLevel: "off", model: ctx.modelRegistry.find("acme", request.failed ? "twin" : "prime") }) });`;
	const pi = await open({
		models: { prime: httpError(400, "connection dropped upstream"), "*": done },
		resilience: { fallback: { chain: ["spare"] } },
		files: { "agent/extensions/router.js": router },
	});
	expectDone(await pi.print("Go.", { model: "virtual/pick" }));
	expect(pi.asked).toEqual(["prime", "twin"]);
});
