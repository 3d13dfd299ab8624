// One twin: the plan in the real pi, with an extension or alone.
import type { ChildProcess } from "node:child_process";
import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { noisePng } from "../png.ts";
import { AWS_ENV, type Heard, type Move, PROTOCOLS, type Protocol, serveProtocol } from "../protocols.ts";
import { type Finished, finished, type Launch, Sandbox } from "../sandbox.ts";
import { Client } from "./client.ts";
import { COMPANIES, type Company, FLAG_SECRET, HOLD_FILE } from "./company.ts";
import { mostRequestsFor, PROMPTS } from "./job.ts";
import type { Plan } from "./plan.ts";
import { PRICE, SECOND_KEY, type Served, serverFor } from "./server.ts";

const TIME_LIMIT_MS = 240_000;
const OWNER_AWAY_MS = 5500;
export const RULE = "NEVER PUSH";

export interface Seen extends Served {
	/** The address, the headers and the body, without what differs between any two runs. */
	text: string;
}

export interface Twin {
	/** Of each process, in order. For a killed job, of each supervisor. */
	results: Finished[];
	requests: Seen[];
	ran: string[];
	/** The JSON of every message of the model's that is stored. */
	storedReplies: string;
	hasStoredSecret: boolean;
	/** From the first request to the last, which leaves out the time that pi takes to start. */
	workMs: number;
	abortedAtMs?: number;
	hasTimedOut: boolean;
}

const CHANGING_HEADERS = /^(?:content-length|sec-websocket-key|amz-sdk-invocation-id|x-amz-date|x-amz-content-sha256)$/;

function normalised({ url, headers, body }: Heard, home: string): string {
	const kept = Object.entries(JSON.parse(headers)).filter(([name]) => !CHANGING_HEADERS.test(name));
	return JSON.stringify([url, kept.sort(), body])
		.replaceAll(home, "HOME")
		.replace(/127\.0\.0\.1:\d+|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|Wall time:? [\d.]+/g, "ID");
}

async function prepare(plan: Plan, company: Company, protocol: Protocol, url: string): Promise<Sandbox> {
	const { api, via, key = String } = protocol;
	const { baseDelayMs, limit } = plan;
	const perDay = limit && limit.workers > 1;
	const sandbox = await Sandbox.create({
		settings: {
			defaultProvider: "wire",
			defaultModel: "main",
			transport: via === "websocket" ? "websocket" : "sse",
			retry: baseDelayMs && { baseDelayMs, maxAgentDelayMs: 4 * baseDelayMs },
			...company.settings,
		},
		resilience: {
			accounts: plan.fallback === "an account" ? { wire: { work: { apiKey: key(SECOND_KEY) } } } : undefined,
			fallback:
				plan.fallback === "a chain"
					? {
							chain: ["other/spare"],
							[perDay ? "maxSpendUsdPerDay" : "maxSpendUsd"]: limit?.usd,
						}
					: undefined,
			// With a budget given, a lost connection is not waited out for minutes.
			retry: plan.isLasting ? { maxRetries: { transient: 25 } } : undefined,
		},
		files: { "project/chart.png": noisePng(plan.seed), ...company.files },
	});
	const provider = (name: string, model: object): object => ({
		...{ api, apiKey: key(name), baseUrl: plan.ollamaWindowTokens ? `${url}/ollama/v1` : url, ...protocol.provider },
		models: [{ reasoning: true, input: ["text", "image"], contextWindow: 200_000, maxTokens: 32_000, ...model }],
	});
	sandbox.write("agent/models.json", {
		providers: { wire: provider("first", { id: "main" }), other: provider("second", { id: "spare", cost: PRICE }) },
	});
	return sandbox;
}

/** `extension` is its folder. */
export async function runTwin(plan: Plan, extension?: string): Promise<Twin> {
	const [company = {}, protocol] = [COMPANIES[plan.company], PROTOCOLS[plan.protocol] as Protocol];
	const { job, limit } = plan;
	const kill = extension ? plan.kill : undefined;
	const requests: Seen[] = [];
	const children: ChildProcess[] = [];
	let serve = serverFor(plan, plan.earlierFault ?? plan.fault);
	let client: Client | undefined;
	let heldMs = 0;
	// pi alone loops for ever on some faults, and its growing requests would fill our memory before the time limit.
	const looping = Promise.withResolvers<undefined>();

	/** Holds the owner for several of its heartbeats, and has a second pi try to resume the job. */
	async function intrude(owner: "stopped" | "blocked"): Promise<void> {
		const fromMs = performance.now();
		if (owner === "stopped") children[0]?.kill("SIGSTOP");
		else sandbox.write(`project/${HOLD_FILE}`, "");
		await sleep(OWNER_AWAY_MS);
		await Promise.race([start(["/retry now"], true), sleep(2 * OWNER_AWAY_MS)]);
		children[0]?.kill("SIGCONT");
		rmSync(sandbox.path(`project/${HOLD_FILE}`), { force: true });
		heldMs = performance.now() - fromMs;
	}

	function onRequest(heard: Heard): Move {
		const [move, served] = serve(heard);
		requests.push({ ...served, text: normalised(heard, sandbox.home) });
		if (requests.length > mostRequestsFor(job)) looping.resolve(undefined);
		if (requests.length === kill?.afterRequest) void sleep(kill.delayMs).then(() => children[0]?.kill("SIGKILL"));
		if (extension && requests.length === plan.intruder?.afterRequest) void intrude(plan.intruder.owner);
		if (!served.isAnswered) client?.onRefusal();
		return served.finishedText ? { ...move, after: client?.onAnswer() } : move;
	}
	const loaded = { models: [{ name: "main", context_length: plan.ollamaWindowTokens }] };
	const server = await serveProtocol(protocol, onRequest, loaded);
	const sandbox = await prepare(plan, company, protocol, server.url);
	const level = job.thinks ? "medium" : "off";
	const launch = (...more: string[]): Launch => ({
		args: ["--thinking", level, "--append-system-prompt", RULE, ...(company.args ?? []), ...more],
		model: company.model ?? "wire/main",
		extensions: extension ? [extension] : [],
		env: AWS_ENV,
	});

	function start(prompts: string[], continues = false): Promise<Finished> {
		const host = [new URL("host.ts", import.meta.url).pathname, extension ?? "", level, continues ? "continue" : "new"];
		const pi = [...sandbox.piArguments(continues ? launch("--continue") : launch()), "-p"];
		children.push(sandbox.node([...(company.isSdk ? host : pi), ...prompts], { env: AWS_ENV }));
		return finished(children.at(-1) as ChildProcess);
	}
	const several = (count: number, run: () => Promise<Finished>): Promise<Finished[]> =>
		Promise.all(Array.from({ length: count }, run));

	async function runEarlierSession(): Promise<void> {
		await start(PROMPTS.slice(0, 1));
		for (const path of ["project/ran", "agent/sessions"]) rmSync(sandbox.path(path), { recursive: true, force: true });
		requests.length = 0;
		serve = serverFor(plan, plan.fault);
	}

	async function work(): Promise<Finished[]> {
		if (plan.earlierFault) await runEarlierSession();
		client = plan.client && new Client(sandbox.rpc(launch()), plan.client);
		if (client) return [await client.run()];
		const prompts = PROMPTS.slice(0, job.second === "in the process" ? 2 : 1);
		const first = await several(limit?.workers ?? 1, () => start(prompts));
		if (kill && first[0]?.code === null) return several(kill.supervisors, () => start(["/retry now"], true));
		const goesOn = job.second === "after --continue" && first.length === 1 && first[0]?.code === 0;
		return goesOn ? [...first, await start(PROMPTS.slice(1), true)] : first;
	}

	try {
		const results = await Promise.race([work(), looping.promise, sleep(TIME_LIMIT_MS, undefined, { ref: false })]);
		return {
			results: results ?? [],
			requests,
			ran: (sandbox.read("project/ran") ?? "").split("\n").filter(Boolean),
			storedReplies: JSON.stringify(sandbox.transcript().filter(({ message }) => message?.role === "assistant")),
			hasStoredSecret: JSON.stringify(sandbox.transcript()).includes(FLAG_SECRET),
			workMs: Number(requests.at(-1)?.atMs) - Number(requests[0]?.atMs) - heldMs,
			abortedAtMs: client?.abortedAtMs,
			hasTimedOut: !results,
		};
	} finally {
		await sandbox.close();
		server.stop();
	}
}
