import { fullName, type ThinkingLevel } from "../../core/chain.ts";
import { isOurChoice, keyOf, nameOf, type Target } from "../../core/target.ts";
import { dataOf, type RouteEntry } from "../../report/entries.ts";
import { type Facts, placeOf, publish } from "../../report/events.ts";
import { oneLine } from "../../report/output.ts";
import { parseArgs } from "../../sdk.ts";
import type { Accounts } from "../accounts/accounts.ts";
import type { Features } from "../feature.ts";
import type { Session } from "../session.ts";
import type { Models } from "./models.ts";

const STATUS_KEY = "resilience.fallback";

export type Why = Omit<Facts["route"], "from" | "to">;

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
	readonly #accounts: Accounts;
	readonly #features: Features;
	#place: Place = { kind: "primary" };
	#switchingTo: string | undefined;
	#checkedLeafId: string | null;
	#status: string | undefined;
	/** The transcript still names a fallback. It is put right once a run starts, since another process may own it. */
	#isRecordStale = false;

	constructor(session: Session, models: Models, accounts: Accounts, features: Features) {
		this.#features = features;
		this.#accounts = accounts;
		this.#session = session;
		this.#models = models;
		this.#checkedLeafId = session.ctx.sessionManager.getLeafId();
	}

	get primary(): string {
		return this.#place.kind === "fallback" ? this.#place.primary : this.#session.modelName;
	}

	/** The user's own level, whatever a fallback has made of it. */
	get thinkingLevel(): ThinkingLevel {
		const current = this.#session.pi.getThinkingLevel();
		return this.#place.kind === "fallback" && this.#place.appliedLevel === current
			? this.#place.thinkingLevel
			: current;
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
			this.#isRecordStale = true;
			return;
		}
		const appliedLevel = pi.getThinkingLevel();
		const { primary, thinkingLevel = appliedLevel } = stored;
		this.#place = { kind: "fallback", primary, thinkingLevel, appliedLevel, staysUntilPrompt: false };
		this.showStatus();
	}

	/** Changes the model, the account or both. Returns false if pi refuses the model. */
	async switchTo(to: Target, why: Why, staysUntilPrompt = false): Promise<boolean> {
		const from = this.#accounts.targetFor(this.#session.modelName);
		if (!(await this.#setModel(nameOf(to), staysUntilPrompt))) return false;
		this.moved(from, to, why);
		return true;
	}

	/** Puts the account in use, and tells of the change. */
	moved(from: Target, to: Target, why: Why): void {
		this.#accounts.use(to);
		if (keyOf(from) === keyOf(to)) return;
		const change = { from: placeOf(from), to: placeOf(to), ...why };
		this.#record(change);
		publish(this.#session, "route", change);
	}

	async #setModel(name: string, staysUntilPrompt: boolean): Promise<boolean> {
		const { pi } = this.#session;
		if (name === this.#session.modelName) return true;
		const { primary } = this;
		const target = this.#models.entryFor(name, primary);
		if (!target) return false;

		const from = this.#place;
		const { thinkingLevel } = this;
		this.#switchingTo = fullName(target.model);
		const accepted = await pi.setModel(target.model).catch(() => false);
		this.#switchingTo = undefined;
		if (!accepted) return false;
		// `setModel` has reset the level to pi's default.
		pi.setThinkingLevel(target.thinkingLevel ?? thinkingLevel);

		if (name === primary) this.#models.chosen = undefined;
		const stays = staysUntilPrompt || (from.kind === "fallback" && from.staysUntilPrompt);
		this.#place =
			name === primary
				? { kind: "primary" }
				: { kind: "fallback", primary, thinkingLevel, appliedLevel: pi.getThinkingLevel(), staysUntilPrompt: stays };
		return true;
	}

	onRunStart(): void {
		if (this.#isRecordStale) this.#record();
	}

	onPrompt(): void {
		if (this.#place.kind === "fallback") this.#place = { ...this.#place, staysUntilPrompt: false };
	}

	/** The active model becomes the primary. */
	adoptActiveModel(): void {
		this.#checkedLeafId = this.#session.ctx.sessionManager.getLeafId();
		if (this.#place.kind === "primary") return;
		this.#place = { kind: "primary" };
		this.#models.chosen = undefined;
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

	#record(change?: Facts["route"]): void {
		this.#isRecordStale = false;
		const place = this.#place;
		const { modelName } = this.#session;
		const away = place.kind === "fallback" && { fallback: modelName, thinkingLevel: place.thinkingLevel };
		this.#append({ version: 1, primary: this.primary, ...away, ...change });
		this.showStatus();
	}

	#append(entry: RouteEntry): void {
		this.#session.pi.appendEntry("resilience.route", entry);
		this.#checkedLeafId = this.#session.ctx.sessionManager.getLeafId();
	}

	/** The footer names the model and the account where they are not the user's choice. */
	showStatus(): void {
		const { ctx, modelName } = this.#session;
		const target = this.#accounts.targetFor(modelName);
		const parts = (): unknown[] => [
			this.isOnFallback && `fallback ${modelName}`,
			target.account && `account ${target.account}`,
			...this.#features.all.map((feature) => feature.footerFor?.(target)),
		];
		const primary = this.isOnFallback ? ` (primary ${this.primary})` : "";
		const text = isOurChoice(target, this.primary)
			? oneLine(`↪ ${parts().filter(Boolean).join(" · ")}${primary}`)
			: undefined;
		if (text !== this.#status) ctx.ui.setStatus(STATUS_KEY, text);
		this.#status = text;
	}
}
