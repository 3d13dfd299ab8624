// Each kind of fault against each set-up, with the default backoffs.
import { setTimeout as sleep } from "node:timers/promises";
import { blank, done, hang, httpError, noCredit, overload, type Reply, throttle } from "../harness/replies.ts";
import { Sandbox, type Setup } from "../harness/sandbox.ts";
import { until } from "../harness/until.ts";
import { SETUPS, WITH_CHAIN } from "./setups.ts";

const RUNS = 3;
const TIME_LIMIT_MS = 40_000;
const STALL_TIMEOUT_MS = 3000;
/** Between the prompts of runs that share the machine. */
const STAGGER_MS = 350;

export interface Fault {
	name: string;
	/** The primary's reply to request number `index`, `elapsedMs` after its first. */
	reply: (elapsedMs: number, index: number) => Reply;
	/** From the first request to the first moment at which one could succeed. */
	earliestMs: number;
	resilience?: object;
}

export interface Run {
	/** From the first request to the one that was answered; absent if none was. */
	recoveryMs?: number;
	/** Failed requests, apart from the first. */
	wasted: number;
}

const once = (reply: Reply): Pick<Fault, "reply" | "earliestMs"> => ({
	reply: (_elapsedMs, index) => (index === 0 ? reply : done),
	earliestMs: 0,
});
const lasting = (earliestMs: number, reply: (leftSeconds: number) => Reply): Pick<Fault, "reply" | "earliestMs"> => ({
	reply: (elapsedMs) => (elapsedMs < earliestMs ? reply(Math.ceil((earliestMs - elapsedMs) / 1000)) : done),
	earliestMs,
});
const forGood = (reply: Reply): Omit<Fault, "name"> => ({ reply: () => reply, earliestMs: 0, resilience: WITH_CHAIN });

export const FAULTS: Fault[] = [
	{ name: "Throttle, 7 s stated", ...lasting(7000, throttle) },
	{ name: "Throttle, 20 s stated", ...lasting(20_000, throttle) },
	{ name: "Throttle, 20 s unstated", ...lasting(20_000, () => throttle()) },
	{
		name: "Throttle that names billing",
		...lasting(2000, (left) => httpError(429, `Per-minute limit hit. Try again in ${left}s, or see billing.`)),
	},
	{ name: "Outage of 1 s", ...lasting(1000, () => overload) },
	{ name: "Outage of 20 s", ...lasting(20_000, () => overload) },
	{ name: "Dropped stream", ...once({ text: "All", ending: "drop" }) },
	{ name: "HTTP/2 stream error", ...once({ streamError: "stream error: stream ID 7; PROTOCOL_ERROR" }) },
	{ name: "Empty reply", ...once(blank) },
	{ name: "Truncated reply", ...once({ text: "Nearly", ending: "limit" }) },
	{
		name: "Stall, timeout at 3 s",
		...once(hang),
		earliestMs: STALL_TIMEOUT_MS,
		resilience: { stall: { timeoutMs: STALL_TIMEOUT_MS } },
	},
	{ name: "No credit, with a chain", ...forGood(noCredit) },
	{ name: "10 min throttle, with a chain", ...forGood(throttle(600)) },
];

/** The runs of each set-up. All are started before any is prompted, so that no start-up competes with a recovery. */
export async function runFault(fault: Fault): Promise<Run[][]> {
	const setups = Object.values(SETUPS).flatMap((setup) => Array<Setup>(RUNS).fill(setup));
	const prepared = await Promise.all(setups.map((setup) => prepare(fault, setup)));
	const runs = await Promise.all(prepared.map((start, index) => sleep(index * STAGGER_MS).then(start)));
	return Object.keys(SETUPS).map((_name, index) => runs.slice(index * RUNS, (index + 1) * RUNS));
}

async function prepare(fault: Fault, setup: Setup): Promise<() => Promise<Run>> {
	const sandbox = await Sandbox.create({ ...setup, resilience: fault.resilience, models: { spare: done } });
	const { requests, provider } = sandbox;
	const sinceFirstMs = (atMs: number): number => atMs - (requests[0]?.atMs ?? atMs);
	provider.scripts.prime = ({ atMs, index }) => fault.reply(sinceFirstMs(atMs), index);
	const rpc = sandbox.rpc();
	await rpc.send("get_state");
	return async () => {
		const deadlineMs = performance.now() + TIME_LIMIT_MS;
		await rpc.start();
		await until(() => rpc.settledRuns > 0 || performance.now() > deadlineMs);
		await sandbox.close();
		const answered = requests.find(({ reply }) => reply === done);
		return { recoveryMs: answered && sinceFirstMs(answered.atMs), wasted: requests.length - (answered ? 2 : 1) };
	};
}
