// What our entries in one transcript say of the time since some moment.

import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import {
	type AttemptEntry,
	type BurstEntry,
	dataOf,
	type NoteEntry,
	RESUME_MESSAGE,
	type RunEntry,
	type SpendEntry,
	type StoredArgument,
} from "../../../report/entries.ts";
import { headerAndOurEntries } from "../transcript-file.ts";

const MAX_NOTES = 10;

export interface ModelTotals {
	model: string;
	failures: number;
	waitedMs: number;
	costUsd: number;
}

interface Wait {
	model: string;
	fromMs: number;
	toMs: number;
}

export class Tally {
	readonly cwd: string;
	flags: string[] = [];
	command: StoredArgument[] = [];
	/** Whether the job has steps that are not known to be done, and whether one of its steps has failed. */
	job: "done" | "open" | "failed" = "done";
	/** The model of the latest switch or note. */
	model = "";
	notes: NoteEntry[] = [];
	latestFailure: (AttemptEntry & { at: string }) | undefined;
	/** How the trying ended after the latest failure. */
	ending: BurstEntry["outcome"] | "unfinished" | undefined;
	/** Of the latest switch, repair, doubt, wait, resume or spending. */
	eventAt: string | undefined;
	/** Of the whole session, less what a fork has copied from its parent. */
	costUsd = 0;
	readonly #models = new Map<string, ModelTotals>();
	/** By model and class, the latest at the end. */
	readonly #causes = new Map<string, { attempt: AttemptEntry; count: number }>();
	/** Those that no `resilience.burst` has summed up, as when the process is in one or was killed in one. */
	#openWaits: Wait[] = [];
	#totalUsd = 0;

	private constructor(cwd: string) {
		this.cwd = cwd;
	}

	/** Nothing means that the file is no transcript. */
	static async of(file: string, sinceMs: number): Promise<Tally | undefined> {
		const entries = headerAndOurEntries(file);
		const { cwd, parentSession, timestamp } = Object((await entries.next()).value);
		if (typeof cwd !== "string") return void (await entries.return(undefined));
		const tally = new Tally(cwd);
		// A fork begins with copies of its parent's entries, which keep their times.
		const ownFromMs = parentSession ? Date.parse(timestamp) : 0;
		for await (const entry of entries) {
			const atMs = Date.parse(entry?.timestamp ?? "");
			tally.#takeInJob(dataOf(entry, "resilience.run"));
			tally.#takeInSpending(dataOf(entry, "resilience.spend"), atMs >= ownFromMs, atMs >= sinceMs);
			if (entry && atMs >= Math.max(sinceMs, ownFromMs)) tally.#takeIn(entry, atMs);
		}
		return tally;
	}

	get models(): ModelTotals[] {
		return [...this.#models.values()];
	}

	/** Of causes that are as common as each other, the latest. */
	get commonestFailure(): AttemptEntry | undefined {
		return [...this.#causes.values()].sort((a, b) => a.count - b.count).at(-1)?.attempt;
	}

	/** When the latest wait ends, if nothing has ended it. */
	get waitEndsAtMs(): number | undefined {
		return this.#openWaits.at(-1)?.toMs;
	}

	/** Adds the open waits to the totals, as far as they had got by then. */
	endWaits(endMs: number): void {
		for (const { model, fromMs, toMs } of this.#openWaits.splice(0))
			this.#totalsOf(model).waitedMs += Math.max(0, Math.round(Math.min(toMs, endMs) - fromMs));
	}

	#totalsOf(model: string): ModelTotals {
		const totals = this.#models.get(model) ?? { model, failures: 0, waitedMs: 0, costUsd: 0 };
		this.#models.set(model, totals);
		return totals;
	}

	#takeInJob({ flags, command, steps, prompts, began, ended }: Partial<RunEntry> = {}): void {
		this.flags = flags ?? this.flags;
		this.command = command ?? this.command;
		const left = steps ?? prompts;
		if (left) this.job = left.length > 0 ? "open" : "done";
		if (began !== undefined && this.job === "done") this.job = "open";
		if (ended && ended.outcome !== "finished") this.job = "failed";
	}

	/** Older entries give only the session's sum so far. */
	#takeInSpending(spend: SpendEntry | undefined, isOwn: boolean, isRecent: boolean): void {
		if (!spend) return;
		const usd = spend.usd ?? spend.totalUsd - this.#totalUsd;
		this.#totalUsd = spend.totalUsd;
		if (isOwn) this.costUsd += usd;
		if (isOwn && isRecent) this.#totalsOf(spend.model ?? this.model).costUsd += usd;
	}

	#takeIn(entry: SessionEntry, atMs: number): void {
		const note = dataOf(entry, "resilience.note");
		const wait = dataOf(entry, "resilience.wait");
		const run = dataOf(entry, "resilience.run");
		const fallback = dataOf(entry, "resilience.route")?.fallback;
		const isResume = entry.type === "custom_message" && entry.customType === RESUME_MESSAGE;
		if (note || wait || fallback || isResume || dataOf(entry, "resilience.spend")) this.eventAt = entry.timestamp;
		if (note && !this.notes.some(({ line }) => line === note.line))
			this.notes = [...this.notes, note].slice(-MAX_NOTES);
		this.model = note?.model ?? wait?.model ?? fallback ?? this.model;
		if (isResume || run) this.endWaits(run?.stoppedAtMs ?? atMs);
		if (wait) this.#beginWait({ model: wait.model, fromMs: atMs, toMs: wait.untilMs });
		this.#takeInAttempt(dataOf(entry, "resilience.attempt"), entry.timestamp);
		this.#takeInBurst(dataOf(entry, "resilience.burst"));
	}

	#takeInAttempt(attempt: AttemptEntry | undefined, at: string): void {
		if (!attempt) return;
		const { model, nextAtMs, action, resetAtMs } = attempt;
		const fromMs = Date.parse(at);
		this.#beginWait({ model, fromMs, toMs: nextAtMs ?? (action === "retry" ? resetAtMs : undefined) ?? fromMs });
		this.#totalsOf(model).failures++;
		this.latestFailure = { ...attempt, at };
		this.ending = "unfinished";
		const key = `${model} ${attempt.class}`;
		const count = (this.#causes.get(key)?.count ?? 0) + 1;
		this.#causes.delete(key);
		this.#causes.set(key, { attempt, count });
	}

	#takeInBurst(burst: BurstEntry | undefined): void {
		if (!burst) return;
		this.ending = burst.outcome;
		this.#openWaits = [];
		for (const [model, waitedMs] of Object.entries(burst.waitedMs ?? {})) this.#totalsOf(model).waitedMs += waitedMs;
	}

	/** The wait before it may have been ended early. */
	#beginWait(wait: Wait): void {
		const latest = this.#openWaits.at(-1);
		if (latest) latest.toMs = Math.min(latest.toMs, wait.fromMs);
		this.#openWaits.push(wait);
	}
}
