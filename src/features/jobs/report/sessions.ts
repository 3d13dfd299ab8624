// What `/retry report` says of each session, and of each model.

import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { fullName } from "../../../core/chain.ts";
import type { FailureClass } from "../../../core/failure/failure.ts";
import { excerptOf, withoutCredentials } from "../../../core/failure/redact.ts";
import { type BurstEntry, dataOf } from "../../../report/entries.ts";
import { messageIn } from "../../../report/giving-up.ts";
import { latestOutcome, outcomeAt } from "../../../report/outcome.ts";
import { oneLine } from "../../../report/output.ts";
import { holderOf, isAlive } from "../lock/holder.ts";
import { resumeCommand } from "../resume-command.ts";
import { entriesFromLast, openingOf } from "../transcript-file.ts";
import { listedSessions } from "./session-list.ts";
import { type ModelTotals, Tally } from "./tally.ts";

const FILES_AT_ONCE = 4;
const MAX_PROMPT_CHARS = 120;
/** For an owner on another machine. A resume watches its heartbeat for longer, so a wrong guess here takes no run. */
const GLANCE_MS = 3000;

export interface SessionReport {
	file: string;
	cwd: string;
	/** The name that it was given, and the start of its first prompt. */
	name?: string;
	prompt: string;
	/** Of its latest run. `unfinished` is one that was cut off. */
	outcome: BurstEntry["outcome"] | "unfinished" | "running";
	/** When a running job wakes from its wait. */
	waitingUntil?: string;
	/** Of its commonest failure. With none, they are `unknown` and the model that the transcript shows. */
	cause: FailureClass;
	model: string;
	/** Of its latest failure. */
	lastCause: FailureClass;
	error: string;
	lastFailureAt: string;
	failures: number;
	waitedMs: number;
	fallbackCostUsd: number;
	/** The latest switches, repairs and doubts, and the doubts again by themselves. */
	notes: string[];
	doubts: string[];
	resume: string;
}

export interface Report {
	/** The latest first. */
	sessions: SessionReport[];
	/** The worst first. */
	models: ModelTotals[];
}

interface Scope {
	agentDir: string;
	sinceMs: number;
}

/** The sessions that have not gone smoothly since `sinceMs`. `sessionDir` is where this process keeps its own. */
export async function reportSessions(scope: Scope, sessionDir: string): Promise<Report> {
	const files = await transcriptsIn([join(scope.agentDir, "sessions"), sessionDir], listedSessions(scope.agentDir));
	// All at once, since a look at a lock may take seconds.
	const owners = await Promise.all(files.map((file) => hasLiveOwner(file).catch(() => false)));
	const sessions: SessionReport[] = [];
	const models: ModelTotals[] = [];
	const unread = files.entries();
	const readOn = async (): Promise<void> => {
		for (const [at, file] of unread) {
			// A file that is damaged, or gone by now, is skipped.
			const found = await reportSession(file, scope, owners[at] === true).catch(() => undefined);
			if (found) sessions.push(found.session);
			models.push(...(found?.models ?? []));
		}
	};
	await Promise.all(Array.from({ length: FILES_AT_ONCE }, readOn));
	sessions.sort((a, b) => b.lastFailureAt.localeCompare(a.lastFailureAt));
	return { sessions, models: summed(models) };
}

async function transcriptsIn(folders: readonly string[], listed: readonly string[]): Promise<string[]> {
	const files = new Set(listed);
	for (const folder of folders.filter(Boolean)) {
		const names = await readdir(folder, { recursive: true }).catch(() => []);
		for (const name of names) if (name.endsWith(".jsonl")) files.add(join(folder, name));
	}
	return [...files];
}

async function hasLiveOwner(file: string): Promise<boolean> {
	const holder = holderOf(file);
	return holder !== undefined && isAlive(file, holder, { silenceMs: GLANCE_MS });
}

function sumOf(rows: readonly ModelTotals[], field: "failures" | "waitedMs" | "costUsd"): number {
	return rows.reduce((sum, row) => sum + row[field], 0);
}

function summed(rows: readonly ModelTotals[]): ModelTotals[] {
	return Array.from(
		Map.groupBy(rows, ({ model }) => model),
		([model, own]) => ({
			model,
			failures: sumOf(own, "failures"),
			waitedMs: sumOf(own, "waitedMs"),
			costUsd: sumOf(own, "costUsd"),
		}),
	)
		.filter(({ failures, waitedMs, costUsd }) => failures + waitedMs + costUsd > 0)
		.sort((a, b) => b.failures - a.failures || b.waitedMs - a.waitedMs || b.costUsd - a.costUsd);
}

async function reportSession(
	file: string,
	{ agentDir, sinceMs }: Scope,
	isRunning: boolean,
): Promise<{ session: SessionReport; models: ModelTotals[] } | undefined> {
	const stats = await stat(file);
	// A job that is asleep may have written nothing for longer than the report looks back.
	const fromMs = isRunning && stats.mtimeMs < sinceMs ? 0 : sinceMs;
	const tally = stats.isFile() && stats.mtimeMs >= fromMs ? await Tally.of(file, fromMs) : undefined;
	if (!tally) return undefined;
	const tail = await entriesFromLast(file, stats.size, outcomeAt);
	const outcome = isRunning ? "running" : outcomeOf(tail, tally);
	const last = tail[0] && Date.parse(tail[0].timestamp) >= fromMs ? tail[0] : undefined;
	const at = troubleAt(tally, last, outcome);
	if (!at) return undefined;

	const { cwd, flags, command, notes, waitEndsAtMs = 0 } = tally;
	tally.endWaits(isRunning ? Date.now() : Math.max(holderOf(file)?.beatAtMs ?? 0, stats.mtimeMs));
	const { name, prompt = "" } = await openingOf(file);
	const session: SessionReport = {
		file,
		cwd,
		name,
		prompt: oneLine(withoutCredentials(prompt, [])).slice(0, MAX_PROMPT_CHARS).toWellFormed(),
		outcome,
		waitingUntil: isRunning && waitEndsAtMs > Date.now() ? new Date(waitEndsAtMs).toISOString() : undefined,
		...causesOf(tally, replyIn(last), outcome),
		lastFailureAt: at,
		failures: sumOf(tally.models, "failures"),
		waitedMs: sumOf(tally.models, "waitedMs"),
		fallbackCostUsd: tally.costUsd,
		notes: notes.map(({ line }) => line),
		doubts: notes.flatMap(({ kind, line }) => (kind === "doubt" ? line : [])),
		resume: resumeCommand({ file, cwd, agentDir, command, flags }),
	};
	return { session, models: tally.models };
}

/** Nothing means that the session has gone smoothly. */
function troubleAt(
	tally: Tally,
	last: SessionEntry | undefined,
	outcome: SessionReport["outcome"],
): string | undefined {
	const isOpen = outcome !== "recovered" && outcome !== "cancelled";
	return tally.latestFailure?.at ?? (isOpen ? last?.timestamp : undefined) ?? tally.eventAt;
}

function replyIn(entry: SessionEntry | undefined): AssistantMessage | undefined {
	return entry?.type === "message" && entry.message.role === "assistant" ? entry.message : undefined;
}

function causesOf(
	{ commonestFailure, latestFailure, model }: Tally,
	reply: AssistantMessage | undefined,
	outcome: SessionReport["outcome"],
): Pick<SessionReport, "cause" | "model" | "lastCause" | "error"> {
	const finalError = outcome === "gave_up" ? reply?.errorMessage : undefined;
	return {
		cause: commonestFailure?.class ?? "unknown",
		model: commonestFailure?.model ?? (reply ? fullName({ provider: reply.provider, id: reply.model }) : model),
		lastCause: latestFailure?.class ?? "unknown",
		error: messageIn(latestFailure?.error ?? excerptOf(finalError ?? "", [])),
	};
}

function outcomeOf(tail: SessionEntry[], { ending, job }: Tally): SessionReport["outcome"] {
	const shown = latestOutcome(tail);
	if (shown === undefined) return ending ?? "unfinished";
	if (shown === "finished") return ({ done: "recovered", open: "unfinished", failed: "gave_up" } as const)[job];
	if (tail.some((entry) => dataOf(entry, "resilience.burst")?.outcome === "cancelled")) return "cancelled";
	// Where the trying has not ended, an error in the transcript is not the end.
	return shown === "gave_up" && ending === "unfinished" ? ending : shown;
}
