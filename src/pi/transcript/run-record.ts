import type { Alerts } from "../../report/alerts.ts";
import { dataOf, type RunEntry } from "../../report/entries.ts";
import { outcomeAt } from "../../report/outcome.ts";
import { ownArguments } from "../flags.ts";
import type { Session } from "../session.ts";
import { signalReceived, watchForSignals } from "../signals.ts";

/** Stores what the report and a resume need to know of a run, where its messages do not show it. */
export class RunRecord {
	readonly #session: Session;
	readonly #alerts: Alerts;
	#storedFlags: string[];
	#signal: AbortSignal | undefined;

	constructor(session: Session, alerts: Alerts) {
		this.#session = session;
		this.#alerts = alerts;
		const latest = session.ctx.sessionManager.getEntries().findLast((entry) => dataOf(entry, "resilience.run")?.flags);
		this.#storedFlags = dataOf(latest, "resilience.run")?.flags ?? [];
	}

	/** A resume with no flags leaves those of the original run on record. */
	onStart(isResume: boolean): void {
		const flags = ownArguments(this.#session.config.flags);
		if (flags.join() === this.#storedFlags.join() || (isResume && flags.length === 0)) return;
		this.#storedFlags = flags;
		this.#store({ flags });
	}

	onTurnStart(): void {
		if (this.#session.home.isOwn) watchForSignals();
		this.#signal = this.#session.ctx.signal;
	}

	/** What has ended the process under the run, if anything. */
	get cutOffBy(): string | undefined {
		const hasLostClient = this.#session.ctx.mode === "rpc" && process.stdin.readableEnded;
		return signalReceived() ?? (hasLostClient ? "its client leaving" : undefined);
	}

	onSettled(isAborted = this.#signal?.aborted): void {
		const { ctx, modelName, subagentName } = this.#session;
		const { sessionManager } = ctx;
		let last = sessionManager.getLeafEntry();
		while (last && !outcomeAt(last)) last = sessionManager.getEntry(last.parentId ?? "");
		const shown = last && outcomeAt(last);
		if (shown === "finished") return;
		if (isAborted && this.cutOffBy) {
			this.#store({ outcome: "unfinished" });
			if (subagentName === undefined)
				this.#alerts.send("unfinished", modelName, `The run was cut off by ${this.cutOffBy}. /retry now resumes it.`);
		} else if (shown === "unfinished") {
			// A tool may end a run on purpose, with no reply after it.
			this.#store({ outcome: isAborted ? "cancelled" : "finished" });
		}
	}

	#store(entry: Omit<RunEntry, "version">): void {
		this.#session.pi.appendEntry("resilience.run", { version: 1, ...entry });
	}
}
