import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { done, httpError, shell } from "../../harness/replies.ts";
import { chain, expectDone, expectFailure, open, said } from "../support.ts";

const tokensOf = ({ text }) => Math.round(text.length / 4);
const isSummary = ({ body, text }) => !body.tools?.length && text.includes("summar");
const reached = ({ text }) => Math.max(0, ...Array.from(text.matchAll(/reached-(\d+)/g), ([, step]) => Number(step)));
const log = (step, lines) =>
	shell(`echo ${step} >> ran; seq -f 'line %g of the log' ${lines}; echo reached-$((${step}))`);
const stated = (window) => (request) =>
	httpError(400, `prompt is too long: ${tokensOf(request)} tokens > ${window} maximum`);
const mute = () => httpError(400, "It did not work out.");

/** Works through its steps, within a window that models.json does not know of. */
const worker =
	(steps, window, error = stated(window), step = (n) => log(n, 600)) =>
	(request) => {
		if (tokensOf(request) > window) return error(request);
		if (isSummary(request)) return { text: `So far reached-${reached(request)}.` };
		return reached(request) < steps ? step(reached(request) + 1) : done;
	};
const rejections = (pi) => pi.requests.filter(({ reply }) => reply.raw).length;
const compactions = (pi) => pi.transcript().filter(({ type }) => type === "compaction");
const ranOnce = (pi, steps) =>
	expect(pi.read("project/ran")).toBe(Array.from({ length: steps }, (_, n) => `${n + 1}\n`).join(""));

test("a window far below the listed one is met once, named, and kept to after --continue", async () => {
	const pi = await open({ models: { prime: worker(10, 12_000) } });
	const result = await pi.print("Keep the word juniper.");
	expectDone(result);
	expect(result.stderr).toContain('"contextWindow": 12000 in models.json');
	pi.provider.scripts.prime = worker(20, 12_000);
	expectDone(await pi.print("Go on.", { args: ["--continue"] }));
	expect(rejections(pi)).toBe(1);
	ranOnce(pi, 20);
	expect(said(pi.requests.at(-1))[0]).toContain("Keep the word juniper.");
	expect(pi.stored("resilience.note").filter(({ line }) => line.startsWith("Compacted"))).toHaveLength(
		compactions(pi).length,
	);
});

test("an overflow with no words is found by experiment, and the file lists survive", async () => {
	const step = (n) =>
		n === 1 ? { call: { name: "write", input: { path: "plan.md", content: "reached-1" } } } : log(n, 600);
	const pi = await open({ models: { prime: worker(12, 14_000, mute, step) } });
	expectDone(await pi.print());
	expect(compactions(pi).at(-1).details.modifiedFiles).toEqual(["plan.md"]);
	expect(pi.stored("resilience.repair")).toEqual([]);
});

test("a result that overflows on the first turn keeps its start and end, and can be read whole", async () => {
	const pi = await open({ models: { prime: worker(1, 6000, undefined, (n) => log(n, 1900)) } });
	expectDone(await pi.print("Go.", { env: { TMPDIR: pi.home } }));
	const result = said(pi.requests.at(-1)).at(-1);
	expect(result).toMatch(/^tool: line 1 of.*left out.*reached-1\s*$/s);
	expect(readFileSync(result.match(/\S+\.txt/)[0], "utf8")).toContain("line 950 of");
	expect([compactions(pi), JSON.stringify(pi.transcript()).includes("line 950 of")]).toEqual([[], true]);
	ranOnce(pi, 1);
});

test("a model with room comes before shortening", async () => {
	const models = { prime: worker(1, 6000, undefined, (n) => log(n, 1900)), large: done };
	const pi = await open({ models, resilience: chain("large") });
	expectDone(await pi.print());
	expect(pi.requests.at(-1).text).toContain("line 950 of");
});

test("a summary whose request is too large is made in parts, each with the one before", async () => {
	const pi = await open({ models: { prime: { text: "reached-7 ".repeat(3000) }, twin: worker(0, 9000) } });
	await pi.print(["One.", "Two.", "Three.", "Four."]);
	expectDone(await pi.print("Five.", { model: "acme/twin", args: ["--continue"] }));
	const parts = pi.requests.filter((request) => isSummary(request) && !request.reply.raw);
	expect(parts.length).toBeGreaterThan(3);
	expect(parts.map(({ text }) => text.includes("So far reached-7")).slice(0, 3)).toEqual([false, true, true]);
});

test("a summary that is cut is asked for with less effort, and is never kept", async () => {
	const script = (request) => {
		if (!isSummary(request)) return done;
		return request.body.reasoning_effort === "high" ? { text: "Half a", ending: "limit" } : { text: "Whole." };
	};
	const pi = await open({ models: { prime: script }, settings: { compaction: { keepRecentTokens: 1 } } });
	const rpc = pi.rpc({ args: ["--thinking", "high"] });
	await rpc.run("One.");
	await rpc.run("Two.");
	await rpc.send("compact");
	expect(compactions(pi).map(({ summary }) => [summary.includes("Whole."), summary.includes("Half")])).toEqual([
		[true, false],
	]);
});

test("with compaction off, nothing is compacted and the error gives the sizes", async () => {
	const pi = await open({ models: { prime: worker(10, 12_000) }, settings: { compaction: { enabled: false } } });
	expectFailure(await pi.print(), /about \d+ tokens, and acme\/prime takes 12000: \d+ too many. Compaction is off/);
	expect(compactions(pi)).toEqual([]);
});

test("a prompt that is larger than the window gets both sizes, and a resume does not pass without it", async () => {
	const pi = await open({ models: { prime: worker(0, 12_000) }, files: { "project/big": "word ".repeat(20_000) } });
	expectDone(await pi.print());
	expectFailure(
		await pi.print(["@big", "Read."], { args: ["--continue"] }),
		/prompt is about 2\d{4} tokens, and acme\/prime takes 12000/,
	);
	expectFailure(await pi.print("/retry now", { args: ["--continue"] }), "It stays for a model with room");
	pi.provider.scripts.large = done;
	expectDone(await pi.print("/retry now", { args: ["--continue"], model: "bolt/large" }));
	expect([pi.requests.at(-1).text.length > 100_000, compactions(pi)]).toEqual([true, []]);
});
