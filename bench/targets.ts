// The speeds that the extension is held to. Each is measured with nothing else running.

import { cpSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { fauxAssistantMessage } from "@earendil-works/pi-ai";
import { SessionManager } from "@earendil-works/pi-coding-agent";
import { run } from "../harness/commands.ts";
import { SAMPLES } from "../harness/error-samples.ts";
import { piReading } from "../harness/pi-reading.ts";
import type { Received } from "../harness/provider.ts";
import { DONE, done, noCredit, type Reply, shell, throttle } from "../harness/replies.ts";
import { type Launch, ROOT, type Sandbox, type Setup } from "../harness/sandbox.ts";
import { until } from "../harness/until.ts";
import { classify } from "../src/core/failure/classify.ts";
import { interleaved, median, ms, type TargetRow as Row, seconds } from "./figures.ts";
import { inSandbox, SETUPS, WITH_CHAIN } from "./setups.ts";

const LONG_RUN_TURNS = 5000;

const probe = (name: string): string => join(import.meta.dirname, "probes", name);

/** So many tool calls, and then the answer. They must differ, or they are a loop. */
function toolRun(calls: number, call: (index: number) => Reply): (request: Received) => Reply {
	return ({ index }) => (index < calls ? call(index) : done);
}

/** A measurement of a run that failed would mean nothing. */
async function answer(sandbox: Sandbox, launch?: Launch): Promise<string> {
	const { stdout, stderr } = await sandbox.print("Go.", launch);
	if (stdout.trim() !== DONE) throw new Error(stderr);
	return stderr;
}

/** From each reply to the request after it. */
function gapsMs(setup: Setup): Promise<number[]> {
	return inSandbox(setup, async (sandbox) => {
		await answer(sandbox);
		return sandbox.requests.slice(1).map(({ atMs }, index) => atMs - Number(sandbox.requests[index]?.repliedAtMs));
	});
}

async function failover(): Promise<Row[]> {
	const rows: Row[] = [];
	for (const [when, latencyMs] of [
		["after 0.5 s", 500],
		["at once", 0],
	] as const) {
		const prime = (): Reply => ({ ...noCredit, after: sleep(latencyMs) });
		const spare = toolRun(6, (index) => shell(`true ${index}`));
		const runs: number[][] = [];
		while (runs.length < 21) runs.push(await gapsMs({ models: { prime, spare }, resilience: WITH_CHAIN }));
		const switchMs = median(runs.map(([first = 0]) => first));
		const turnMs = median(runs.flatMap((gaps) => gaps.slice(1)));
		rows.push([
			`A first request that fails ${when}, to the fallback's request`,
			"2 × a healthy gap",
			`${(switchMs / turnMs).toFixed(1)} ×: ${ms(switchMs)} against ${ms(turnMs)}`,
			switchMs <= 2 * turnMs,
		]);
	}
	return rows;
}

async function statedWait(): Promise<Row[]> {
	const measure = async (): Promise<number> => median(await gapsMs({ models: { prime: [throttle(1), done] } }));
	const waitsMs = (await interleaved(21, [measure])).flat();
	const [first, last] = [Math.min(...waitsMs), Math.max(...waitsMs)];
	const measured = `${ms(median(waitsMs))}; all from ${ms(first)} to ${ms(last)}`;
	return [["Request after a stated wait of 1 s", "1,000 to 1,100 ms", measured, first >= 1000 && last <= 1100]];
}

async function healthyRun(): Promise<Row[]> {
	const setups = [...Object.values(SETUPS), { resilience: WITH_CHAIN }];
	const measure = (setup: Setup): Promise<number> =>
		inSandbox({ ...setup, models: { prime: toolRun(20, (index) => shell(`true ${index}`)) } }, async (sandbox) => {
			await answer(sandbox);
			return Number(sandbox.requests.at(-1)?.atMs) - Number(sandbox.requests[0]?.atMs);
		});
	const [aloneMs = 0, retriesMs = 0, plainMs = 0, chainedMs = 0] = (
		await interleaved(
			31,
			setups.map((setup) => () => measure(setup)),
		)
	).map(median);
	const row = (name: string, oursMs: number): Row => [
		`Healthy 20-tool run, first request to last, ${name}`,
		"1.10 × pi alone",
		`${(oursMs / aloneMs).toFixed(2)} ×: ${ms(oursMs)}; alone ${ms(aloneMs)}, with 100 retries ${ms(retriesMs)}`,
		oursMs <= 1.1 * aloneMs,
	];
	return [row("no settings", plainMs), row("with a chain", chainedMs)];
}

/** The CPU time of the whole process. Each turn calls one tool, and the conversation keeps growing. */
async function longRun(): Promise<Row[]> {
	const measure = (extensions: string[]): Promise<number> =>
		inSandbox({ extensions, settings: { compaction: { enabled: false } } }, async (sandbox) => {
			const catalog = JSON.parse(sandbox.read("agent/models.json") ?? "");
			catalog.providers.acme.models[0].contextWindow = 100_000_000;
			sandbox.write("agent/models.json", catalog);
			sandbox.write("project/note", "x");
			const read = (index: number): Reply => ({ call: { name: "read", input: { path: "note", limit: index + 1 } } });
			sandbox.provider.scripts.prime = toolRun(LONG_RUN_TURNS, read);
			sandbox.provider.keepsBodies = false;
			return Number(
				await answer(sandbox, { env: { NODE_OPTIONS: `--import=${pathToFileURL(probe("cpu-time.ts"))}` } }),
			);
		});
	const [aloneMs, oursMs] = [await measure([]), await measure([ROOT])];
	const measured = `${(oursMs / aloneMs).toFixed(2)} ×: ${seconds(oursMs)} against ${seconds(aloneMs)}`;
	return [["CPU time for 5,000 turns with no compaction", "1.15 × pi alone", measured, oursMs <= 1.15 * aloneMs]];
}

async function startUp(): Promise<Row[]> {
	// As the tarball is installed: under a folder of this name, the entry loads the prebuilt module.
	const installed = join(ROOT, "node_modules", ".cache", "pi-resilience");
	run("npm run bundle", ROOT);
	for (const name of ["package.json", "extensions", "src", "dist"])
		cpSync(join(ROOT, name), join(installed, name), { recursive: true });
	const prebuilt = { extensions: [installed] };
	const setups = [SETUPS["pi alone"], { extensions: [probe("empty.ts")] }, SETUPS["pi-resilience"], prebuilt];
	const measure = (setup: Setup): Promise<number> =>
		inSandbox(setup, async (sandbox) => {
			const beganMs = performance.now();
			await sandbox.rpc().send("get_state");
			return performance.now() - beganMs;
		});
	const [aloneMs = 0, emptyMs = 0, sourceMs = 0, prebuiltMs = 0] = (
		await interleaved(
			61,
			setups.map((setup) => () => measure(setup)),
		)
	).map(median);
	const row = (way: string, oursMs: number): Row => [
		`pi's start, ${way}`,
		"1.22 × pi alone",
		`${(oursMs / aloneMs).toFixed(2)} ×: ${ms(oursMs)}; alone ${ms(aloneMs)}, with an empty extension ${ms(emptyMs)}`,
		oursMs <= 1.22 * aloneMs,
	];
	return [row("from source", sourceMs), row("prebuilt", prebuiltMs)];
}

function healthyTurn(entries: number): Promise<Row> {
	const prime = toolRun(100, (index) => ({ call: { name: "read", input: { path: "note", limit: index + 1 } } }));
	const setup = {
		extensions: [probe("handlers.ts")],
		resilience: WITH_CHAIN,
		models: { prime },
		files: { "project/note": "x" },
	};
	return inSandbox({ ...setup, settings: { compaction: { enabled: false } } }, async (sandbox) => {
		const session = SessionManager.create(sandbox.path("project"), sandbox.path("long"));
		for (let entry = 0; entry < entries; entry += 2) {
			session.appendMessage({ role: "user", content: `Question ${entry}`, timestamp: 0 });
			session.appendMessage(fauxAssistantMessage(`Answer ${entry}`));
		}
		sandbox.provider.keepsBodies = false;
		const turnMs = median(JSON.parse(await answer(sandbox, { args: ["--session", session.getSessionFile() ?? ""] })));
		return [
			`Added to a healthy turn at ${entries.toLocaleString("en")} entries`,
			"0.5 ms",
			ms(turnMs, 2),
			turnMs <= 0.5,
		];
	});
}

async function classifying(): Promise<Row[]> {
	const texts = Object.values(SAMPLES).flat();
	const measure = async (): Promise<number> => {
		const beganMs = performance.now();
		for (const errorMessage of texts) classify({ errorMessage }, 0, piReading);
		return (performance.now() - beganMs) / texts.length;
	};
	const eachMs = median((await interleaved(101, [measure])).flat());
	return [["Classifying an ordinary error", "0.2 ms", ms(eachMs, 2), eachMs <= 0.2]];
}

async function pickerKey(): Promise<Row[]> {
	const measure = (): Promise<number> =>
		inSandbox({ extensions: [probe("picker.ts")] }, async (sandbox) => {
			await (await sandbox.tui()).submit("/probe 2000");
			return Math.max(...JSON.parse(await until(() => sandbox.read("project/keys.json"))));
		});
	const slowestMs = median((await interleaved(7, [measure])).flat());
	return [["The slowest key in the picker, 2,000 models", "16 ms", ms(slowestMs, 1), slowestMs <= 16]];
}

export const TARGETS: (() => Promise<Row[]>)[] = [
	failover,
	statedWait,
	healthyRun,
	longRun,
	startUp,
	async () => [await healthyTurn(500), await healthyTurn(5000)],
	classifying,
	pickerKey,
];
