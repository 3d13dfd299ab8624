// What we store in the transcript. Every later release must open these; see docs/formats.md.

import type { ExtensionAPI, SessionEntry } from "@earendil-works/pi-coding-agent";
import type { ThinkingLevel } from "../core/chain.ts";
import type { FailureClass } from "../core/failure/failure.ts";
import type { StoredRepair } from "../core/health/state.ts";
import type { StepAfterFailure } from "../core/step.ts";
import type { ContextWindow } from "../core/window.ts";
import type { Facts, Place } from "./events.ts";

export interface AttemptEntry {
	version: 1;
	label: string;
	model: string;
	class: FailureClass;
	rule: string;
	action: StepAfterFailure["action"];
	error: string;
	status?: number;
	/** When the wait that the provider stated ends. */
	resetAtMs?: number;
	/** When the next attempt is due. */
	nextAtMs?: number;
	account?: string;
	/** The repair or renewal that it led to. */
	repair?: string;
}

export interface BurstEntry {
	version: 1;
	outcome: "recovered" | "gave_up" | "cancelled";
	/** The model that failed first. */
	model: string;
	waitedMs: Record<string, number>;
	/** Absent where notices are off, or something else has told of it. */
	line?: string;
	details: string[];
	/** What each repair that was tried changed. */
	repairs?: string[];
	/** As the event `resilience:settled` has them. Older entries lack these. */
	cause?: FailureClass;
	answeredBy?: Place;
	resetAtMs?: number;
}

export interface SpendEntry extends Partial<Facts["spend"]> {
	version: 1;
	totalUsd: number;
	/** The part of `usd` that the usage in the transcript does not show. */
	unlistedUsd?: number;
}

/** Older entries lack all that says how long a repair holds. */
type Lifetime = "endpoint" | "sinceMs" | "untilMs" | "strikes" | "sign";

export interface RouteEntry extends Partial<Facts["route"]> {
	version: 1;
	primary: string;
	/** Absent once the session is back on its primary. */
	fallback?: string;
	thinkingLevel?: ThinkingLevel;
}

/** Something that was changed or doubted, in one line. */
export interface NoteEntry {
	version: 1;
	kind: "repair" | "size" | "doubt" | "switch" | "problem";
	model: string;
	line: string;
	details: string[];
	/** Notices were off. */
	isQuiet?: true;
}

export type RunOutcome = "finished" | "unfinished" | "gave_up" | "cancelled";

/** An argument whose value is not stored. A resume's command takes it from this environment variable. */
export interface Withheld {
	variable: string;
	/** `--flag=`, where the flag and its value were one word. */
	prefix?: string;
}

export type StoredArgument = string | Withheld;

/**
 * A prompt or another extension's command, from the command line of a `pi -p`. `isPartial` says that something which may
 * be secret is left out: a command's arguments, or a credential in a prompt.
 */
export type JobStep = ({ prompt: string } | { command: string }) & { isPartial?: true };

/** What a run's messages do not show. */
export interface RunEntry {
	version: 1;
	/** Our own command-line arguments, from here on. */
	flags?: string[];
	/** The other arguments that a resume must repeat. */
	command?: StoredArgument[];
	/** The job's steps. An empty list says that the job is done. */
	steps?: JobStep[];
	/** The place in `steps` of the one that begins now. pi has no event for a command, so that one only may begin. */
	began?: number;
	ended?: { step: number; outcome: RunOutcome };
	/** What 0.4.0 stored in place of `steps`: the prompts that follow the next one. */
	prompts?: string[];
	/** When the process that a resume takes over from was last alive. */
	stoppedAtMs?: number;
	outcome?: RunOutcome;
}

export interface Entries {
	"resilience.note": NoteEntry;
	"resilience.run": RunEntry;
	/** A model takes less than its listed window. */
	"resilience.limit": ContextWindow & Partial<Pick<StoredRepair, Lifetime>> & { version: 1; model: string };
	/** The repairs and limits before it no longer hold. */
	"resilience.retest": { version: 1 };
	"resilience.attempt": AttemptEntry;
	/** The request waits until then, where no attempt's `nextAtMs` says so. */
	"resilience.wait": { version: 1; model: string; untilMs: number };
	/** The one line for all the short recoveries of a prompt. */
	"resilience.recap": { version: 1; line: string; details: string[] };
	"resilience.burst": BurstEntry;
	"resilience.route": RouteEntry;
	"resilience.repair": Omit<StoredRepair, Lifetime> & Partial<Pick<StoredRepair, Lifetime>> & { version: 1 };
	"resilience.spend": SpendEntry;
}

/** A hidden message that asks the model to go on. */
export const NUDGE_MESSAGE = "resilience.nudge";

/** An empty one that starts a run with no prompt. */
export const RESUME_MESSAGE = "resilience.resume";

export function dataOf<Type extends keyof Entries>(
	entry: SessionEntry | undefined,
	type: Type,
): Entries[Type] | undefined {
	if (entry?.type !== "custom" || entry.customType !== type) return undefined;
	const data = entry.data as Entries[Type] | undefined;
	return data?.version === 1 ? data : undefined;
}

export function sinceRetest(entries: readonly SessionEntry[]): SessionEntry[] {
	return entries.slice(entries.findLastIndex((entry) => dataOf(entry, "resilience.retest")) + 1);
}

/** The value that the latest `resilience.run` with this field gives it. */
export function latestOfRun<Field extends keyof RunEntry>(
	entries: readonly SessionEntry[],
	field: Field,
): RunEntry[Field] | undefined {
	return dataOf(
		entries.findLast((entry) => dataOf(entry, "resilience.run")?.[field] !== undefined),
		"resilience.run",
	)?.[field];
}

export function storeRun({ pi }: { pi: Pick<ExtensionAPI, "appendEntry"> }, entry: Omit<RunEntry, "version">): void {
	pi.appendEntry("resilience.run", { version: 1, ...entry });
}
