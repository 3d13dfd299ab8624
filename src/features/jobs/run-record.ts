import { textOf } from "../../core/message.ts";
import { keepFailure } from "../../pi/exit-status.ts";
import { ownArguments } from "../../pi/flags.ts";
import type { Session } from "../../pi/session.ts";
import { cutOffBy } from "../../pi/signals.ts";
import type { Alerts } from "../../report/alerts.ts";
import { dataOf, latestOfRun, type RunEntry } from "../../report/entries.ts";
import { outcomeAt } from "../../report/outcome.ts";
import { parseArgs } from "../../sdk.ts";
import { repeatedArguments } from "./command-line.ts";
import { listSession } from "./report/session-list.ts";

/** Stores what the report and a resume need to know of a run, where its messages do not show it. */
export class RunRecord {
	/** A run has started in this process. */
	hasStarted = false;
	readonly #session: Session;
	readonly #alerts: Alerts;
	#hasPrompts = false;

	constructor(session: Session, alerts: Alerts) {
		this.#session = session;
		this.#alerts = alerts;
	}

	/** pi's arguments in this process, as far as they are about the session. */
	get command(): string[] {
		const { isJob, ctx } = this.#session;
		return isJob ? repeatedArguments(process.argv.slice(2), !ctx.hasUI) : [];
	}

	/** Of a `pi -p` with several prompts, those that the transcript does not hold yet. */
	get promptsLeft(): string[] {
		const branch = this.#session.ctx.sessionManager.getBranch();
		const from = branch.findLastIndex((entry) => dataOf(entry, "resilience.run")?.prompts);
		const left = [...(dataOf(branch[from], "resilience.run")?.prompts ?? [])];
		const said = branch
			.slice(from)
			.flatMap((entry) => (entry.type === "message" && entry.message.role === "user" ? textOf(entry.message) : []));
		// A skill or a template is stored as what it expands to.
		for (const text of said.slice(1)) if (left[0]?.startsWith("/") || text.includes(left[0] ?? "")) left.shift();
		return left;
	}

	/** Stores only what differs from the record, so that most runs add nothing. */
	async onStart(resume?: Pick<RunEntry, "stoppedAtMs">): Promise<void> {
		const { ctx, config, home, subagentName, output } = this.#session;
		const entries = ctx.sessionManager.getEntries();
		const isFirst = !this.hasStarted;
		this.hasStarted = true;
		if (!isFirst && !resume) keepFailure(this.#session);
		const now = {
			flags: ownArguments(config.flags),
			...(isFirst && this.#session.isJob && { command: this.command }),
			...(isFirst && !resume && { prompts: this.#laterPrompts() }),
		};
		const news = Object.entries(now).filter(
			([field, value]) =>
				JSON.stringify(value) !== JSON.stringify(latestOfRun(entries, field as keyof typeof now) ?? []) ||
				(field === "prompts" && value.length > 0),
		);
		if (news.length > 0 || resume?.stoppedAtMs) this.#store({ ...Object.fromEntries(news), ...resume });
		this.#hasPrompts = Boolean((now.prompts ?? latestOfRun(entries, "prompts"))?.length);
		const file = ctx.sessionManager.getSessionFile();
		if (!isFirst || !file || !home.agentDir || subagentName !== undefined) return;
		await listSession(home.agentDir, file).catch((error: Error) =>
			output.warnOnce(`/retry report will not find this session: ${error.message}`),
		);
	}

	/** Lets the report see, without reading the messages, that no prompt is left. */
	closePrompts(): void {
		if (this.promptsLeft.length > 0 || !latestOfRun(this.#session.ctx.sessionManager.getBranch(), "prompts")?.length)
			return;
		this.#hasPrompts = false;
		this.#store({ prompts: [] });
	}

	#laterPrompts(): string[] {
		const { isJob, ctx, pi } = this.#session;
		if (!isJob || ctx.hasUI) return [];
		const commands = pi.getCommands().flatMap(({ name, source }) => (source === "extension" ? `/${name}` : []));
		const prompts = parseArgs(process.argv.slice(2)).messages.filter(
			(text) => !commands.includes(text.split(" ")[0] ?? ""),
		);
		return prompts.slice(1);
	}

	onSettled(isAborted: boolean): void {
		const { ctx, modelName, subagentName } = this.#session;
		const { sessionManager } = ctx;
		if (this.#hasPrompts) this.closePrompts();
		let last = sessionManager.getLeafEntry();
		while (last && !outcomeAt(last)) last = sessionManager.getEntry(last.parentId ?? "");
		const shown = last && outcomeAt(last);
		if (shown === "finished") return;
		const cause = cutOffBy(ctx.mode);
		if (isAborted && cause) {
			this.#store({ outcome: "unfinished" });
			if (subagentName === undefined)
				this.#alerts.send("unfinished", modelName, `The run was cut off by ${cause}. /retry now resumes it.`);
		} else if (shown === "unfinished") {
			// A tool may end a run on purpose, with no reply after it.
			this.#store({ outcome: isAborted ? "cancelled" : "finished" });
		}
	}

	#store(entry: Omit<RunEntry, "version">): void {
		this.#session.pi.appendEntry("resilience.run", { version: 1, ...entry });
	}
}
