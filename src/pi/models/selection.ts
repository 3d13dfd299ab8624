import { fullName, type ThinkingLevel } from "../../core/chain.ts";
import { isOurChoice, targetOf } from "../../core/target.ts";
import { dataOf, type RouteEntry } from "../../report/entries.ts";
import { oneLine } from "../../report/output.ts";
import { dollars } from "../../report/phrases.ts";
import { parseArgs } from "../../sdk.ts";
import type { Session } from "../session.ts";
import type { Models } from "./models.ts";

const STATUS_KEY = "resilience.fallback";

type Place =
	| { kind: "primary" }
	| {
			kind: "fallback";
			primary: string;
			/** The user's level, and what that came to on the fallback. */
			thinkingLevel: ThinkingLevel;
			appliedLevel: ThinkingLevel;
			staysUntilPrompt: boolean;
	  };

/** Which model the user chose, and which one we are using in its place. */
export class Selection {
	readonly #session: Session;
	readonly #models: Models;
	#place: Place = { kind: "primary" };
	#switchingTo: string | undefined;
	#checkedLeafId: string | null;
	#status: string | undefined;

	constructor(session: Session, models: Models) {
		this.#session = session;
		this.#models = models;
		this.#checkedLeafId = session.ctx.sessionManager.getLeafId();
	}

	get primary(): string {
		return this.#place.kind === "fallback" ? this.#place.primary : this.#session.modelName;
	}

	get isOnFallback(): boolean {
		return this.#place.kind === "fallback";
	}

	get mayReturn(): boolean {
		return (
			this.#place.kind === "fallback" &&
			!this.#place.staysUntilPrompt &&
			this.#session.settings.fallback.returnToPrimary
		);
	}

	/** Whether the selection that pi has just reported is our own. */
	get isOwnSelection(): boolean {
		return this.#switchingTo === this.#session.modelName;
	}

	/** `pi.setModel` outlives `/reload` and `--continue`, so the primary is read back from the transcript. */
	restore(isStartup: boolean): void {
		const { ctx, pi, modelName } = this.#session;
		const latest = ctx.sessionManager
			.getBranch()
			.findLast((entry) => entry.type === "model_change" || dataOf(entry, "resilience.route"));
		const stored = dataOf(latest, "resilience.route");
		if (!stored?.fallback) return;
		const userNamedModel = isStartup && this.#session.isJob && parseArgs(process.argv.slice(2)).model !== undefined;
		if (userNamedModel || stored.fallback !== modelName) {
			this.#append({ version: 1, primary: modelName });
			return;
		}
		const appliedLevel = pi.getThinkingLevel();
		const { primary, thinkingLevel = appliedLevel } = stored;
		this.#place = { kind: "fallback", primary, thinkingLevel, appliedLevel, staysUntilPrompt: false };
		this.showStatus();
	}

	/** Returns false if pi refuses the model. */
	async switchTo(name: string, staysUntilPrompt = false): Promise<boolean> {
		const { pi } = this.#session;
		if (name === this.#session.modelName) return true;
		const { primary } = this;
		const target = this.#models.entryFor(name, primary);
		if (!target) return false;

		const current = pi.getThinkingLevel();
		const from = this.#place;
		const thinkingLevel = from.kind === "fallback" && from.appliedLevel === current ? from.thinkingLevel : current;
		this.#switchingTo = fullName(target.model);
		const accepted = await pi.setModel(target.model).catch(() => false);
		this.#switchingTo = undefined;
		if (!accepted) return false;
		// `setModel` has reset the level to pi's default.
		pi.setThinkingLevel(target.thinkingLevel ?? thinkingLevel);

		const stays = staysUntilPrompt || (from.kind === "fallback" && from.staysUntilPrompt);
		this.#place =
			name === primary
				? { kind: "primary" }
				: { kind: "fallback", primary, thinkingLevel, appliedLevel: pi.getThinkingLevel(), staysUntilPrompt: stays };
		this.#record();
		return true;
	}

	onPrompt(): void {
		if (this.#place.kind === "fallback") this.#place = { ...this.#place, staysUntilPrompt: false };
	}

	/** The active model becomes the primary. */
	adoptActiveModel(): void {
		this.#checkedLeafId = this.#session.ctx.sessionManager.getLeafId();
		if (this.#place.kind === "primary") return;
		this.#place = { kind: "primary" };
		this.#record();
	}

	/** Choosing the model that is already active fires no event, and shows only in the transcript. */
	wasReselected(): boolean {
		const { sessionManager } = this.#session.ctx;
		const checkedId = this.#checkedLeafId;
		this.#checkedLeafId = sessionManager.getLeafId();
		let entry = sessionManager.getLeafEntry();
		while (entry && entry.id !== checkedId) {
			if (entry.type === "model_change") return this.#switchingTo === undefined;
			entry = entry.parentId ? sessionManager.getEntry(entry.parentId) : undefined;
		}
		return false;
	}

	/** Moving in the session tree keeps the model, but may leave our record of the primary on another branch. */
	onTreeMove(): void {
		this.#checkedLeafId = this.#session.ctx.sessionManager.getLeafId();
		if (this.isOnFallback) this.#record();
	}

	#record(): void {
		const place = this.#place;
		const { modelName } = this.#session;
		const away = place.kind === "fallback" && { fallback: modelName, thinkingLevel: place.thinkingLevel };
		this.#append({ version: 1, primary: this.primary, ...away });
		this.showStatus();
	}

	#append(entry: RouteEntry): void {
		this.#session.pi.appendEntry("resilience.route", entry);
		this.#checkedLeafId = this.#session.ctx.sessionManager.getLeafId();
	}

	/** The footer names the model and the account where they are not the user's choice. */
	showStatus(): void {
		const { ctx, modelName } = this.#session;
		const { spending } = this.#models;
		const target = targetOf(modelName, this.#session.home.memory.liveAccounts.get(ctx.model?.provider ?? ""));
		const parts = (): unknown[] => [
			this.isOnFallback && `fallback ${modelName}`,
			target.account && `account ${target.account}`,
			spending.totalUsd === 0 && ctx.model && spending.isFree(ctx.model, target) ? "free" : dollars(spending.totalUsd),
		];
		const primary = this.isOnFallback ? ` (primary ${this.primary})` : "";
		const text = isOurChoice(target, this.primary)
			? oneLine(`↪ ${parts().filter(Boolean).join(" · ")}${primary}`)
			: undefined;
		if (text !== this.#status) ctx.ui.setStatus(STATUS_KEY, text);
		this.#status = text;
	}
}
