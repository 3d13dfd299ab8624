// Who owns a session's run. The owner touches a folder beside the transcript every second, so a dead one is known by
// its silence, in any container and with no process id.
import { existsSync, mkdirSync, realpathSync, rmSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { lockSync } from "proper-lockfile";
import { underLock } from "../../locked-file.ts";

const TOUCH_EVERY_MS = 1000;
const SILENT_WHEN_DEAD_MS = 5000;
const POLL_MS = 50;
/** proper-lockfile's own takeover lets two processes win at once, so it never gets to make one. */
const NEVER_MS = 2 ** 40;

const realOf = (file: string): string => (existsSync(file) ? realpathSync(file) : file);

/** When its owner was last alive, if it has or had one. */
export function touchedAtMs(file: string): number | undefined {
	return statSync(`${realOf(file)}.lock`, { throwIfNoEntry: false })?.mtimeMs;
}

/** It takes up to a second to see that an owner lives, and a few to see that one has just died. */
export async function hasLiveOwner(file: string): Promise<boolean> {
	const [firstMs, endMs] = [touchedAtMs(file), performance.now() + SILENT_WHEN_DEAD_MS];
	for (let atMs = firstMs; atMs !== undefined; atMs = touchedAtMs(file)) {
		if (atMs !== firstMs) return true;
		if (Date.now() - atMs > SILENT_WHEN_DEAD_MS || performance.now() > endMs) break;
		await sleep(POLL_MS);
	}
	return false;
}

/** Gives the function that frees it, or nothing if there is a lock already. Throws if none can be made. */
export function lockIfFree(file: string, onLost: () => void): (() => void) | undefined {
	// pi makes a new session's folder only with its first message.
	mkdirSync(dirname(file), { recursive: true });
	try {
		return lockSync(realOf(file), { realpath: false, stale: NEVER_MS, update: TOUCH_EVERY_MS, onCompromised: onLost });
	} catch (error) {
		if ((error as NodeJS.ErrnoException).code === "ELOCKED") return undefined;
		throw error;
	}
}

/** The same, but it takes over from a dead owner. */
export async function lock(file: string, onLost: () => void): Promise<(() => void) | undefined> {
	const silentAtMs = touchedAtMs(file);
	if (silentAtMs === undefined) return lockIfFree(file, onLost);
	if (await hasLiveOwner(file)) return undefined;
	return underLock(`${realOf(file)}.turn`, () => {
		if (touchedAtMs(file) === silentAtMs) rmSync(`${realOf(file)}.lock`, { recursive: true, force: true });
		return lockIfFree(file, onLost);
	});
}
