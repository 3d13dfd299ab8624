// Who holds a session's lock, and whether that process lives. The lock is the folder `TRANSCRIPT.lock`, with one file
// that its holder rewrites every second; see docs/formats.md.

import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { askKernel, type LifeSign } from "./life-sign.ts";

/** An NFS client may show a file as unchanged for 60 s. */
export const SILENT_WHEN_DEAD_MS = 70_000;
/** A lock of 0.4.0 is an empty folder, whose owner touches it every second and gives up the run after this long. */
const EMPTY_SILENT_WHEN_DEAD_MS = 5000;
const POLL_MS = 100;

export interface Holder {
	/** Changes with each heartbeat. Times are no part of it, since clocks differ and `touch` changes them. */
	heartbeat: string;
	sign?: LifeSign;
	isEmpty: boolean;
	/** Only for the sums in the report. */
	beatAtMs: number;
}

export function lockPathOf(file: string): string {
	return `${existsSync(file) ? realpathSync(file) : file}.lock`;
}

/** Nothing means that there is no lock. */
export function holderOf(file: string): Holder | undefined {
	const folder = lockPathOf(file);
	try {
		const name = readdirSync(folder).find((entry) => entry.endsWith(".json"));
		const beatAtMs = statSync(join(folder, name ?? "")).mtimeMs;
		if (!name) return { heartbeat: String(beatAtMs), isEmpty: true, beatAtMs };
		const text = readFileSync(join(folder, name), "utf8");
		return { heartbeat: name + text, sign: signIn(text), isEmpty: false, beatAtMs };
	} catch (error) {
		if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
		throw error;
	}
}

function signIn(text: string): LifeSign | undefined {
	try {
		const { version, machine, socket, pid } = JSON.parse(text);
		return version === 1 && typeof socket === "string" ? { machine, socket, pid } : undefined;
	} catch {
		return undefined;
	}
}

export interface Vigil {
	/** How long a heartbeat must stay unchanged, where the kernel cannot tell. */
	silenceMs: number;
	/** Called all through that wait, with how long it has lasted. False ends it, with the holder taken for alive. */
	shouldGoOn?(waitedMs: number): boolean;
}

/** False also if the holder frees the lock meanwhile. */
export async function isAlive(file: string, holder: Holder, { silenceMs, shouldGoOn }: Vigil): Promise<boolean> {
	const answer = holder.sign ? await askKernel(holder.sign) : "unknown";
	if (answer !== "unknown") return answer === "alive";
	const limitMs = holder.isEmpty ? Math.min(silenceMs, EMPTY_SILENT_WHEN_DEAD_MS) : silenceMs;
	// Polls are counted, and no clock is read, so that time in which this process was stopped is no silence.
	for (let waitedMs = 0; waitedMs < limitMs; waitedMs += POLL_MS) {
		if (shouldGoOn?.(waitedMs) === false) return true;
		await sleep(POLL_MS);
		const latest = holderOf(file);
		if (latest?.heartbeat !== holder.heartbeat) return latest !== undefined;
	}
	return false;
}
