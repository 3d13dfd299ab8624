import { expect, test } from "vitest";
import { noisePng } from "../../harness/png.ts";
import { done, httpError, noCredit, shell } from "../../harness/replies.ts";
import { chain, expectDone, expectFailure, occurrences, open, read, resultsIn } from "../support.ts";

const shots = Object.fromEntries([0, 1, 2, 3].map((seed) => [`project/${seed}.png`, noisePng(seed)]));
const shown = ({ text }) => [0, 1, 2, 3].filter((seed) => text.includes(noisePng(seed).toString("base64")));
const viewer = (request) => (resultsIn(request) < 4 ? read(`${resultsIn(request)}.png`) : done);
const rejections = (pi) => pi.requests.filter(({ reply }) => reply.raw).length;

test("a cure lasts through --continue, only for its provider, and the transcript keeps the originals", async () => {
	const prime = (request) =>
		shown(request).length > 3 ? httpError(400, "At most 3 image(s) may be provided") : viewer(request);
	const pi = await open({ models: { prime, spare: done }, files: shots });
	const first = await pi.print();
	expectDone(first);
	expect(occurrences(first.stderr, "left out the oldest images")).toBe(1);
	expectDone(await pi.print("More.", { args: ["--continue"] }));
	expect([shown(pi.requests.at(-1)), rejections(pi)]).toEqual([[1, 2, 3], 1]);
	expectDone(await pi.print("More.", { model: "bolt/spare", args: ["--continue"] }));
	expect(shown(pi.requests.at(-1))).toEqual([0, 1, 2, 3]);
});

test("an unreadable image is found, and the sound ones that were suspected come back", async () => {
	const prime = (request) => (shown(request).includes(2) ? httpError(400, "Could not process image") : done);
	const pi = await open({ models: { prime }, files: shots });
	expectDone(await pi.print([...Object.keys(shots).map((path) => path.replace("project/", "@")), "Go."]));
	expect(pi.requests.map(shown)).toEqual([
		[0, 1, 2, 3],
		[0, 1, 2],
		[0, 1, 3],
	]);
});

test("repairs combine on a fallback, and one that does not help is undone", async () => {
	const spare = ({ body }) => {
		if ("store" in body) return httpError(400, "Unknown parameter: 'store'.");
		return body.max_completion_tokens > 2000 ? httpError(400, "max_tokens is too large: at most 2000") : done;
	};
	const pi = await open({
		models: {
			prime: [httpError(400, "Unknown parameter: 'store'."), noCredit],
			spare,
			twin: [httpError(400, "Unknown parameter: 'store'.")],
		},
		resilience: chain("spare"),
	});
	expectDone(await pi.print());
	expect(pi.stored("resilience.repair")).toMatchObject([
		{ repair: "optional-parameter", scope: "bolt/spare" },
		{ repair: "output-cap" },
	]);
	await pi.print(["Go.", "More."], { model: "acme/twin", args: ["--fallback", ""] });
	const sent = pi.requests.filter(({ model }) => model === "twin").map(({ body }) => "store" in body);
	expect(sent.slice(0, 2)).toEqual([true, false]);
	const turns = pi.requests.filter(({ model, body }) => model === "twin" && body.tools);
	expect(turns.find(({ text }) => text.includes("More.")).body).toHaveProperty("store");
});

test("stale reasoning goes, and new reasoning stays", async () => {
	const stale = httpError(400, "Invalid `signature` in `thinking` block");
	const thought = (thinking) => ({ ...shell("true"), thinking });
	const pi = await open({ models: { anchor: [thought("Old thought."), stale, thought("New thought."), done] } });
	expectDone(await pi.print("Go.", { model: "cove/anchor" }));
	expect(["Old thought.", "New thought."].map((part) => pi.requests[3].text.includes(part))).toEqual([false, true]);
});

test("Gemini 3 gets the placeholder signature with its first request", async () => {
	const chunk = { candidates: [{ content: { role: "model", parts: [{ text: "All done." }] }, finishReason: "STOP" }] };
	const answer = {
		raw: { status: 200, body: `data: ${JSON.stringify(chunk)}\n\n` },
		headers: { "content-type": "text/event-stream" },
	};
	const pi = await open({
		models: { prime: [shell("true"), noCredit], "*": answer },
		resilience: chain("gem/gemini-3-pro"),
	});
	const gem = {
		api: "google-generative-ai",
		baseUrl: pi.provider.url,
		apiKey: "key",
		models: [{ id: "gemini-3-pro" }],
	};
	pi.write("agent/models.json", { providers: { ...JSON.parse(pi.read("agent/models.json")).providers, gem } });
	expectDone(await pi.print());
	expect(pi.requests[2].text).toContain('"thoughtSignature":"skip_thought_signature_validator"');
});

test("repair.enabled turns repairs off, and /retry test names them", async () => {
	const error = "400 Unknown parameter: 'store'";
	const pi = await open({ models: { prime: httpError(400, error) } });
	expect(await pi.rpc().command(`/retry test ${error}`)).toContain("optional-parameter");
	pi.write("agent/resilience.json", { repair: { enabled: false } });
	expectFailure(await pi.print(), "store");
	expect(pi.requests).toHaveLength(1);
});
