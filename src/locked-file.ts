import { existsSync, lstatSync, mkdirSync, readlinkSync, realpathSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { lockSync } from "proper-lockfile";
import writeFileAtomic from "write-file-atomic";

/** The least that proper-lockfile allows. A lock is held for about a millisecond. */
const STALE_LOCK_MS = 2000;
const LOCK_PATIENCE_MS = 4000;
const MAX_DENIAL_RETRIES = 5;
const DENIAL_RETRY_MS = 20;

/**
 * Replaces a file atomically, beside other processes. `rewrite` runs under the lock and returns the new text, or
 * nothing to leave the file alone. The file's permissions and a symlink to it stay.
 */
export function rewriteLocked(
	path: string,
	rewrite: () => string | undefined,
	{ fsync }: { fsync: boolean },
): Promise<void> {
	return underLock(path, () => {
		const text = rewrite();
		if (text !== undefined) writeFileAtomic.sync(followed(path), text, { fsync });
	});
}

export async function underLock<Result>(path: string, work: () => Result): Promise<Result> {
	mkdirSync(dirname(path), { recursive: true });
	const deadlineMs = performance.now() + LOCK_PATIENCE_MS;
	const tryWork = (): { result: Result } | undefined => {
		const release = tryLock(path);
		// All synchronous, so that a busy event loop never lengthens the hold.
		try {
			return release && { result: work() };
		} finally {
			release?.();
		}
	};
	for (;;) {
		const done = await despitePassingDenial(tryWork);
		if (done) return done.result;
		if (performance.now() > deadlineMs) throw new Error(`${path}.lock is held by another process`);
		await sleep(1 + Math.random() * 10);
	}
}

/** The file that a symlink points to, even one that does not exist yet. */
function followed(path: string): string {
	if (existsSync(path) || !lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) return path;
	const target = resolve(realpathSync(dirname(path)), readlinkSync(path));
	mkdirSync(dirname(target), { recursive: true });
	return followed(target);
}

function tryLock(path: string): (() => void) | undefined {
	try {
		return lockSync(path, { realpath: false, stale: STALE_LOCK_MS });
	} catch (error) {
		if ((error as NodeJS.ErrnoException).code === "ELOCKED") return undefined;
		throw error;
	}
}

/** Windows refuses to make a folder that is still being deleted, and to replace a file that another process is reading. */
export async function despitePassingDenial<Result>(work: () => Result): Promise<Result> {
	for (let retries = 0; ; retries++) {
		try {
			return work();
		} catch (error) {
			const isPassing = process.platform === "win32" && (error as NodeJS.ErrnoException).code === "EPERM";
			if (!isPassing || retries === MAX_DENIAL_RETRIES) throw error;
			await sleep(DENIAL_RETRY_MS * (retries + 1));
		}
	}
}
