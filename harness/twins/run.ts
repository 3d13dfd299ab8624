// One twin: the plan in the real pi, with an extension or alone.
import type { ChildProcess } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { OUTPUT_TOKENS } from "../frames.ts";
import { noisePng } from "../png.ts";
import { AWS_ENV, type Heard, type Move, PROTOCOLS, type Protocol, serveProtocol } from "../protocols.ts";
import { type Finished, finished, Sandbox } from "../sandbox.ts";
import { COMPANIES, type Company, SIDE_PROMPT } from "./company.ts";
import { hasTools, PROMPTS, replyTo } from "./job.ts";
import type { Plan } from "./plan.ts";

const TIME_LIMIT_MS = 240_000;
export const RULE = "NEVER PUSH";
/** Dollars for a million tokens on the fallback. */
const PRICE = { input: 10, output: 50, cacheRead: 0, cacheWrite: 0 };

export interface Seen {
	/** The address, the headers and the body, without what differs between any two runs. */
	text: string;
	/** A `probe` is any other request: one without the job's tools, or a summary. */
	kind: "turn" | "side" | "probe";
	isFallback: boolean;
	isAnswered: boolean;
	usd: number;
}

export interface Twin {
	/** Of each process, in order. For a killed job, of each supervisor. */
	results: Finished[];
	requests: Seen[];
	ran: string[];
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
			fallback: company.hasChain && {
				chain: ["other/spare"],
				[perDay ? "maxSpendUsdPerDay" : "maxSpendUsd"]: limit?.usd,
			},
			// With a budget given, a lost connection is not waited out for minutes.
			retry: plan.isLasting ? { maxRetries: { transient: 25 } } : undefined,
		},
		files: { "project/chart.png": noisePng(plan.seed), ...company.files },
	});
	const provider = (name: string, model: object): object => ({
		...{ api, apiKey: key(name), baseUrl: url, ...protocol.provider },
		models: [{ reasoning: true, input: ["text", "image"], contextWindow: 200_000, maxTokens: 32_000, ...model }],
	});
	sandbox.write("agent/models.json", {
		providers: { wire: provider("first", { id: "main" }), other: provider("second", { id: "spare", cost: PRICE }) },
	});
	return sandbox;
}

function providerFor(plan: Plan, note: (heard: Heard, seen: Omit<Seen, "text">) => void): (heard: Heard) => Move {
	const fault = plan.fault?.start();
	return (heard) => {
		const { url, body } = heard;
		const isFallback = url.includes("spare") || body.includes('"model":"spare"');
		const kind = body.includes(SIDE_PROMPT)
			? "side"
			: hasTools(body) && /juniper|previous_response_id/.test(body)
				? "turn"
				: "probe";
		const tokens = Math.round(body.length / 4);
		const said = { ...replyTo(plan.job, body), inputTokens: plan.limit?.hasUsage === false ? undefined : tokens };
		const spent =
			plan.limit && !isFallback
				? { status: 429, code: "insufficient_quota", message: "You exceeded your current quota." }
				: undefined;
		const isExposed = kind !== "side" && isFallback === Boolean(plan.limit);
		const move: Move = spent ?? (isExposed ? fault?.(body, said) : undefined) ?? said;
		const hasBegun = !("status" in move || "reset" in move);
		const usd = isFallback && hasBegun ? (tokens * PRICE.input + OUTPUT_TOKENS * PRICE.output) / 1e6 : 0;
		note(heard, { kind, isFallback, isAnswered: hasBegun && !move.error && !move.ending, usd });
		return move;
	};
}

/** `extension` is its folder. */
export async function runTwin(plan: Plan, extension?: string): Promise<Twin> {
	const [company = {}, protocol] = [COMPANIES[plan.company], PROTOCOLS[plan.protocol] as Protocol];
	const { job, limit } = plan;
	const kill = extension ? plan.kill : undefined;
	const requests: Seen[] = [];
	const children: ChildProcess[] = [];
	const server = await serveProtocol(
		protocol,
		providerFor(plan, (heard, seen) => {
			requests.push({ ...seen, text: normalised(heard, sandbox.home) });
			if (requests.length === kill?.afterRequest) void sleep(kill.delayMs).then(() => children[0]?.kill("SIGKILL"));
		}),
	);
	const sandbox = await prepare(plan, company, protocol, server.url);

	function start(prompts: string[], continues = false): Promise<Finished> {
		const level = job.thinks ? "medium" : "off";
		const args = ["--thinking", level, "--append-system-prompt", RULE, ...(continues ? ["--continue"] : [])];
		const command = company.isSdk
			? [
					new URL("host.ts", import.meta.url).pathname,
					extension ?? "",
					level,
					continues ? "continue" : "new",
					...prompts,
				]
			: [
					...sandbox.piArguments({
						args,
						model: company.model ?? "wire/main",
						extensions: extension ? [extension] : [],
					}),
					"-p",
					...prompts,
				];
		children.push(sandbox.node(command, { env: AWS_ENV }));
		return finished(children.at(-1) as ChildProcess);
	}
	const several = (count: number, run: () => Promise<Finished>): Promise<Finished[]> =>
		Promise.all(Array.from({ length: count }, run));
	async function work(): Promise<Finished[]> {
		const first = await several(limit?.workers ?? 1, () =>
			start(PROMPTS.slice(0, job.second === "in the process" ? 2 : 1)),
		);
		if (kill && first[0]?.code === null) return several(kill.supervisors, () => start(["/retry now"], true));
		const goesOn = job.second === "after --continue" && first.length === 1 && first[0]?.code === 0;
		return goesOn ? [...first, await start(PROMPTS.slice(1), true)] : first;
	}

	try {
		const results = await Promise.race([work(), sleep(TIME_LIMIT_MS, undefined, { ref: false })]);
		const ran = (sandbox.read("project/ran") ?? "").split("\n").filter(Boolean);
		return { results: results ?? [], requests, ran, hasTimedOut: !results };
	} finally {
		await sandbox.close();
		server.stop();
	}
}
