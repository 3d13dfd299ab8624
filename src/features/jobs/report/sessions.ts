// What `/retry report` says of each session.

import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import type { FailureClass } from "../../../core/failure/failure.ts";
import { excerptOf, withoutCredentials } from "../../../core/failure/redact.ts";
import { type AttemptEntry, type BurstEntry, dataOf, RESUME_MESSAGE } from "../../../report/entries.ts";
import { messageIn } from "../../../report/giving-up.ts";
import { latestOutcome, outcomeAt } from "../../../report/outcome.ts";
import { oneLine } from "../../../report/output.ts";
import { resumeCommand } from "../resume-command.ts";
import { hasLiveOwner, touchedAtMs } from "../run-lock.ts";
import { entriesFromLast, headerAndOurEntries, openingOf } from "../transcript-file.ts";

const MAX_NOTES = 10;
const FILES_AT_ONCE = 4;
const MAX_PROMPT_CHARS = 120;

export interface SessionReport {
	file: string;
	cwd: string;
	/** The name that it was given, and the start of its first prompt. */
	name?: string;
	prompt: string;
	/** Of its latest run. `unfinished` is one that was cut off. */
	outcome: BurstEntry["outcome"] | "unfinished" | "running";
	/** Of its latest failure. With none, they are `unknown` and what the transcript shows. */
	cause: FailureClass;
	model: string;
	error: string;
	lastFailureAt: string;
	failures: number;
	waitedMs: number;
	fallbackCostUsd: number;
	/** The latest switches, repairs and doubts. */
	notes: string[];
	resume: string;
}

/** The sessions under the folders, and the `listed` ones, that have not gone smoothly since `sinceMs`, the latest first. */
export async function reportSessions(
	folders: readonly string[],
	listed: readonly string[],
	sinceMs: number,
): Promise<SessionReport[]> {
	const files = new Set(listed);
	for (const folder of folders) {
		const names = await readdir(folder, { recursive: true }).catch(() => []);
		for (const name of names) if (name.endsWith(".jsonl")) files.add(join(folder, name));
	}
	// All at once, since each look at a lock may take seconds.
	const owners = new Map(
		await Promise.all(Array.from(files, async (file) => [file, await hasLiveOwner(file).catch(() => false)] as const)),
	);
	const reports: SessionReport[] = [];
	const unread = files.values();
	const readOn = async (): Promise<void> => {
		for (const file of unread) {
			// A file that is damaged, or gone by now, is skipped.
			const report = await reportSession(file, sinceMs, owners.get(file) === true).catch(() => undefined);
			if (report) reports.push(report);
		}
	};
	await Promise.all(Array.from({ length: FILES_AT_ONCE }, readOn));
	return reports.sort((a, b) => b.lastFailureAt.localeCompare(a.lastFailureAt));
}

async function reportSession(file: string, sinceMs: number, isRunning: boolean): Promise<SessionReport | undefined> {
	const stats = await stat(file);
	if (!stats.isFile() || stats.mtimeMs < sinceMs) return undefined;
	const record = await readRecord(file, sinceMs);
	if (!record) return undefined;
	const tail = await entriesFromLast(file, stats.size, outcomeAt);
	const last = tail[0] && Date.parse(tail[0].timestamp) >= sinceMs ? tail[0] : undefined;
	const shown = outcomeOf(tail, record.burst);
	const outcome = isRunning ? "running" : shown === "recovered" && record.hasPrompts ? "unfinished" : shown;
	const { cwd, flags, command, failure, sums, notes } = record;
	const isOpen = last && outcome !== "recovered" && outcome !== "cancelled";
	const at = failure?.at ?? (isOpen ? last.timestamp : record.eventAt);
	if (!at) return undefined;

	const reply = last?.type === "message" && last.message.role === "assistant" ? last.message : undefined;
	endWaits(record, isRunning ? Date.now() : Math.max(touchedAtMs(file) ?? 0, stats.mtimeMs));
	const { name, prompt = "" } = await openingOf(file);
	return {
		file,
		cwd,
		name,
		prompt: oneLine(withoutCredentials(prompt, [])).slice(0, MAX_PROMPT_CHARS).toWellFormed(),
		outcome,
		cause: failure?.class ?? "unknown",
		model: failure?.model ?? (reply ? `${reply.provider}/${reply.model}` : record.model),
		error: messageIn(failure?.error ?? excerptOf(outcome === "gave_up" ? (reply?.errorMessage ?? "") : "", [])),
		lastFailureAt: at,
		...sums,
		notes,
		resume: resumeCommand({ file, cwd, command, flags }),
	};
}

/** `burst` is how the latest failure's trying ended. Where it has not, an error in the transcript is not the end. */
function outcomeOf(tail: SessionEntry[], burst: SessionReport["outcome"] | undefined): SessionReport["outcome"] {
	const shown = latestOutcome(tail);
	if (shown === undefined) return burst ?? "unfinished";
	if (shown === "finished") return "recovered";
	if (tail.some((entry) => dataOf(entry, "resilience.burst")?.outcome === "cancelled")) return "cancelled";
	return shown === "gave_up" && burst === "unfinished" ? burst : shown;
}

/** What our entries say of the time since `sinceMs`. */
interface OurRecord extends Pick<SessionReport, "cwd" | "model" | "notes"> {
	flags: string[];
	command: string[];
	hasPrompts: boolean;
	/** The waits of a series of failures that no burst has summed up, as when the process was killed in one. */
	waits: [fromMs: number, toMs: number][];
	failure?: AttemptEntry & { at: string };
	burst?: SessionReport["outcome"];
	/** Of the latest switch, repair, doubt, resume or spending. */
	eventAt?: string;
	sums: Pick<SessionReport, "failures" | "waitedMs" | "fallbackCostUsd">;
}

async function readRecord(file: string, sinceMs: number): Promise<OurRecord | undefined> {
	let record: OurRecord | undefined;
	for await (const entry of headerAndOurEntries(file)) {
		const cwd = record?.cwd ?? (entry as { cwd?: unknown } | undefined)?.cwd;
		if (typeof cwd !== "string") return undefined;
		record ??= {
			cwd,
			model: "",
			notes: [],
			flags: [],
			command: [],
			hasPrompts: false,
			waits: [],
			sums: { failures: 0, waitedMs: 0, fallbackCostUsd: 0 },
		};
		const { flags = record.flags, command = record.command, prompts } = dataOf(entry, "resilience.run") ?? {};
		Object.assign(record, { flags, command, hasPrompts: prompts ? prompts.length > 0 : record.hasPrompts });
		if (entry && Date.parse(entry.timestamp) >= sinceMs) takeIn(record, entry);
	}
	return record;
}

function takeIn(record: OurRecord, entry: SessionEntry): void {
	const { sums } = record;
	const [attempt, burst] = [dataOf(entry, "resilience.attempt"), dataOf(entry, "resilience.burst")];
	const [note, spend] = [dataOf(entry, "resilience.note"), dataOf(entry, "resilience.spend")];
	const fallback = dataOf(entry, "resilience.route")?.fallback;
	const isResume = entry.type === "custom_message" && entry.customType === RESUME_MESSAGE;
	if (note || spend || fallback || isResume) record.eventAt = entry.timestamp;
	if (note && !record.notes.includes(note.line)) record.notes = [...record.notes, note.line].slice(-MAX_NOTES);
	record.model = note?.model ?? fallback ?? record.model;
	record.burst = attempt ? "unfinished" : (burst?.outcome ?? record.burst);
	sums.fallbackCostUsd = spend?.totalUsd ?? sums.fallbackCostUsd;
	sums.waitedMs += Object.values(burst?.waitedMs ?? {}).reduce((sum, ms) => sum + ms, 0);
	const atMs = Date.parse(entry.timestamp);
	const run = dataOf(entry, "resilience.run");
	if (burst) record.waits = [];
	if (isResume || run) endWaits(record, run?.stoppedAtMs ?? atMs);
	if (!attempt) return;
	// A wait may have been ended early.
	record.waits = record.waits.map(([fromMs, toMs]) => [fromMs, Math.min(toMs, atMs)]);
	record.waits.push([atMs, attempt.nextAtMs ?? (attempt.action === "retry" ? attempt.resetAtMs : undefined) ?? atMs]);
	sums.failures++;
	record.failure = { ...attempt, at: entry.timestamp };
}

function endWaits(record: OurRecord, endMs: number): void {
	for (const [fromMs, toMs] of record.waits.splice(0))
		record.sums.waitedMs += Math.max(0, Math.round(Math.min(toMs, endMs) - fromMs));
}
