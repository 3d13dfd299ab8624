import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, rmdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { despitePassingDenial, underLock } from "../../../locked-file.ts";
import { holderOf, isAlive, lockPathOf, type Vigil } from "./holder.ts";
import { removeSocketOf, showLife } from "./life-sign.ts";

const HEARTBEAT_MS = 1000;

/** Every lock of this process, so that one listener frees them all at its exit. */
const heldLocks = new Set<RunLock>();

function releaseAll(): void {
	for (const lock of heldLocks) lock.release();
}

/** This process's hold on a session's run. */
export class RunLock {
	readonly #path: string;
	readonly #life: ReturnType<typeof showLife>;
	readonly #timer: NodeJS.Timeout;
	#beats = 0;

	/** Gives nothing if there is a lock already, and throws if none can be made. `onGone` is for one that is removed. */
	static takeIfFree(file: string, onGone: () => void): RunLock | undefined {
		const folder = lockPathOf(file);
		// pi makes a new session's folder only with its first message.
		mkdirSync(dirname(file), { recursive: true });
		try {
			mkdirSync(folder);
		} catch (error) {
			if ((error as NodeJS.ErrnoException).code === "EEXIST") return undefined;
			throw error;
		}
		const lock = new RunLock(folder, onGone);
		// If this process was stopped straight after it made the folder, another may have moved in.
		if (readdirSync(folder).length === 1) return lock;
		lock.release();
		return undefined;
	}

	/** The same, but it takes over from a holder that is dead. */
	static async take(file: string, onGone: () => void, vigil: Vigil): Promise<RunLock | undefined> {
		const holder = holderOf(file);
		if (!holder) return despitePassingDenial(() => RunLock.takeIfFree(file, onGone));
		if (await isAlive(file, holder, vigil)) return undefined;
		// Several processes may have found it dead, and only the first may remove it.
		return underLock(`${lockPathOf(file)}.turn`, () => {
			if (holderOf(file)?.heartbeat === holder.heartbeat) {
				rmSync(lockPathOf(file), { recursive: true, force: true });
				if (holder.sign) removeSocketOf(holder.sign);
			}
			return RunLock.takeIfFree(file, onGone);
		});
	}

	private constructor(folder: string, onGone: () => void) {
		const id = randomBytes(8).toString("hex");
		this.#path = join(folder, `${id}.json`);
		this.#life = showLife(id);
		this.#timer = setInterval(() => (this.isHeld ? this.#tryBeat() : onGone()), HEARTBEAT_MS).unref();
		if (heldLocks.size === 0) process.on("exit", releaseAll);
		heldLocks.add(this);
		try {
			this.#beat("wx");
		} catch (error) {
			this.release();
			throw error;
		}
	}

	get isHeld(): boolean {
		return existsSync(this.#path);
	}

	release(): void {
		clearInterval(this.#timer);
		heldLocks.delete(this);
		if (heldLocks.size === 0) process.off("exit", releaseAll);
		try {
			rmSync(this.#path);
			rmdirSync(dirname(this.#path));
		} catch {
			// It is gone, or is another's by now. One that is left behind goes silent, and is taken over.
		}
		this.#life.stop();
	}

	#tryBeat(): void {
		try {
			// "r+" neither brings back a file that is gone, nor leaves an empty one if the process is killed.
			this.#beat("r+");
		} catch {
			// A full disk or a lost mount ends no run.
		}
	}

	#beat(flag: "wx" | "r+"): void {
		writeFileSync(this.#path, JSON.stringify({ version: 1, ...this.#life.sign, beats: this.#beats++ }), { flag });
	}
}
