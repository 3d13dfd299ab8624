import { once } from "node:events";
import { globSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { done, hang, noCredit, overload, shell, throttle } from "../../harness/replies.ts";
import { seededRandom } from "../../harness/simulation.ts";
import { until } from "../../harness/until.ts";
import { expectDone, expectFailure, jsonLines, open, reported, resultsIn, said } from "../support.ts";

const CONTINUE = { model: null, args: ["--continue"] };
const ALERTS = { alert: { command: "cat >> alerts" } };
const alertsOf = (pi) => jsonLines(pi.read("project/alerts")).map(({ event }) => event);
const outcomes = async (pi) => (await reported(pi)).map(({ outcome }) => outcome);

function start(pi, prompt, launch = {}) {
	const child = pi.node([...pi.piArguments(launch), "-p", prompt], { stdio: "ignore" });
	return { child, exited: once(child, "exit") };
}

async function interrupt(pi, signal, isTime, launch = {}) {
	const { child, exited } = start(pi, "Go.", launch);
	await until(isTime);
	child.kill(signal);
	await exited;
}

test("a job of 50 turns is killed at 20 random moments, and no tool runs twice", { timeout: 240_000 }, async () => {
	const [TURNS, random] = [50, seededRandom(25)];
	let hasBegun = false;
	// The next step follows from the history alone, so a call that the history has lost would be made again.
	const prime = (request) => {
		hasBegun = true;
		const step = resultsIn(request);
		if (random() < 0.15) return random() < 0.5 ? overload : { text: "Let me", ending: "drop" };
		const reply = step < TURNS ? shell(`echo ${step} >> ran; sleep 0.05`) : done;
		return { ...reply, after: sleep(50) };
	};
	const pi = await open({ models: { prime } });
	for (let kills = 0; kills < 20; kills++) {
		hasBegun = false;
		const { child, exited } = kills === 0 ? start(pi, "Go.") : start(pi, "/retry now", CONTINUE);
		await until(() => hasBegun);
		await sleep(300 * random());
		child.kill("SIGKILL");
		expect(await exited).toEqual([null, "SIGKILL"]);
	}
	expectDone(await pi.print("/retry now", CONTINUE));

	const ran = pi.read("project/ran").trim().split("\n");
	const history = said(pi.requests.at(-1));
	const results = history.filter((line) => line.startsWith("tool:"));
	const unsure = results.flatMap((line, step) => (line.includes("may have run") ? String(step) : []));
	expect(new Set(ran).size).toBe(ran.length);
	expect([new Set([...ran, ...unsure]).size, results.length]).toEqual([TURNS, TURNS]);
	expect(history.filter((line) => line.startsWith("user:"))).toEqual(["user: Go."]);
});

test.each(["acme/prime", "cove/anchor"])("on %s, a call with no result may have run, for good", async (model) => {
	const script = () => [shell("echo once >> ran; sleep 3"), done];
	const pi = await open({ models: { prime: script(), anchor: script() } });
	await interrupt(pi, "SIGKILL", () => pi.read("project/ran"), { model });
	expect(await reported(pi)).toMatchObject([{ outcome: "unfinished", failures: 0, model }]);
	for (const prompt of ["/retry now", "More."]) {
		expectDone(await pi.print(prompt, CONTINUE));
		expect(JSON.stringify(pi.requests.at(-1).conversation)).toContain("It may have run");
	}
	expect([pi.read("project/ran"), await outcomes(pi)]).toEqual(["once\n", ["recovered"]]);
});

test("a reply that was cut at its limit just before the kill is continued", async () => {
	const pi = await open({ models: { prime: [{ text: "All ", ending: "limit" }, { text: "done." }] } });
	await pi.print();
	const [file] = globSync("agent/sessions/**/*.jsonl", { cwd: pi.home });
	const lines = pi.read(file).split("\n");
	const kept = lines.slice(0, lines.findIndex((line) => line.includes('"role":"assistant"')) + 1);
	pi.write(file, `${kept.join("\n")}\n{"type":"context_e`);
	expectDone(await pi.print("/retry now", CONTINUE));
	expect(said(pi.requests[2])).toEqual(["user: Go.", "assistant: All ", expect.stringContaining("Continue from")]);
});

test("a finished session is left alone, also where a tool ended the run", async () => {
	const tool = `export default (pi) => pi.registerTool({ name: "submit", label: "s", description: "s",
		parameters: { type: "object", properties: {} }, execute: async () => ({ content: [], terminate: true }) });`;
	const pi = await open({
		models: { prime: [done, { call: { name: "submit", input: {} } }] },
		files: { "agent/extensions/submit.js": tool },
	});
	for (const _ of ["a reply", "a tool"]) {
		await pi.print();
		expect((await pi.print("/retry now", CONTINUE)).code).toBe(0);
	}
	expect([pi.requests.length, await reported(pi)]).toEqual([2, []]);
});

test.each([
	["SIGTERM", throttle(30), (pi) => pi.stored("resilience.attempt").length],
	["SIGHUP", hang, (pi) => pi.requests.length],
	["SIGTERM", shell("touch ran; echo 1 > ran; sleep 30"), (pi) => pi.read("project/ran")],
])("%s leaves a run unfinished, with an alert and its flags (%#)", async (signal, reply, isTime) => {
	const pi = await open({ models: { prime: reply }, resilience: ALERTS });
	const args = ["--keep-trying", "8 hours", "--max-spend", "$5", "--api-key", "never-stored"];
	await interrupt(pi, signal, () => isTime(pi), { args });
	const [{ outcome, resume }] = await reported(pi);
	expect([outcome, alertsOf(pi)]).toEqual(["unfinished", ["unfinished"]]);
	expect(resume).toMatch(
		/jsonl' -e \S+ --model acme\/prime .*API_KEY.* --keep-trying '8 hours' --max-spend '\$5' -p '\/retry now' <\/dev\/null\)$/,
	);
});

test.each([
	["an abort", (rpc) => rpc.send("abort"), "cancelled"],
	["a client that leaves", async () => {}, "unfinished"],
])("over RPC, %s is reported as such", async (_name, act, expected) => {
	const pi = await open({ models: { prime: throttle(30) }, resilience: ALERTS });
	const rpc = pi.rpc();
	await rpc.start();
	await rpc.waiting();
	await act(rpc);
	rpc.child.stdin.end();
	await once(rpc.child, "exit");
	expect([await outcomes(pi), alertsOf(pi).includes("unfinished")]).toEqual([[expected], expected === "unfinished"]);
});

test("the outcome is the latest run's, and a run that sent no request is listed", async () => {
	const pi = await open({ models: { prime: [noCredit, done], twin: throttle(600) } });
	expectFailure(await pi.print());
	expect(await outcomes(pi)).toEqual(["gave_up"]);
	expectDone(await pi.print("/retry now", CONTINUE));
	for (const _ of [1, 2]) expectFailure(await pi.print("Go.", { model: "acme/twin", args: ["--keep-trying", "1s"] }));
	expect(await reported(pi)).toMatchObject([
		{ outcome: "gave_up", failures: 0, model: "acme/twin", error: expect.stringContaining("No request was sent") },
		{ outcome: "gave_up", failures: 1 },
		{ outcome: "recovered" },
	]);
});

test("the text report reaches a slow reader whole", async () => {
	const pi = await open({ models: { prime: noCredit } });
	await pi.print();
	const [file] = globSync("agent/sessions/**/*.jsonl", { cwd: pi.home });
	for (let copy = 1; copy < 1500; copy++) pi.write(`${file}.${copy}.jsonl`, pi.read(file));
	const child = pi.node([...pi.piArguments({}), "-p", "/retry report"], { stdio: ["ignore", "pipe", "ignore"] });
	let text = "";
	for await (const chunk of child.stdout) text += await sleep(100, chunk);
	expect(text.match(/^Gave up at/gm)).toHaveLength(1500);
});

test("toolTimeoutMs ends a command with no timeout of its own, and the model gets its output", async () => {
	const patient = { call: { name: "bash", input: { command: "sleep 1.5; echo built", timeout: 20 } } };
	const pi = await open({
		models: { prime: [shell("echo listening; sleep 50"), patient, done] },
		resilience: { stall: { toolTimeoutMs: "1s" } },
	});
	expectDone(await pi.print());
	expect(said(pi.requests[2]).join()).toMatch(/listening\s+Command timed out after 1 seconds.*built/s);
	expect(pi.requests[1].conversation[1].tool_calls[0].function.arguments).not.toContain("timeout");
});

test("a command that runs for 30 minutes fires an alert, and goes on", async () => {
	const hurry = `export default () => { const set = setTimeout;
		globalThis.setTimeout = (run, ms, ...rest) => set(run, ms === 1_800_000 ? 1000 : ms, ...rest); };`;
	const pi = await open({
		models: { prime: [shell("true"), shell("sleep 2; echo built"), done] },
		resilience: ALERTS,
		files: { "agent/extensions/hurry.js": hurry },
	});
	expectDone(await pi.print());
	expect([alertsOf(pi), said(pi.requests[2]).at(-1)]).toEqual([["long_command"], "tool: built\n"]);
});
