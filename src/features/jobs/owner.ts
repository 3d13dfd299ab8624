import { stat } from "node:fs/promises";
import type { Session } from "../../pi/session.ts";
import { outcomeAt } from "../../report/outcome.ts";
import { lock, lockIfFree } from "./run-lock.ts";
import { entriesFromLast } from "./transcript-file.ts";

/** Holds the session's lock while it runs. Where no lock can be made, the run goes on without one. */
export class Owner {
	readonly #session: Session;
	#unlock: (() => void) | undefined;
	#isWanted = false;

	constructor(session: Session) {
		this.#session = session;
	}

	get #file(): string | undefined {
		return this.#session.home.agentDir && this.#session.ctx.sessionManager.getSessionFile();
	}

	/** Returns false if a live process has it. It may wait some seconds to see that. */
	async take(): Promise<boolean> {
		const file = this.#file;
		this.#isWanted = true;
		if (!file || this.#unlock) return true;
		const unlock = await lock(file, () => this.#onLost()).catch(() => () => {});
		this.#unlock ??= unlock;
		if (!this.#isWanted) this.release();
		return this.#unlock !== undefined || !this.#isWanted;
	}

	/** For an ordinary prompt, which waits for nobody. */
	takeIfFree(): void {
		const file = this.#file;
		this.#isWanted = true;
		if (!file || this.#unlock) return;
		try {
			this.#unlock = lockIfFree(file, () => this.#onLost());
		} catch {
			return;
		}
		if (!this.#unlock) this.#takeOr(() => this.#session.output.warnOnce("Another pi is at work in this session."));
	}

	/** Whether another process has run it since this one read it. */
	async isBehind(): Promise<boolean> {
		const file = this.#file;
		const size = file ? (await stat(file).catch(() => undefined))?.size : undefined;
		const [last] = file && size ? await entriesFromLast(file, size, outcomeAt) : [];
		return last !== undefined && !this.#session.ctx.sessionManager.getEntry(last.id);
	}

	release(): void {
		const unlock = this.#unlock;
		[this.#unlock, this.#isWanted] = [undefined, false];
		try {
			unlock?.();
		} catch {
			// One that is left behind goes silent, and is taken over.
		}
	}

	/** A tool may have deleted the lock, or this process was suspended for so long that it was taken for dead. */
	#onLost(): void {
		this.#unlock = undefined;
		this.#takeOr(() => {
			this.#session.output.notice("Ended the run: another pi has taken this session over.", "warning");
			this.#session.ctx.abort();
		});
	}

	#takeOr(onHeld: () => void): void {
		Promise.resolve()
			.then(async () => !this.#isWanted || (await this.take()) || onHeld())
			// The session may have ended meanwhile.
			.catch(() => {});
	}
}
