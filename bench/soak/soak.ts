// One real pi through many tool turns, with every kind of fault, and aborts and changes of model among them.
import { once } from "node:events";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Received } from "../../harness/provider.ts";
import * as replies from "../../harness/replies.ts";
import type { Rpc } from "../../harness/rpc.ts";
import { FAST, Sandbox } from "../../harness/sandbox.ts";
import { seededRandom } from "../../harness/simulation.ts";
import { PROBE_PROMPT } from "../../src/core/probe-messages.ts";
import { retainedBytes } from "./heap.ts";
import type { Holdings } from "./probe.ts";

const FAULT_SHARE = 0.3;
/** Of requests, for aborts and for changes of model each. */
const MEDDLING_SHARE = 0.02;
const MODELS = ["acme/prime", "cove/anchor", "bolt/spare"];
const MAX_GROWTH_BYTES = 2048;
const SMALLEST_WINDOW_TOKENS = 6000;
const OVERSIZED_EVERY = 20;
const TURNS_AFTER_KILL = 5;
const CORE_TOOLS = 4;

/** Only failed replies hold this, so no request and no tool may. */
const POISON = "half-baked";

const FAULTS: replies.Reply[] = [
	replies.throttle(),
	replies.httpError(429, "Too many requests", { "retry-after-ms": "40" }),
	replies.overload,
	{ unreachable: true },
	{ text: POISON, ending: "drop" },
	{ ...replies.shell(`echo ${POISON} >> ran.log`), ending: "drop" },
	{ streamError: "stream error: stream ID 7; PROTOCOL_ERROR" },
	{ streamError: "gremlins" },
	replies.blank,
	{ thinking: POISON },
	{ ending: "tool_stop" },
	{ text: "A long thought that", ending: "limit" },
	{ text: POISON, ending: "hang" },
	replies.noCredit,
	replies.forbidden,
	replies.httpError(404, "No such model"),
	replies.badRequest,
	replies.overflow,
	{ ending: "filter" },
];

export interface Report {
	counts: Record<
		"turns" | "requests" | "faults" | "overflows" | "aborts" | "modelChanges" | "compactions" | "resumes",
		number
	>;
	/** After a quarter of the turns, and after all. */
	holdings: (Holdings & { bytes: number })[];
	problems: string[];
}

export async function soak(turns: number, seed: number): Promise<Report> {
	const sandbox = await Sandbox.create({
		extensions: [join(import.meta.dirname, "probe.ts")],
		settings: { ...FAST, compaction: { keepRecentTokens: 200 } },
		resilience: { fallback: { chain: MODELS }, stall: { timeoutMs: 500 } },
	});
	try {
		return await new Soak(sandbox, seededRandom(seed)).run(turns);
	} finally {
		await sandbox.close();
	}
}

class Soak {
	readonly #sandbox: Sandbox;
	readonly #random: () => number;
	readonly #problems = new Set<string>();
	readonly #counts = { faults: 0, overflows: 0, aborts: 0, modelChanges: 0, resumes: 0 };
	#rpc: Rpc;
	#goal = 0;

	constructor(sandbox: Sandbox, random: () => number) {
		this.#sandbox = sandbox;
		this.#random = random;
		this.#rpc = sandbox.rpc();
		sandbox.provider.keepsBodies = false;
	}

	async run(turns: number): Promise<Report> {
		await this.#workUntil(Math.ceil(turns / 4), "Work through the steps.");
		const early = await this.#holdings();
		await this.#workUntil(turns, "Go on.");
		const late = await this.#holdings();
		this.#check(late.timers === 0, "timers of ours are left running");
		this.#check(late.subscriptions <= early.subscriptions, "subscriptions to pi's events accumulate");
		this.#check(late.processListeners <= early.processListeners, "listeners on the process accumulate");
		this.#check(late.abortListeners === 0, "listeners on the abort signal accumulate");
		this.#check(early.bytes > 0 && late.bytes <= early.bytes + MAX_GROWTH_BYTES, "memory of ours accumulates");

		await this.#killDuringWait();
		this.#rpc = this.#sandbox.rpc({ args: ["--continue"], model: null });
		await this.#workUntil(turns + TURNS_AFTER_KILL, "/retry now");
		await this.#resumeWithoutUs();

		const ran = this.#stepsRun();
		this.#check(
			ran.length === this.#goal && ran.every((step, index) => step === String(index + 1)),
			"not every tool ran exactly once",
		);
		const compactions = this.#sandbox.transcript().filter(({ type }) => type === "compaction").length;
		const counts = { turns: ran.length, requests: this.#sandbox.requests.length, compactions, ...this.#counts };
		return { counts, holdings: [early, late], problems: [...this.#problems] };
	}

	#check(holds: boolean, problem: string): void {
		if (!holds) this.#problems.add(problem);
	}

	#stepsRun(): string[] {
		return this.#sandbox.read("project/ran.log")?.trim().split("\n") ?? [];
	}

	#pick<Item>(items: Item[]): Item {
		return items[Math.floor(this.#random() * items.length)] as Item;
	}

	#answer(request: Received): replies.Reply {
		const steps = this.#stepsRun().length;
		const lastSeen = Number([...request.text.matchAll(/echo (\d+) >>/g)].at(-1)?.[1]);
		const isSummary = !request.body.tools?.length;
		// pi itself shows the summary a reply that the user aborted.
		this.#check(isSummary || !request.text.includes(POISON), "a failed attempt reached the model");
		const isProbe = request.text.includes(PROBE_PROMPT);
		if (!isSummary && !isProbe) {
			this.#check(!(lastSeen < steps), "a finished step is missing from the conversation");
			const isWhole = request.body.tools?.length === CORE_TOOLS && !request.text.includes("rejects any request");
			this.#check(isWhole, "chance has cost the model a tool or a result");
		}
		// The window shrinks as the run goes on, and models.json does not know.
		const windowTokens = Math.max(SMALLEST_WINDOW_TOKENS, 3 * SMALLEST_WINDOW_TOKENS - 1000 * Math.floor(steps / 25));
		const tokens = Math.round(request.text.length / 4);
		if (tokens > windowTokens) {
			this.#counts.overflows++;
			return replies.httpError(400, `prompt is too long: ${tokens} tokens > ${windowTokens} maximum`);
		}
		const output = steps % OVERSIZED_EVERY === OVERSIZED_EVERY - 1 ? "; seq -f 'line %g of a long, long log' 1800" : "";
		if (steps >= this.#goal && !isSummary) return replies.done;

		if (this.#random() < MEDDLING_SHARE) this.#meddle("aborts", "abort");
		if (this.#random() < MEDDLING_SHARE) {
			const [provider, modelId] = this.#pick(MODELS).split("/");
			this.#meddle("modelChanges", "set_model", { provider, modelId });
		}
		if (this.#random() >= FAULT_SHARE)
			return isSummary ? { text: "Steps were run." } : replies.shell(`echo ${steps + 1} >> ran.log${output}`);
		this.#counts.faults++;
		// pi keeps what a summary says or thinks.
		return this.#pick(
			isSummary ? FAULTS.filter(({ raw, streamError, ending }) => raw || streamError || ending === "hang") : FAULTS,
		);
	}

	/** A moment later, so that it falls anywhere: in the request, the tool or the wait. */
	#meddle(counter: "aborts" | "modelChanges", command: string, fields: object = {}): void {
		this.#counts[counter]++;
		const rpc = this.#rpc;
		setTimeout(() => rpc.send(command, fields), this.#random() * 30);
	}

	/** An abort or a refusal ends the run, and a user would take it up again. */
	async #workUntil(goal: number, prompt: string): Promise<void> {
		const { provider, requests } = this.#sandbox;
		this.#goal = goal;
		provider.scripts["*"] = (request) => this.#answer(request);
		await this.#rpc.start(prompt);
		for (;;) {
			await this.#idle();
			if (this.#stepsRun().length >= goal && requests.at(-1)?.reply === replies.done) break;
			this.#counts.resumes++;
			await this.#rpc.start(this.#pick(["/retry now", "Go on."]));
		}
		const complaints = this.#rpc.events.filter(
			({ type, message }) => type === "extension_error" || /fault of its own/.test(`${message}`),
		);
		this.#check(complaints.length === 0, `the extension threw: ${JSON.stringify(complaints[0])}`);
	}

	/** A command may be about to start a run, so pi is asked twice. Throws if requests stop and it stays busy. */
	async #idle(): Promise<void> {
		let [seen, deadlineMs] = [-1, 0];
		for (let idleAnswers = 0; idleAnswers < 2; ) {
			await sleep(50);
			const { isStreaming, isCompacting } = (await this.#rpc.send("get_state")).data as Record<string, boolean>;
			idleAnswers = isStreaming || isCompacting ? 0 : idleAnswers + 1;
			const { length } = this.#sandbox.requests;
			if (length > seen) [seen, deadlineMs] = [length, performance.now() + 60_000];
			if (performance.now() > deadlineMs) throw new Error(`pi hangs after request ${seen}.`);
		}
	}

	async #holdings(): Promise<Holdings & { bytes: number }> {
		const path = this.#sandbox.path("pi.heapsnapshot");
		const holdings: Holdings = JSON.parse(await this.#rpc.command(`/probe ${path}`));
		return { ...holdings, bytes: retainedBytes(path, ["FaultGuard", "Session", "Turn"]) };
	}

	async #killDuringWait(): Promise<void> {
		this.#sandbox.provider.scripts["*"] = replies.throttle(3);
		await this.#rpc.start("Five more steps.");
		await this.#rpc.waiting();
		this.#rpc.child.kill("SIGKILL");
		await once(this.#rpc.child, "exit");
	}

	async #resumeWithoutUs(): Promise<void> {
		const sandbox = this.#sandbox;
		sandbox.provider.keepsBodies = true;
		const rpc = sandbox.rpc({ args: ["--continue"], extensions: [] });
		await rpc.run("Is it done?");
		const { conversation, reply } = sandbox.requests.at(-1) as Received;
		const isHollow = (message: object): boolean =>
			!Object.entries(message).some(([key, value]) => key !== "role" && value?.length);
		this.#check(
			reply === replies.done && conversation.length > 1 && !conversation.some(isHollow),
			"the transcript does not resume in pi alone",
		);
	}
}
