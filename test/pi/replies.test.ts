import { expect, test } from "vitest";
import { blank, done, shell } from "../../harness/replies.ts";
import { chain, expectDone, expectFailure, occurrences, open, said } from "../support.ts";

test.each([
	["blank", { text: " \n" }],
	["thinking only", { thinking: "Hm." }],
	["a tool stop with no call", { ending: "tool_stop" }],
	["a limit reached while thinking", { thinking: "Hm.", ending: "limit" }],
	["a lower limit reached while thinking", { thinking: "Hm.", ending: "short_limit" }],
])("an empty reply (%s) after a tool is asked again as it was", async (_kind, reply) => {
	const pi = await open({ models: { anchor: [shell("true"), reply, done] } });
	expectDone(await pi.print("Go.", { model: "cove/anchor" }));
	expect(pi.requests[2].conversation).toEqual(pi.requests[1].conversation);
});

test("later retries carry one nudge, which stays once the model has answered it", async () => {
	const pi = await open({ models: { prime: [blank, blank, blank, done] } });
	expectDone(await pi.print(["Go.", "More."]));
	expect(pi.requests.map((request) => occurrences(request.text, "last reply was empty"))).toEqual([0, 0, 1, 1, 1]);
});

test("-p fails when every reply is empty", async () => {
	const pi = await open({ models: { prime: blank } });
	expectFailure(await pi.print(), /reply was empty/);
	expect(pi.requests).toHaveLength(4);
});

test("empty replies lead to the fallback, and mark nothing", async () => {
	const pi = await open({ models: { prime: blank, spare: done }, resilience: chain("spare") });
	expectDone(await pi.print());
	expect(pi.asked).toEqual(["prime", "prime", "prime", "prime", "spare"]);
	expect(pi.read("agent/resilience/health-v1.json")).toBeUndefined();
});

test("a cap of 0 leaves an empty reply alone", async () => {
	const pi = await open({
		models: { prime: blank, spare: done },
		resilience: chain("spare"),
		files: { "agent/retry-model-config.json": { maxRetries: 0 } },
	});
	expect((await pi.print()).code).toBe(0);
	expect(pi.asked).toEqual(["prime"]);
});

test.each(["limit", "short_limit"])(
	"a reply cut at the %s is printed whole, and the model sees each part once",
	async (ending) => {
		const pi = await open({
			models: { prime: [{ text: "Al", ending }, { text: "l do", ending }, { text: "ne." }, done] },
		});
		expectDone(await pi.print());
		expectDone(await pi.print("More.", { args: ["--continue"] }));
		expect(said(pi.requests[3]).filter((line) => line.startsWith("assistant"))).toEqual([
			"assistant: Al",
			"assistant: l do",
			"assistant: ne.",
		]);
		expect(pi.requests[3].conversation.slice(0, 5)).toEqual(pi.requests[2].conversation);
	},
);

test("a reply is continued three times at most, and what there is gets printed", async () => {
	const pi = await open({ models: { prime: ({ index }) => ({ text: `<${index}>`, ending: "limit" }) } });
	expect(await pi.print()).toMatchObject({ code: 1, stdout: "<0><1><2><3>\n" });
});

test("a reply cut short by a full context is left to pi's compaction", async () => {
	const script = ({ index, body }) =>
		!body.tools ? { text: "Summary." } : index === 1 ? { text: "Cut", ending: "short_limit" } : done;
	const pi = await open({ models: { prime: script }, settings: { compaction: { keepRecentTokens: 10 } } });
	expectDone(await pi.print(["word ".repeat(200), "word ".repeat(200)]));
	expect(pi.transcript().filter(({ type }) => type === "compaction")).toHaveLength(1);
	expect(pi.stored("resilience.attempt")).toEqual([]);
});
