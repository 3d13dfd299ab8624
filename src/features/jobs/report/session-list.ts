// The transcripts that lie outside pi's `sessions` folder, so that the report finds them; see docs/formats.md.
import { existsSync, readFileSync } from "node:fs";
import { join, sep } from "node:path";
import { rewriteLocked } from "../../../locked-file.ts";

const MAX_FILES = 2000;

const listIn = (agentDir: string): string => join(agentDir, "resilience", "sessions-v1.json");

/** The latest first. */
export function listedSessions(agentDir: string): string[] {
	try {
		const { version, files } = JSON.parse(readFileSync(listIn(agentDir), "utf8"));
		return version === 1 ? files.filter((file: unknown) => typeof file === "string") : [];
	} catch {
		// It is not there yet, or is damaged; the next run replaces it.
		return [];
	}
}

export async function listSession(agentDir: string, file: string): Promise<void> {
	if (file.startsWith(join(agentDir, "sessions") + sep)) return;
	const rewrite = (): string => {
		const others = listedSessions(agentDir).filter((other) => other !== file);
		// One that is not written yet looks like one that is gone, so only a full list is weeded.
		const kept =
			others.length < MAX_FILES ? others : others.filter((other) => existsSync(other)).slice(0, MAX_FILES - 1);
		return `${JSON.stringify({ version: 1, files: [file, ...kept] })}\n`;
	};
	await rewriteLocked(listIn(agentDir), rewrite, { fsync: false });
}
