import type { AssistantMessage } from "@earendil-works/pi-ai";
import { fullName } from "../../core/chain.ts";
import { nameOf, type Target } from "../../core/target.ts";
import type { Alerts } from "../../report/alerts.ts";
import { dataOf, type Entries } from "../../report/entries.ts";
import { dollars, isFree } from "../../report/phrases.ts";
import type { LedgerStore } from "../../store/ledger.ts";
import type { PiModel } from "../attempt/wrapper.ts";
import type { Session } from "../session.ts";

const WARNING_SHARE = 0.8;
/** Sums of decimal fractions fall just short. */
const ROUNDING_USD = 1e-9;

interface Budget {
	setting: string;
	/** NaN if it cannot be read. */
	limitUsd: number;
	spentUsd: number;
	span: string;
}

/** The one ledger of what our own choices cost. Money spent on any branch counts. */
export class Spending {
	/** In this session. */
	totalUsd: number;
	readonly #session: Session;
	readonly #ledger: LedgerStore;
	readonly #alerts: Alerts;
	/** Models that are listed as free, and have cost something. */
	readonly #charging = new Set<string>();

	constructor(session: Session, ledger: LedgerStore, alerts: Alerts) {
		this.#session = session;
		this.#ledger = ledger;
		this.#alerts = alerts;
		const latest = session.ctx.sessionManager.getEntries().findLast((entry) => dataOf(entry, "resilience.spend"));
		this.totalUsd = dataOf(latest, "resilience.spend")?.totalUsd ?? 0;
	}

	/** `reportedUsd` is the cost that the provider has named, where pi has not taken note of it. */
	async add(target: Target, { usage: { cost } }: AssistantMessage, reportedUsd: number | undefined): Promise<void> {
		const usd = cost.totalFromProvider ? cost.total : (reportedUsd ?? cost.total);
		if (!(usd > 0) || this.#isOnPlan(target)) return;
		this.#charging.add(nameOf(target));
		this.totalUsd += usd;
		const entry: Entries["resilience.spend"] = { version: 1, totalUsd: this.totalUsd };
		this.#session.pi.appendEntry("resilience.spend", entry);
		await this.#ledger.add(usd);
		for (const budget of this.#budgets()) {
			const crosses = (share: number): boolean =>
				isReached(budget, share) && !isReached({ ...budget, spentUsd: budget.spentUsd - usd }, share);
			const event = crosses(1) ? "spend_limit" : crosses(WARNING_SHARE) ? "spend_warning" : undefined;
			if (event) this.#alerts.send(event, nameOf(target), describe(budget));
		}
	}

	/** Takes note of what other processes have spent. */
	async refresh(): Promise<void> {
		if (this.#session.settings.fallback.maxSpendUsdPerDay === Number.POSITIVE_INFINITY) return;
		await this.#ledger.refresh();
		if (this.#ledger.isServerAway)
			this.#session.output.warnOnce("Without the store, the day's spending goes on from the last sum known.");
	}

	isFree(model: PiModel, target: Target): boolean {
		// A router is listed at 0 because its price is that of whichever model it picks.
		const isRouter =
			model.api === "pi-virtual" ||
			(/openrouter/.test(model.provider + model.baseUrl) && !/(?::|\/)free$/.test(model.id));
		return this.#isOnPlan(target) || (isFree(model.cost) && !isRouter && !this.#charging.has(fullName(model)));
	}

	/** Why no more may be spent. */
	get whyStopped(): string | undefined {
		const { problem } = this.#ledger;
		const reached = this.#budgets().find((budget) => Number.isNaN(budget.limitUsd) || isReached(budget, 1));
		if (reached) return describe(reached);
		const hasDailyLimit = Number.isFinite(this.#session.settings.fallback.maxSpendUsdPerDay);
		return hasDailyLimit && problem ? `fallback.maxSpendUsdPerDay cannot be kept, since ${problem}` : undefined;
	}

	get isLimited(): boolean {
		return this.#budgets().length > 0;
	}

	/** What is spent and left, a line for each limit. */
	get lines(): string[] {
		const lines = this.#budgets().map((budget) => {
			const leftUsd = Math.max(0, budget.limitUsd - budget.spentUsd);
			return Number.isNaN(leftUsd) ? describe(budget) : `${describe(budget)}; ${dollars(leftUsd)} left`;
		});
		const isUnlimited = this.#session.settings.fallback.maxSpendUsd === Number.POSITIVE_INFINITY;
		return isUnlimited && this.totalUsd > 0
			? [`${dollars(this.totalUsd)} spent in this session, with no limit`, ...lines]
			: lines;
	}

	#budgets(): Budget[] {
		const { settings, config } = this.#session;
		const { maxSpendUsd, maxSpendUsdPerDay } = settings.fallback;
		const setting = config.flags.maxSpend === undefined ? "fallback.maxSpendUsd" : "--max-spend";
		return [
			{ setting, limitUsd: maxSpendUsd, spentUsd: this.totalUsd, span: "in this session" },
			{
				setting: "fallback.maxSpendUsdPerDay",
				limitUsd: maxSpendUsdPerDay,
				spentUsd: this.#ledger.spentInDayUsd,
				span: "in 24 hours",
			},
		].filter(({ limitUsd }) => limitUsd !== Number.POSITIVE_INFINITY);
	}

	/** pi's catalog gives a plan's models the API's list price. */
	#isOnPlan({ provider, account }: Target): boolean {
		const { ctx, settings } = this.#session;
		if (!ctx.modelRegistry.getProvider(provider)?.auth.oauth?.isSubscription) return false;
		if (account !== undefined) return settings.accounts[provider]?.[account]?.login === true;
		return ctx.modelRegistry.isUsingOAuth({ provider } as PiModel);
	}
}

function isReached({ spentUsd, limitUsd }: Budget, share: number): boolean {
	return spentUsd + ROUNDING_USD >= share * limitUsd;
}

function describe({ setting, limitUsd, spentUsd, span }: Budget): string {
	if (Number.isNaN(limitUsd)) return `${setting} cannot be read, so nothing may be spent`;
	return `${dollars(spentUsd)} spent ${span}, and ${setting} is ${dollars(limitUsd)}`;
}
