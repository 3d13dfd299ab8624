// Reads pi's transcripts for `/retry report`.
import { createReadStream } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import type { FailureClass } from "../core/failure/failure.ts";
import { type BurstEntry, dataOf } from "./entries.ts";
import { messageIn } from "./giving-up.ts";

const NEWLINE = 10;
const OURS = Buffer.from('"customType":"resilience.');
/** Our entries and pi's header are small, so the rest of a longer line is not kept. */
const MAX_LINE_BYTES = 64 * 1024;
const CHUNK_BYTES = 256 * 1024;
const FILES_AT_ONCE = 4;

export interface SessionReport {
	file: string;
	cwd: string;
	/** Of its latest failure. `unfinished` is a pi that is still trying, or was killed. */
	outcome: BurstEntry["outcome"] | "unfinished";
	cause: FailureClass;
	model: string;
	error: string;
	lastFailureAt: string;
	failures: number;
	waitedMs: number;
	fallbackCostUsd: number;
	resume: string;
}

/** The sessions under the folders that have met a failure since `sinceMs`, the latest first. */
export async function reportSessions(folders: readonly string[], sinceMs: number): Promise<SessionReport[]> {
	const files = new Set<string>();
	for (const folder of folders) {
		const names = await readdir(folder, { recursive: true }).catch(() => []);
		for (const name of names) if (name.endsWith(".jsonl")) files.add(join(folder, name));
	}
	const reports: SessionReport[] = [];
	const unread = files.values();
	const readOn = async (): Promise<void> => {
		for (const file of unread) {
			// A file that is damaged, or gone by now, is skipped.
			const report = await reportSession(file, sinceMs).catch(() => undefined);
			if (report) reports.push(report);
		}
	};
	await Promise.all(Array.from({ length: FILES_AT_ONCE }, readOn));
	return reports.sort((a, b) => b.lastFailureAt.localeCompare(a.lastFailureAt));
}

async function reportSession(file: string, sinceMs: number): Promise<SessionReport | undefined> {
	const stats = await stat(file);
	if (!stats.isFile() || stats.mtimeMs < sinceMs) return undefined;
	let cwd: string | undefined;
	let latest: Pick<SessionReport, "outcome" | "cause" | "model" | "error" | "lastFailureAt"> | undefined;
	const sums = { failures: 0, waitedMs: 0, fallbackCostUsd: 0 };
	for await (const line of headerAndOurLines(file)) {
		const entry = parsed(line);
		cwd ??= (entry as { cwd?: string } | undefined)?.cwd;
		if (typeof cwd !== "string") return undefined;
		if (!entry || !(Date.parse(entry.timestamp) >= sinceMs)) continue;
		const [attempt, burst] = [dataOf(entry, "resilience.attempt"), dataOf(entry, "resilience.burst")];
		sums.fallbackCostUsd = dataOf(entry, "resilience.spend")?.totalUsd ?? sums.fallbackCostUsd;
		sums.waitedMs += Object.values(burst?.waitedMs ?? {}).reduce((sum, ms) => sum + ms, 0);
		if (burst && latest) latest.outcome = burst.outcome;
		if (!attempt) continue;
		sums.failures++;
		latest = {
			outcome: "unfinished",
			cause: attempt.class,
			model: attempt.model,
			error: attempt.error,
			lastFailureAt: entry.timestamp,
		};
	}
	if (!latest || !cwd) return undefined;
	const resume = `cd ${quoted(cwd)} && pi --session ${quoted(file)}${latest.outcome === "recovered" ? "" : " '/retry now'"}`;
	return { file, cwd, ...latest, error: messageIn(latest.error), ...sums, resume };
}

/** The last line of a pi that was killed may be cut off. */
function parsed(line: string): SessionEntry | undefined {
	try {
		return JSON.parse(line);
	} catch {
		return undefined;
	}
}

/** Searches the bytes, so that a transcript's messages are never decoded or held. */
async function* headerAndOurLines(file: string): AsyncGenerator<string> {
	let unfinished: Buffer = Buffer.alloc(0);
	let isFirst = true;
	for await (const chunk of createReadStream(file, { highWaterMark: CHUNK_BYTES })) {
		const bytes = Buffer.concat([unfinished, chunk]);
		const end = bytes.lastIndexOf(NEWLINE) + 1;
		for (let at = isFirst ? 0 : bytes.indexOf(OURS); at >= 0 && at < end; ) {
			const lineEnd = bytes.indexOf(NEWLINE, at);
			yield bytes.toString("utf8", bytes.lastIndexOf(NEWLINE, at) + 1, lineEnd);
			at = bytes.indexOf(OURS, lineEnd);
		}
		isFirst = false;
		unfinished = bytes.subarray(end, end + MAX_LINE_BYTES);
	}
	if (unfinished.includes(OURS)) yield unfinished.toString();
}

function quoted(text: string): string {
	return `'${text.replaceAll("'", "'\\''")}'`;
}
