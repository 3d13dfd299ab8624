import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { dataOf, type RunOutcome } from "./entries.ts";

const BY_STOP_REASON: Record<string, RunOutcome | undefined> = {
	stop: "finished",
	error: "gave_up",
	length: "gave_up",
	aborted: "cancelled",
};

/** What one entry says of the run that it ends. A process that is killed writes nothing, so its last message tells. */
export function outcomeAt(entry: SessionEntry): RunOutcome | undefined {
	if (entry.type !== "message") return dataOf(entry, "resilience.run")?.outcome;
	const { message } = entry;
	if (message.role === "assistant") return BY_STOP_REASON[message.stopReason] ?? "unfinished";
	return message.role === "user" || message.role === "toolResult" ? "unfinished" : undefined;
}

/** Of the latest run, if there is one. */
export function latestOutcome(entries: readonly SessionEntry[]): RunOutcome | undefined {
	const last = entries.findLast(outcomeAt);
	return last && outcomeAt(last);
}
