// What we store in the transcript. Every later release must open these; see docs/formats.md.
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import type { FailureClass } from "./failure/failure.ts";
import type { ThinkingLevel } from "./policy/chain.ts";
import type { Decision } from "./policy/decision.ts";

export interface AttemptEntry {
	version: 1;
	label: string;
	model: string;
	class: FailureClass;
	rule: string;
	action: Decision["action"];
	error: string;
	status?: number;
	/** When the wait that the provider stated ends. */
	resetAtMs?: number;
}

export interface BurstEntry {
	version: 1;
	outcome: "recovered" | "gave_up" | "cancelled";
	/** The model that failed first. */
	model: string;
	waitedMs: Record<string, number>;
	/** Absent where notices are off. */
	line?: string;
	details: string[];
}

export interface RouteEntry {
	version: 1;
	primary: string;
	/** Absent once the session is back on its primary. */
	fallback?: string;
	thinkingLevel?: ThinkingLevel;
}

export interface Entries {
	"resilience.attempt": AttemptEntry;
	"resilience.burst": BurstEntry;
	"resilience.route": RouteEntry;
}

/** Marks a reply whose first `carriedChars` characters repeat the truncated replies before it. */
export interface Stitched {
	resilience?: { version: 1; carriedChars: number };
}

/** A hidden message that asks the model to go on. */
export const NUDGE_MESSAGE = "resilience.nudge";

/** An empty message that makes pi send the next request. It never reaches the model. */
export const RESUME_MESSAGE = "resilience.resume";

export function dataOf<Type extends keyof Entries>(
	entry: SessionEntry | undefined,
	type: Type,
): Entries[Type] | undefined {
	if (entry?.type !== "custom" || entry.customType !== type) return undefined;
	const data = entry.data as Entries[Type] | undefined;
	return data?.version === 1 ? data : undefined;
}

/** Whether a resumed transcript holds something that bears on the next request. */
export function bearsOnRequests(entry: SessionEntry): boolean {
	return dataOf(entry, "resilience.route") !== undefined || isStitched(entry);
}

export function isStitched(entry: SessionEntry): boolean {
	return entry.type === "message" && "resilience" in entry.message;
}
