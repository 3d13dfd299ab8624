import { isDeepStrictEqual } from "node:util";
import { ownArguments } from "../../pi/flags.ts";
import type { Session } from "../../pi/session.ts";
import { cutOffBy } from "../../pi/signals.ts";
import type { Alerts } from "../../report/alerts.ts";
import { latestOfRun, type RunEntry, storeRun } from "../../report/entries.ts";
import { outcomeAt } from "../../report/outcome.ts";
import { repeatedArguments } from "./command-line.ts";
import { listSession } from "./report/session-list.ts";

/** Stores what the report and a resume need to know of a run, where its messages do not show it. */
export class RunRecord {
	/** A run has started in this process. */
	hasStarted = false;
	readonly #session: Session;
	readonly #alerts: Alerts;

	constructor(session: Session, alerts: Alerts) {
		this.#session = session;
		this.#alerts = alerts;
	}

	/** Stores only what differs from the record, so that most runs add nothing. */
	async onStart(stoppedAtMs?: number): Promise<void> {
		if (this.hasStarted) return;
		this.hasStarted = true;
		const { ctx, config, home, isJob, subagentName, output } = this.#session;
		const entries = ctx.sessionManager.getEntries();
		const ifNew = <Field extends "flags" | "command">(field: Field, value: RunEntry[Field]): RunEntry[Field] =>
			isDeepStrictEqual(value, latestOfRun(entries, field) ?? []) ? undefined : value;
		const news = {
			flags: ifNew("flags", ownArguments(config.flags)),
			command: isJob ? ifNew("command", repeatedArguments(process.argv.slice(2), !ctx.hasUI, process.env)) : undefined,
			stoppedAtMs,
		};
		if (Object.values(news).some(Boolean)) storeRun(this.#session, news);
		const file = ctx.sessionManager.getSessionFile();
		if (!file || !home.agentDir || subagentName !== undefined) return;
		await listSession(home.agentDir, file).catch((error: Error) =>
			output.warnOnce(`/retry report will not find this session: ${error.message}`),
		);
	}

	onSettled(isAborted: boolean): void {
		const { ctx, modelName, subagentName } = this.#session;
		const { sessionManager } = ctx;
		let last = sessionManager.getLeafEntry();
		while (last && !outcomeAt(last)) last = sessionManager.getEntry(last.parentId ?? "");
		const shown = last && outcomeAt(last);
		if (shown === "finished") return;
		const cause = cutOffBy(ctx.mode);
		if (isAborted && cause) {
			storeRun(this.#session, { outcome: "unfinished" });
			if (subagentName === undefined)
				this.#alerts.send("unfinished", modelName, `The run was cut off by ${cause}. /retry now resumes it.`);
		} else if (shown === "unfinished") {
			// A tool may end a run on purpose, with no reply after it.
			storeRun(this.#session, { outcome: isAborted ? "cancelled" : "finished" });
		}
	}
}
