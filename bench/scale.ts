// The parts that must cope with much: the shared store, the report, and the guards on real text.

import { globSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fauxAssistantMessage } from "@earendil-works/pi-ai";
import { SessionManager } from "@earendil-works/pi-coding-agent";
import { run } from "../harness/commands.ts";
import { portsWith } from "../harness/ports.ts";
import type { Received } from "../harness/provider.ts";
import { done, httpError, noCredit, type Reply } from "../harness/replies.ts";
import { finished, ROOT } from "../harness/sandbox.ts";
import { DEFAULT_LIMITS } from "../harness/simulation.ts";
import { newValkey } from "../harness/valkey.ts";
import { DEFAULT_SETTINGS } from "../src/config/settings.ts";
import { withRow } from "../src/core/health/state.ts";
import { HealthStore } from "../src/core/health/store.ts";
import { Recovery } from "../src/core/recovery.ts";
import { objectionTo } from "../src/features/guards/guards.ts";
import { RepetitionWatch } from "../src/features/guards/repetition.ts";
import { healthOn } from "../src/store/health-server.ts";
import { SharedBackend } from "../src/store/shared.ts";
import { Server } from "../src/store/valkey.ts";
import { interleaved, median, ms, type TargetRow } from "./figures.ts";
import { inSandbox, WITH_CHAIN } from "./setups.ts";

const CLIENTS = 64;
const UPDATES_EACH = 10;
const TRANSCRIPTS = 1000;
const CHUNK_CHARS = 64;

async function valkey(): Promise<TargetRow[]> {
	const { daemon, url } = await newValkey("bench");
	await daemon.start();
	const backends: SharedBackend[] = [];
	try {
		while (backends.length < CLIENTS) {
			backends.push(new SharedBackend(healthOn(new Server(url, console.error))));
			await backends.at(-1)?.read();
		}
		const stores = backends.map((backend) => new HealthStore(backend, Date.now));
		const count = (store: HealthStore): Promise<number> =>
			store.transact((health, nowMs) => {
				const strikes = (health.outages.count?.strikes ?? 0) + 1;
				return [withRow(health, "outages", "count", { sinceMs: nowMs, nextAtMs: nowMs, strikes }), strikes];
			});
		const counts = new Set<number>();
		await Promise.all(
			stores.map(async (store) => {
				for (let update = 0; update < UPDATES_EACH; update++) counts.add(await count(store));
			}),
		);
		const lost = CLIENTS * UPDATES_EACH - counts.size;
		const eachMs = median(await pacedRequestsMs(stores));
		return [
			[`Valkey: updates lost, of ${CLIENTS * UPDATES_EACH} by 64 clients at once`, "0", `${lost}`, lost === 0],
			["Valkey: added to a paced request, 64 clients", "2 ms", ms(eachMs, 2), eachMs <= 2],
		];
	} finally {
		await Promise.all(backends.map((backend) => backend.close()));
		await daemon.kill();
	}
}

/** The time in the store for each request: the clients take turns, a little slower than the stated pace. */
async function pacedRequestsMs(stores: HealthStore[]): Promise<number[]> {
	const limits = { ...DEFAULT_LIMITS, pace: { a: { requestsPerMinute: 12_000 } } };
	const target = { provider: "a", model: "1" };
	const choices = { active: target, primary: "a/1", mayReturn: false, candidates: [{ target, contextWindow: 1 }] };
	const timesMs: number[] = [];
	for (const store of Array<HealthStore[]>(5).fill(stores).flat()) {
		const clock = { now: Date.now, random: Math.random, pollMs: 200 };
		const recovery = new Recovery(portsWith({ clock, store, limits: () => limits }, () => choices));
		await sleep(10);
		const beganMs = performance.now();
		const step = await recovery.advance("send", { move: async () => true, sleep: async () => true });
		if (step?.action === "send") await step.permits[0]?.lastWait?.();
		timesMs.push(performance.now() - beganMs);
	}
	return timesMs;
}

function report(): Promise<TargetRow[]> {
	return inSandbox({ models: { prime: noCredit, spare: done }, resilience: WITH_CHAIN }, async (sandbox) => {
		await sandbox.print();
		const [file = ""] = globSync("agent/sessions/**/*.jsonl", { cwd: sandbox.home });
		const filler = `${JSON.stringify({ type: "message", message: { role: "user", content: "word ".repeat(2000) } })}\n`;
		const text = sandbox.read(file) + filler.repeat(100);
		const timed = async (): Promise<[timeMs: number, peakMb: number, sessions: number]> => {
			const env = { NODE_OPTIONS: `--import=${new URL("probes/peak-memory.ts", import.meta.url).href}` };
			const beganMs = performance.now();
			const { stdout, stderr } = await sandbox.print("/retry report json", { env });
			return [performance.now() - beganMs, Number(stderr) / 1024, JSON.parse(stdout).sessions.length];
		};
		const [, leastMb] = await timed();
		for (let copy = 1; copy < TRANSCRIPTS; copy++) sandbox.write(`${file}.${copy}.jsonl`, text);
		const [timeMs, peakMb, sessions] = await timed();
		const measured = `${ms(timeMs)}, and ${Math.round(peakMb - leastMb)} MB more than for one`;
		return [
			[
				"`/retry report` on 1,000 transcripts of 1 MB, whole process",
				"5 s",
				measured,
				timeMs <= 5000 && sessions === TRANSCRIPTS,
			],
		];
	});
}

/** A session of so many megabytes meets a model that takes 400 KB. */
function fittingMs(megabytes: number): Promise<number> {
	const prime = ({ body }: Received): Reply => {
		const tokens = Math.round(JSON.stringify(body).length / 4);
		return tokens > 100_000 ? httpError(400, `prompt is too long: ${tokens} tokens > 100000 maximum`) : done;
	};
	return inSandbox({ models: { prime } }, async (sandbox) => {
		const session = SessionManager.create(sandbox.path("project"), sandbox.path("long"));
		for (let turn = 0; turn < megabytes * 50; turn++) {
			session.appendMessage({ role: "user", content: `Question ${turn}`, timestamp: 0 });
			session.appendMessage(fauxAssistantMessage("word ".repeat(4000)));
		}
		const beganMs = performance.now();
		const { code, stderr } = await sandbox.print("Go.", { args: ["--session", session.getSessionFile() ?? ""] });
		if (code !== 0) throw new Error(stderr);
		return performance.now() - beganMs;
	});
}

async function fitting(): Promise<TargetRow[]> {
	const sizes = [0, 5, 20].map((megabytes) => () => fittingMs(megabytes));
	const [startMs = 0, smallMs = 0, largeMs = 0] = (await interleaved(3, sizes)).map(median);
	const growth = (largeMs - startMs) / (smallMs - startMs);
	const measured = `${growth.toFixed(1)} ×: ${ms(largeMs - startMs)} against ${ms(smallMs - startMs)}`;
	return [["Making 20 MB fit, over 5 MB", "linear: under 5 ×", measured, growth < 5]];
}

/** Whether any guard objects to the text as a reply, streamed on each channel and then finished or cut. */
function isFlagged(text: string): boolean {
	const isLoop = (["text", "thinking", "arguments"] as const).some((channel) => {
		const watch = new RepetitionWatch();
		for (let at = 0; at < text.length; at += CHUNK_CHARS)
			if (watch.add(channel, text.slice(at, at + CHUNK_CHARS))) return true;
		return false;
	});
	const findings = ["stop", "length"].map((stopReason) => {
		const reply = { role: "assistant", content: text, stopReason };
		const known = {
			streak: { sameCalls: 1, cutCalls: 0, isFailing: false, hasDelivered: false },
			tools: () => ["read", "bash", "edit", "write"],
			history: () => [],
		};
		return objectionTo({ reply, text: text.trim(), ...known }, DEFAULT_SETTINGS.guards);
	});
	return isLoop || findings.some((finding) => finding && !("class" in finding && finding.class === "truncated"));
}

async function guardsOnRealText(): Promise<TargetRow[]> {
	const pattern = "node_modules/@earendil-works/**/*.{md,json,js,mjs,cjs,ts,tsx,css,html}";
	const paths = [...globSync(pattern, { cwd: ROOT }), "package-lock.json"].map((path) => join(ROOT, path));
	const files = paths.filter((path) => statSync(path).isFile() && statSync(path).size > 1);
	const flagged = files.filter((path) => isFlagged(readFileSync(path, "utf8")));
	for (const path of flagged) console.error(`A guard fires on ${path}`);
	const megabytes = Math.round(files.reduce((sum, path) => sum + statSync(path).size, 0) / 2 ** 20);
	const measured = `${flagged.length} of ${files.length.toLocaleString("en")} files, ${megabytes} MB`;
	return [
		["Files of pi's packages, and the lockfile, on which another guard fires", "0", measured, flagged.length === 0],
	];
}

async function sessions(): Promise<TargetRow[]> {
	const setup = { models: { prime: done }, settings: { defaultProvider: "acme", defaultModel: "prime" } };
	const measure = (...entry: string[]): Promise<Record<"liveBytes" | "leftBytes" | "left", number>> =>
		inSandbox(setup, async (sandbox) => {
			const { stdout } = await finished(
				sandbox.node(["--expose-gc", join(import.meta.dirname, "probes/sessions.ts"), ...entry]),
			);
			return JSON.parse(stdout);
		});
	run("npm run bundle", ROOT);
	const [alone, ours] = [await measure(), await measure(join(ROOT, "dist/index.js"))];
	const kb = (bytes: number): string => `${(bytes / 1024).toFixed(1)} KB`;
	return [
		["Heap that a live session adds", "–", `${kb(ours.liveBytes - alone.liveBytes)}, on ${kb(alone.liveBytes)}`, true],
		[
			"Sessions left of 1,000 disposed",
			"0",
			`${ours.left}; heap for each ${kb(ours.leftBytes)}, alone ${kb(alone.leftBytes)}`,
			ours.left === 0,
		],
	];
}

export const SCALE: (() => Promise<TargetRow[]>)[] = [valkey, report, fitting, sessions, guardsOnRealText];
