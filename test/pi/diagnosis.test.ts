import { expect, test } from "vitest";
import { DONE, done, httpError, noCredit, repeat, shell } from "../../harness/replies.ts";
import { until } from "../../harness/until.ts";
import { chain, expectDone, expectFailure, held, occurrences, open, resultsIn, said } from "../support.ts";

const mute = (status = 400) => httpError(status, "It did not work out.");
const work = (request) => (resultsIn(request) > 0 ? done : shell("echo x >> ran; echo for$((1))bidden"));
const unless =
	(holds, error = mute()) =>
	(request) =>
		holds(request) ? error : work(request);
const rejected = (pi) => pi.requests.filter(({ reply }) => reply.raw).length;

test("a cure is said once with its setting, lasts through --continue, and is tested again on request", async () => {
	const pi = await open({ models: { prime: unless(({ body }) => "store" in body), twin: work } });
	const first = await pi.print();
	expectDone(first);
	expect(occurrences(first.stderr, "did without store")).toBe(1);
	expect(first.stderr).toContain('"supportsStore": false');
	expect(pi.read("project/ran")).toBe("x\n");
	expect(JSON.stringify(pi.transcript())).not.toContain("Reply with OK");

	const before = rejected(pi);
	expectDone(await pi.print("More.", { args: ["--continue"] }));
	expectDone(await pi.print("More.", { args: ["--continue"], model: "acme/twin" }));
	expect([rejected(pi), "store" in pi.requests.at(-1).body]).toEqual([before, true]);
	pi.provider.scripts.prime = work;
	await pi.print("/retry retest", { args: ["--continue"] });
	expectDone(await pi.print("More.", { args: ["--continue"] }));
	expect(pi.requests.at(-1).body).toHaveProperty("store");
});

test.each([400, 402, 403, 500])(
	"a result that is blocked with a bare %i is withheld, and the transcript keeps it",
	async (status) => {
		const pi = await open({ models: { prime: unless(({ text }) => text.includes("for1bidden"), mute(status)) } });
		expectDone(await pi.print());
		expect(said(pi.requests.at(-1)).at(-1)).toMatch(/^tool: .*withheld/);
		expect(JSON.stringify(pi.transcript())).toContain("for1bidden");
	},
);

test("a dead key that has worked is tried as an outage, and nothing is changed when it is back", async () => {
	const pi = await open({ models: { prime: [shell("true"), ...repeat(5, mute(401)), done] } });
	expectDone(await pi.print());
	expect(pi.requests.at(-1).body).toEqual(pi.requests[1].body);
	expect(pi.stored("resilience.repair")).toEqual([]);
});

test("a key that has never worked costs one request and one control request", async () => {
	const pi = await open({ models: { prime: mute(401) } });
	expectFailure(await pi.print(), "a short request fails the same way");
	expect(pi.requests).toHaveLength(2);
});

test("a prompt that is rejected is named, and reaches no other provider in a probe", async () => {
	const pi = await open({ models: { prime: unless(({ text }) => text.includes("Hush.")) } });
	expectFailure(await pi.print("Hush."), "cannot take the prompt", "It did not work out.");
	expect([pi.read("project/ran"), new Set(pi.asked).size]).toEqual([undefined, 1]);
});

test("a healthy fallback comes first, and the primary is diagnosed once that is spent", async () => {
	const prime = unless(({ body }) => "store" in body);
	const pi = await open({ models: { prime, spare: noCredit }, resilience: chain("spare") });
	expectDone(await pi.print());
	expect(pi.asked.slice(0, 3)).toEqual(["prime", "spare", "prime"]);
});

test("repair.enabled turns it off", async () => {
	const pi = await open({ models: { prime: mute() }, resilience: { repair: { enabled: false } } });
	expectFailure(await pi.print());
	expect(pi.requests).toHaveLength(1);
});

test("a probe shows one live line, and Esc ends it", async () => {
	const pi = await open({ models: { prime: [mute(), mute(), held(done).reply] } });
	const screen = await pi.tui({}, 80);
	await screen.submit("Go.");
	await screen.shows(/Asking Acme what it rejects — test 1 · esc to cancel/);
	await until(() => pi.requests.length === 3);
	await screen.press("\x1b");
	await screen.shows("Cancelled after");
	expect(pi.requests).toHaveLength(3);
});

test("a long text that is cut twice is kept and continued, and a short one is not", async () => {
	const long = { text: "word ".repeat(300), ending: "drop" };
	const pi = await open({
		// The fifth comes after pi alone would have given up, however the jitter falls.
		models: { prime: [...repeat(5, { text: "Hal", ending: "drop" }), long, long, done] },
		settings: { retry: { baseDelayMs: 2 } },
	});
	expect((await pi.print()).stdout).toBe(`${long.text}${DONE}\n`);
	expect(pi.requests.map(({ conversation }) => conversation.length)).toEqual([...repeat(7, 1), 3]);
});

test("a call that the server cannot parse is told to the model once pi alone would have given up", async () => {
	const broken = httpError(500, "Failed to parse tool call arguments as JSON");
	const pi = await open({ models: { prime: [...repeat(4, broken), done] } });
	expectDone(await pi.print());
	expect(pi.requests.map((request) => said(request).at(-1).includes("could not parse"))).toEqual([
		...repeat(4, false),
		true,
	]);
});

test("a filter on the output is retried, and a refusal goes to the chain only if the user says so", async () => {
	const pi = await open({
		models: { prime: [{ text: "Well", ending: "filter" }, done, { ending: "filter" }], spare: done },
		resilience: { fallback: { chain: ["spare"], onRefusal: false } },
	});
	expectDone(await pi.print());
	expectFailure(await pi.print(), "refus");
	pi.write("agent/resilience.json", { fallback: { chain: ["spare"], onRefusal: true } });
	expectDone(await pi.print());
	expect(pi.asked).toEqual([...repeat(4, "prime"), "spare"]);
});
