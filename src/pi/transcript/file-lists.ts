// pi carries its file lists forward only from a compaction of its own, and version 0.1 made some itself.
import type { SessionBeforeCompactEvent } from "@earendil-works/pi-coding-agent";
import { getLatestCompactionEntry } from "../../sdk.ts";

interface Details {
	readFiles?: string[];
	modifiedFiles?: string[];
	resilience?: { version: 1 };
}

export function carryFileLists({ branchEntries, preparation: { fileOps } }: SessionBeforeCompactEvent): void {
	const details = getLatestCompactionEntry(branchEntries)?.details as Details | undefined;
	if (!details?.resilience) return;
	for (const file of details.readFiles ?? []) fileOps.read.add(file);
	for (const file of details.modifiedFiles ?? []) fileOps.edited.add(file);
}
