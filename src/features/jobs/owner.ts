import { stat } from "node:fs/promises";
import { exitWith } from "../../pi/exit-status.ts";
import type { Session } from "../../pi/session.ts";
import { outcomeAt } from "../../report/outcome.ts";
import { duration } from "../../report/phrases.ts";
import { holderOf, SILENT_WHEN_DEAD_MS } from "./lock/holder.ts";
import { RunLock } from "./lock/run-lock.ts";
import { entriesFromLast } from "./transcript-file.ts";

export const OWNED = "Another pi owns this session's run, so nothing was sent.";
export const TAKEN_OVER = "another pi has taken this session over";

/** A live holder's heartbeat shows sooner than this, so only a longer wait gets a line. */
const NOTABLE_WAIT_MS = 6000;

/** Holds the session's lock while it runs. Where no lock can be made, the run goes on without one. */
export class Owner {
	/** Another process has taken the run that is under way here. */
	hasLostRun = false;
	readonly #session: Session;
	#lock: RunLock | undefined;
	#isWanted = false;
	#retaking: Promise<void> | undefined;

	constructor(session: Session) {
		this.#session = session;
	}

	get #file(): string | undefined {
		return this.#session.home.agentDir && this.#session.ctx.sessionManager.getSessionFile();
	}

	/** Returns false if a live process has it. */
	async take(isQuiet = false): Promise<boolean> {
		const file = this.#file;
		this.#isWanted = true;
		this.hasLostRun = false;
		if (!file || this.#lock) return true;
		const shouldGoOn = (waitedMs: number): boolean => {
			if (this.#isWanted && waitedMs === NOTABLE_WAIT_MS && !isQuiet) this.#announceWait();
			return this.#isWanted;
		};
		try {
			const lock = await RunLock.take(file, () => this.#onGone(), { silenceMs: SILENT_WHEN_DEAD_MS, shouldGoOn });
			this.#lock ??= lock;
		} catch {
			return true;
		}
		if (!this.#isWanted) this.release();
		return this.#lock !== undefined || !this.#isWanted;
	}

	/** For an ordinary prompt, which waits for nobody. */
	takeIfFree(): void {
		const file = this.#file;
		this.#isWanted = true;
		this.hasLostRun = false;
		try {
			if (file) this.#lock ??= RunLock.takeIfFree(file, () => this.#onGone());
		} catch {
			// `take` tries once more, and then does without.
		}
		if (!file || this.#lock) return;
		this.take(true)
			.then((isOurs) => isOurs || this.#session.output.warnOnce("Another pi is at work in this session."))
			// The session may have ended meanwhile.
			.catch(() => {});
	}

	/** Whether the run is still this process's own. If not, it has been ended. */
	async confirm(): Promise<boolean> {
		if (this.#lock && !this.#lock.isHeld) this.#onGone();
		await this.#retaking;
		return !this.hasLostRun;
	}

	/** Whether another process has run the session since this one read it. */
	async isBehind(): Promise<boolean> {
		const file = this.#file;
		const size = file ? (await stat(file).catch(() => undefined))?.size : undefined;
		const [last] = file && size ? await entriesFromLast(file, size, outcomeAt) : [];
		return last !== undefined && !this.#session.ctx.sessionManager.getEntry(last.id);
	}

	release(): void {
		this.#lock?.release();
		this.#lock = undefined;
		this.#isWanted = false;
	}

	/** Makes the job exit with the status that says "try again later". */
	exitAsOwned(): void {
		exitWith(this.#session, this.#session.settings.exitCodes ? 75 : 1);
	}

	#announceWait(): void {
		this.#session.output.notice(
			`The pi that holds this session cannot be asked from here. It counts as dead once it has been silent for ${duration(SILENT_WHEN_DEAD_MS)}.`,
		);
	}

	/** A tool may have deleted the lock, as `git clean` does. Or this process was silent for so long that another took it. */
	#onGone(): void {
		this.#lock?.release();
		this.#lock = undefined;
		this.#retaking = this.#retake().catch(() => {});
	}

	async #retake(): Promise<void> {
		const file = this.#file;
		if (!file) return;
		const isFree = holderOf(file) === undefined;
		if (isFree && (await this.take(true)) && !(await this.isBehind())) return;
		if (this.#isWanted) this.#endRun();
	}

	#endRun(): void {
		const { ctx, output, isUnattendedJob } = this.#session;
		this.release();
		this.hasLostRun = true;
		output.notice(`Ended the run: ${TAKEN_OVER}.`, "warning");
		ctx.abort();
		if (!isUnattendedJob) return;
		// pi would store the aborted message in the other process's transcript, and go on to the job's next prompt.
		this.exitAsOwned();
		process.exit(1);
	}
}
