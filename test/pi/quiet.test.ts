// Faults that come with status 200.
import { expect, test } from "vitest";
import { DONE, done, noCredit, overload, shell } from "../../harness/replies.ts";
import { until } from "../../harness/until.ts";
import { chain, expectDone, held, occurrences, open, resultsIn, said } from "../support.ts";

const misnamed = (command) => ({ call: { name: "functions.bash", input: { command } } });
const GATE = `export default (pi) => pi.on("tool_call", ({ toolName, input }) =>
	toolName === "bash" && input.command.includes("secret") ? { block: true, reason: "Not allowed." } : undefined);`;

test("a repaired call meets other extensions' checks, is said once, and leaves its original in the transcript", async () => {
	const prime = [misnamed("echo 1 >> ran"), misnamed("echo secret >> ran"), done];
	const pi = await open({ models: { prime }, files: { "agent/extensions/gate.js": GATE } });
	const result = await pi.print();
	expectDone(result);
	expect([
		pi.read("project/ran"),
		occurrences(result.stderr, "Repaired a tool call"),
		said(pi.requests[2]).at(-1),
	]).toEqual(["1\n", 1, "tool: Not allowed."]);
	expect(pi.transcript().flatMap(({ message }) => message?.resilience?.originalCalls ?? [])).toMatchObject([
		{ name: "functions.bash" },
		{ name: "functions.bash" },
	]);
	expect(pi.requests[2].text).not.toContain("functions.bash");
});

test("with repairs off, a spoiled call goes back to the model", async () => {
	const pi = await open({ models: { prime: [misnamed("true"), done] }, resilience: { repair: { enabled: false } } });
	expectDone(await pi.print());
	expect(said(pi.requests[1]).at(-1)).toContain("not found");
});

const OPEN = { text: "Here it is:" };

test.each([
	["goes on", [done], `${OPEN.text}\n${DONE}`, 2],
	["calls a tool", [shell("true"), done], DONE, 3],
	["ends in a colon too", [{ text: "And so:" }], `${OPEN.text}\nAnd so:`, 2],
	["repeats it", [OPEN], OPEN.text, 2],
	["is empty", [{}], OPEN.text, 2],
	["fails", [overload], OPEN.text, 2],
	["meets a spent quota", [noCredit], OPEN.text, 2],
])(
	"a reply that ends in a colon is kept, and continued once by one that %s",
	async (_name, later, answer, requests) => {
		const pi = await open({ models: { prime: [OPEN, ...later], spare: done }, resilience: chain("spare") });
		const { code, stdout } = await pi.print();
		expect([code, stdout, pi.asked]).toEqual([0, `${answer}\n`, Array(requests).fill("prime")]);
		expect(said(pi.requests[1]).slice(1)).toEqual([
			`assistant: ${OPEN.text}`,
			expect.stringContaining("reply with nothing"),
		]);
	},
);

test("a continuation that adds nothing leaves the conversation as pi alone has it", async () => {
	const pi = await open({ models: { prime: [OPEN, overload, done] } });
	const rpc = pi.rpc();
	await rpc.run();
	expect((await rpc.send("get_last_assistant_text")).data.text).toBe(OPEN.text);
	await rpc.run("More.");
	expect(said(pi.requests[2])).toEqual(["user: Go.", `assistant: ${OPEN.text}`, "user: More."]);
});

test.each(["steer", "followUp"])(
	"a reply that ends in a colon is not continued ahead of a queued %s",
	async (streamingBehavior) => {
		const { reply, release } = held(OPEN);
		const pi = await open({ models: { prime: [reply, done] } });
		const rpc = pi.rpc();
		await rpc.start();
		await until(() => pi.requests.length > 0);
		await rpc.send("prompt", { message: "More.", streamingBehavior });
		release();
		await rpc.settled();
		expect(pi.requests.slice(1).map(said)).toEqual([["user: Go.", `assistant: ${OPEN.text}`, "user: More."]]);
	},
);

test("a window that is too tight for pi's threshold is not compacted on every turn", async () => {
	const step = (index) => shell(`seq ${index}000 ${index}${index < 8 ? 900 : "100"} | sed 's/$/ of the log/'`);
	let turns = 0;
	const prime = ({ body }) => (body.tools?.length ? (++turns < 18 ? step(turns) : done) : { text: "A summary." });
	const pi = await open({ models: { prime } });
	const models = JSON.parse(pi.read("agent/models.json"));
	models.providers.acme.models[0].contextWindow = 34_000;
	pi.write("agent/models.json", models);
	const compactions = async (launch) => {
		turns = 0;
		const { stdout } = await pi.print("Go.", { ...launch, args: ["--mode", "json"] });
		expect(resultsIn(pi.requests.findLast(({ body }) => body.tools))).toBeGreaterThan(0);
		return occurrences(stdout, '"firstKeptEntryId"');
	};
	expect(await compactions({})).toBeLessThan(await compactions({ extensions: [] }));
});
