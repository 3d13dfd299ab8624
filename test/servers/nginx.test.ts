import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { freePort } from "../../harness/daemon.ts";
import { accessLog, nginxBefore, nginxBlocking } from "../../harness/nginx.ts";
import { noisePng } from "../../harness/png.ts";
import { DONE, done, shell } from "../../harness/replies.ts";
import { until } from "../../harness/until.ts";
import { runTogether, toolsThenDone } from "../../harness/workers.ts";
import { expectDone, expectFailure, held, open, read, resultsIn } from "../support.ts";

const DEFAULT_BACKOFF = { retry: {} };
const rejections = (pi) => accessLog(pi).filter(({ status }) => status >= 400).length;
const classesIn = (pi) => [...new Set(pi.stored("resilience.attempt").map((attempt) => attempt.class))];

/** Three requests, each of which takes this long. */
const threeRequests = (eachMs) => (request) => ({
	...toolsThenDone(request, 3),
	after: sleep(eachMs),
});

async function expectAllDone(pi, count) {
	await runTogether(pi, count);
	expect(pi.requests.filter(({ reply }) => reply.text === DONE)).toHaveLength(count);
}

describe.each([
	[503, "transient"],
	[429, "rate_limit"],
])("limits that answer %i", (status, expected) => {
	test.each([1, 3])("%i pi finish behind limit_req", async (count) => {
		const pi = await open({ models: { prime: threeRequests(0) }, settings: DEFAULT_BACKOFF });
		await nginxBefore(pi, `limit_req zone=rate; limit_req_status ${status};`, { rate: "1r/s" });
		await expectAllDone(pi, count);
		expect(classesIn(pi)).toEqual([expected]);
		// A 503 teaches no pace. Each answer wakes every worker, and two probes fit in the second that follows.
		const perAnswer = status === 503 ? count + 2 : 3;
		expect(rejections(pi)).toBeLessThanOrEqual(perAnswer * pi.requests.length);
	});

	test.each([1, 3])("%i pi finish behind limit_conn", async (count) => {
		const pi = await open({ models: { prime: threeRequests(600) }, settings: DEFAULT_BACKOFF });
		await nginxBefore(pi, `limit_conn crowd 1; limit_conn_status ${status};`);
		await expectAllDone(pi, count);
		expect(classesIn(pi)).toEqual(count > 1 ? [expected] : []);
		expect(rejections(pi)).toBeLessThanOrEqual(2 * pi.requests.length);
	});
});

test("three pi that are told of limit_conn never meet it", async () => {
	const pi = await open({ models: { prime: threeRequests(300) }, resilience: { pace: { acme: { maxInFlight: 1 } } } });
	await nginxBefore(pi, "limit_conn crowd 1;");
	await expectAllDone(pi, 3);
	expect(rejections(pi)).toBe(0);
});

test("a 502 page is retried, and giving up shows its title without the markup", async () => {
	const pi = await open({ resilience: { retry: { maxRetries: { transient: 4 } } } });
	await nginxBefore(pi, "", { upstream: `http://127.0.0.1:${await freePort()}` });
	const result = await pi.print();
	expectFailure(result, "keeps failing (HTTP 502).\nBad Gateway\n");
	expect([rejections(pi), result.stderr.includes("<")]).toEqual([5, false]);
});

test("a 504 page is retried", async () => {
	const pi = await open({ models: { prime: [held(done).reply, done] } });
	await nginxBefore(pi, "proxy_read_timeout 1s;");
	expectDone(await pi.print());
	expect(pi.stored("resilience.attempt")).toMatchObject([{ class: "transient", status: 504 }]);
});

test("a session of screenshots finishes behind client_max_body_size 1m, and meets no later 413", async () => {
	const shots = Array.from({ length: 8 }, (_, seed) => noisePng(seed, 480));
	const prime = (request) => (resultsIn(request) < shots.length ? read(`${resultsIn(request)}.png`) : done);
	const pi = await open({
		models: { prime },
		files: Object.fromEntries(shots.map((png, at) => [`project/${at}.png`, png])),
	});
	await nginxBefore(pi, "client_max_body_size 1m;");
	expectDone(await pi.print());
	expectDone(await pi.print("More.", { args: ["--continue"] }));
	expect(pi.stored("resilience.attempt")).toMatchObject([{ status: 413, repair: "request-too-large" }]);
	expect(pi.requests.at(-1).text).toContain(shots.at(-1).toString("base64"));
});

test("a 413 page for a prompt that no repair can shrink ends the run with its cause", async () => {
	const pi = await open({ models: { prime: done } });
	await nginxBefore(pi, "client_max_body_size 1k;");
	expectFailure(await pi.print(), "too large for Acme (HTTP 413)");
});

test("a restart in mid-stream loses nothing", async () => {
	const pi = await open({ models: { prime: [{ text: "Hal", ending: "hang" }, done] }, settings: DEFAULT_BACKOFF });
	const nginx = await nginxBefore(pi, "");
	const rpc = pi.rpc();
	await rpc.start();
	await until(() => JSON.stringify(rpc.events).includes("Hal"));
	await nginx.kill();
	await until(() => pi.stored("resilience.attempt").length > 1);
	await nginx.start();
	await rpc.settled();
	expect((await rpc.send("get_last_assistant_text")).data.text).toBe(DONE);
	expect(pi.requests[1].conversation).toEqual(pi.requests[0].conversation);
});

test("a run finishes behind a rule that blocks one string with a bare 403", async () => {
	const prime = (request) => (resultsIn(request) > 0 ? done : shell("echo top-$((1+1))-secret"));
	const pi = await open({ models: { prime }, settings: { retry: {} } });
	await nginxBlocking(pi, "top-2-secret");
	expectDone(await pi.print());
	expect(accessLog(pi).map(({ status }) => status)).toContain(403);
	expect(pi.requests.at(-1).text).toContain("withheld");
});
