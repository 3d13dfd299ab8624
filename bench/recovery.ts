// How soon a run goes on, for each set-up in turn and with nothing else running.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { accessLog, nginxBefore } from "../harness/nginx.ts";
import { ourRecovery, outageLengthsMs, piRecovery, type Recovery } from "../harness/outages.ts";
import { done, hang, noCredit, type Reply, shell, throttle } from "../harness/replies.ts";
import type { Sandbox, Setup } from "../harness/sandbox.ts";
import { until } from "../harness/until.ts";
import { runTogether, toolsThenDone } from "../harness/workers.ts";
import { mean, median, seconds } from "./figures.ts";
import { inSandbox, SETUPS, WITH_CHAIN } from "./setups.ts";

/** The case, its target, a cell for each set-up, and whether the last of them meets the target. */
export type Row = [name: string, target: string, cells: string[], isMet: boolean];

const RUNS = 3;
const OUTAGES = outageLengthsMs(1000);
const FIRST_TOKEN_MS = 1500;
const CROWD = { workers: 6, requestsEach: 4, replyMs: 700, allowed: 2 };

/** For each set-up, the run with the median time. */
async function bySetup<Run extends { timeMs: number }>(
	measure: (setup: Setup) => Promise<Run>,
	runs = RUNS,
): Promise<[Run, Run, Run]> {
	const medians: Run[] = [];
	for (const setup of Object.values(SETUPS)) {
		const all: Run[] = [];
		while (all.length < runs) all.push(await measure(setup));
		medians.push(all.sort((a, b) => a.timeMs - b.timeMs)[runs >> 1] as Run);
	}
	return medians as [Run, Run, Run];
}

async function simulated(
	name: string,
	failureClass: "transient" | "rate_limit",
	slowdown: number,
	requests: number,
): Promise<Row> {
	const ours = await Promise.all(OUTAGES.map((lengthMs) => ourRecovery(failureClass, lengthMs)));
	const pi = (maxRetries: number): Recovery[] => OUTAGES.flatMap((lengthMs) => piRecovery(lengthMs, maxRetries) ?? []);
	const means = (runs: Recovery[]): [number, number] => [
		mean(runs.map((run) => run.slowdown)),
		mean(runs.map((run) => run.requests)),
	];
	const cell = (runs: Recovery[]): string =>
		runs.length < OUTAGES.length
			? `gives up on ${Math.round(100 - (100 * runs.length) / OUTAGES.length)}%`
			: `${means(runs)[0].toFixed(2)}×, ${means(runs)[1].toFixed(1)} requests`;
	const isMet = means(ours)[0] <= slowdown && means(ours)[1] <= requests;
	return [name, `${slowdown.toFixed(2)}×, ${requests} requests`, [pi(3), pi(100), ours].map(cell), isMet];
}

async function slowStart(): Promise<Row> {
	const resilience = { ...WITH_CHAIN, stall: { firstTokenMs: FIRST_TOKEN_MS } };
	const silent: Reply = { ...hang, after: new Promise(() => {}) };
	const runs = await bySetup((setup) =>
		inSandbox({ ...setup, resilience, models: { prime: silent, spare: done } }, async (sandbox) => {
			await sandbox.rpc().start();
			const first = await until(() => sandbox.requests[0]);
			await until(() => sandbox.requests[1] ?? performance.now() > first.atMs + 2 * FIRST_TOKEN_MS);
			return { timeMs: (sandbox.requests[1]?.atMs ?? Number.POSITIVE_INFINITY) - first.atMs };
		}),
	);
	const cells = runs.map(({ timeMs }) => (Number.isFinite(timeMs) ? `${Math.round(timeMs)} ms` : "still waits"));
	return ["A model that sends nothing, with a chain", "1,600 ms", cells, runs[2].timeMs <= FIRST_TOKEN_MS + 100];
}

interface Span {
	timeMs: number;
	rejected: number;
	failedWorkers: number;
}

const spanCell = ({ timeMs, rejected, failedWorkers }: Span): string =>
	`${seconds(timeMs)}, ${rejected} rejected${failedWorkers > 0 ? `, ${failedWorkers} gave up` : ""}`;

const answers = ({ requests }: Sandbox): number => requests.filter(({ reply }) => reply?.text === done.text).length;

function crowded(setup: Setup): Promise<Span> {
	let underWay = 0;
	return inSandbox(setup, async (sandbox) => {
		sandbox.provider.scripts.prime = (request) => {
			if (underWay >= CROWD.allowed) return throttle();
			underWay++;
			return { ...toolsThenDone(request, CROWD.requestsEach), after: sleep(CROWD.replyMs).then(() => underWay--) };
		};
		await runTogether(sandbox, CROWD.workers);
		const { requests } = sandbox;
		return {
			timeMs: Number(requests.at(-1)?.atMs) - Number(requests[0]?.atMs),
			rejected: requests.filter(({ reply }) => reply?.raw).length,
			failedWorkers: CROWD.workers - answers(sandbox),
		};
	});
}

async function concurrency(): Promise<Row[]> {
	const unknown = await bySetup(crowded);
	const resilience = { pace: { acme: { maxInFlight: CROWD.allowed } } };
	const stated = await crowded({ resilience });
	const floor = seconds(((CROWD.workers * CROWD.requestsEach) / CROWD.allowed - 1) * CROWD.replyMs);
	return [
		[
			`Six workers, two requests at a time, limit unknown (floor ${floor})`,
			"11 s",
			unknown.map(spanCell),
			unknown[2].timeMs <= 11_000,
		],
		["The same, with `maxInFlight` stated", "no rejection", ["–", "–", spanCell(stated)], stated.rejected === 0],
	];
}

async function behindNginx(status: number): Promise<Row> {
	const measure = (setup: Setup): Promise<Span> =>
		inSandbox({ ...setup, models: { prime: (request) => toolsThenDone(request, 4) } }, async (sandbox) => {
			await nginxBefore(sandbox, `limit_req zone=rate; limit_req_status ${status};`);
			await sandbox.print();
			const log = accessLog(sandbox);
			const timeMs = Number(log.at(-1)?.atMs) - Number(log[0]?.atMs);
			return { timeMs, rejected: log.length - sandbox.requests.length, failedWorkers: 1 - answers(sandbox) };
		});
	const runs = await bySetup(measure);
	const name = `Four requests behind nginx's \`limit_req\`, 12 a minute, status ${status}`;
	return [name, "1.1 × pi, 100 retries", runs.map(spanCell), runs[2].timeMs <= 1.1 * runs[1].timeMs];
}

async function manyModels(): Promise<Row[]> {
	const script = Array<Reply>(9).fill(shell("true")).concat(done);
	const gapsMs = (setup: Setup, model: string): Promise<number[]> =>
		inSandbox(
			{
				...setup,
				resilience: WITH_CHAIN,
				models: { prime: () => ({ ...noCredit, after: sleep(500) }), spare: script },
			},
			async (sandbox) => {
				await sandbox.print("Go.", { model, args: ["-e", join(import.meta.dirname, "probes", "many-models.ts")] });
				return sandbox.requests.slice(1).map(({ atMs }, index) => atMs - Number(sandbox.requests[index]?.repliedAtMs));
			},
		);
	const switchesMs: number[] = [];
	const turns = await bySetup(async (setup) => {
		const isOurs = setup === SETUPS["pi-resilience"];
		const [firstMs = 0, ...laterMs] = await gapsMs(setup, isOurs ? "acme/prime" : "bolt/spare");
		if (isOurs) switchesMs.push(firstMs);
		return { timeMs: median(laterMs) };
	}, 5);
	const cells = turns.map(({ timeMs }) => `${Math.round(timeMs)} ms`);
	return [
		[
			"A switch, with 5,000 models registered",
			"100 ms",
			["–", "–", `${Math.round(median(switchesMs))} ms`],
			median(switchesMs) <= 100,
		],
		["Each later turn on the fallback", "as pi alone, within 5 ms", cells, turns[2].timeMs <= turns[0].timeMs + 5],
	];
}

export const RECOVERIES: (() => Promise<Row[]>)[] = [
	async () => [
		await simulated("Outage of unknown length (simulated)", "transient", 1.2, 12),
		await simulated("Throttle with no stated wait (simulated)", "rate_limit", 1.25, 9),
		await slowStart(),
	],
	concurrency,
	async () => [await behindNginx(503), await behindNginx(429)],
	manyModels,
];
