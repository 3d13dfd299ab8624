// pi carries its file lists forward only from a compaction of its own, and we make some too.
import type { SessionBeforeCompactEvent } from "@earendil-works/pi-coding-agent";
import { getLatestCompactionEntry } from "../../sdk.ts";

export interface CompactionDetails {
	readFiles?: string[];
	modifiedFiles?: string[];
	resilience?: { version: 1; prompts?: string[] };
}

export function carryFileLists({ branchEntries, preparation: { fileOps } }: SessionBeforeCompactEvent): void {
	const details = getLatestCompactionEntry(branchEntries)?.details as CompactionDetails | undefined;
	if (!details?.resilience) return;
	for (const file of details.readFiles ?? []) fileOps.read.add(file);
	for (const file of details.modifiedFiles ?? []) fileOps.edited.add(file);
}
