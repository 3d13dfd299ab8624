import type { PlanWindow } from "../../core/failure/rate-headers.ts";
import { fullestWindow } from "../../core/failure/rate-headers.ts";
import type { HealthStore } from "../../core/health/store.ts";
import { accountKeyOf, keyOf, nameOf, type Target, targetOf } from "../../core/target.ts";
import type { PiModel } from "../../pi/attempt/wrapper.ts";
import type { Session } from "../../pi/session.ts";
import type { Alerts } from "../../report/alerts.ts";
import { dataOf, type SpendEntry } from "../../report/entries.ts";
import { publish } from "../../report/events.ts";
import { dollars, isFree } from "../../report/phrases.ts";
import { type Bill, isRouter } from "./bill.ts";
import type { LedgerStore } from "./ledger-store.ts";
import { hasPlan, isMarkedAsPlan, isPastPlan, METERED_PLAN } from "./plans.ts";

const WARNING_SHARE = 0.8;
/** Sums of decimal fractions fall just short. */
const ROUNDING_USD = 1e-9;

interface Budget {
	setting: string;
	/** NaN if it cannot be read. */
	limitUsd: number;
	spentUsd: number;
	isEstimate?: boolean;
	span: string;
}

/** The one ledger of what our own choices cost. Money spent on any branch counts. */
export class Spending {
	/** In this session: all of it, the part that is estimated, and the part that pi's own sum lacks. */
	totalUsd = 0;
	#estimatedUsd = 0;
	#unlistedUsd = 0;
	readonly #session: Session;
	readonly #ledger: LedgerStore;
	readonly #alerts: Alerts;
	readonly #store: HealthStore;
	/** Targets that seem free, and have cost something. */
	readonly #charging = new Set<string>();

	constructor(session: Session, ledger: LedgerStore, alerts: Alerts, store: HealthStore) {
		this.#session = session;
		this.#ledger = ledger;
		this.#alerts = alerts;
		this.#store = store;
		for (const entry of session.ctx.sessionManager.getEntries()) this.#takeIn(dataOf(entry, "resilience.spend"));
	}

	#takeIn(entry: SpendEntry | undefined): void {
		if (!entry) return;
		const { totalUsd, usd = 0, isEstimate, unlistedUsd = 0, model, account } = entry;
		this.totalUsd = totalUsd;
		this.#estimatedUsd += isEstimate ? usd : 0;
		this.#unlistedUsd += unlistedUsd;
		if (model) this.#charging.add(keyOf(targetOf(model, account)));
	}

	/** `listedUsd` is what pi's own sum holds of it. */
	async charge(
		target: Target,
		{ usd, isEstimate }: Bill,
		listedUsd: number,
		headers: Record<string, string>,
	): Promise<void> {
		const window = fullestWindow(headers, Date.now());
		if (!(usd > 0) || isMarkedAsPlan(headers) || this.#isOnPlan(target, window)) return;
		const charge = { usd, isEstimate, totalUsd: this.totalUsd + usd, model: nameOf(target), account: target.account };
		const entry: SpendEntry = { version: 1, ...charge, unlistedUsd: usd - listedUsd };
		this.#takeIn(entry);
		this.#session.pi.appendEntry("resilience.spend", entry);
		publish(this.#session, "spend", charge);
		await this.#ledger.add(usd);
		for (const budget of this.#budgets()) {
			const crosses = (share: number): boolean =>
				isReached(budget, share) && !isReached({ ...budget, spentUsd: budget.spentUsd - usd }, share);
			if (crosses(1)) this.#alerts.send("spend_limit", nameOf(target), describe(budget));
			else if (crosses(WARNING_SHARE)) this.#alerts.send("spend_warning", nameOf(target), describe(budget));
		}
	}

	/** Takes note of what other processes have spent. */
	async refresh(): Promise<void> {
		if (this.#session.settings.fallback.maxSpendUsdPerDay === Number.POSITIVE_INFINITY) return;
		await this.#ledger.refresh();
		if (this.#ledger.isServerAway)
			this.#session.output.warnOnce("Without the store, the day's spending goes on from the last sum known.");
	}

	/** What all processes have spent in 24 hours, with or without a limit. `usd` is absent if that is not known. */
	async lastDay(): Promise<{ usd?: number; line: string }> {
		await this.#ledger.look();
		const { problem, spentInDayUsd: usd } = this.#ledger;
		if (problem) return { line: `The spending of the last 24 hours is not known, since ${problem}.` };
		return { usd, line: `Fallbacks, other accounts and test requests have cost ${dollars(usd)} in the last 24 hours.` };
	}

	isFree(model: PiModel, target: Target): boolean {
		return this.#isOnPlan(target) || (isFree(model.cost) && !isRouter(model) && !this.#charging.has(keyOf(target)));
	}

	/** Why a request of our own choice may not go to the target. */
	whyRefused(model: PiModel, target: Target): string | undefined {
		const why = this.whyStopped;
		return why && !this.isFree(model, target) ? why : undefined;
	}

	/** The session's part, marked if some of it is estimated. */
	get sum(): string {
		return `${this.#estimatedUsd > 0 ? "~" : ""}${dollars(this.totalUsd)}`;
	}

	/** All that the session has cost, the model that the user chose included. */
	get costLine(): string {
		const listedUsd = this.#session.ctx.sessionManager.getEntries().reduce((sum, entry) => {
			const { usage } = (entry.type === "message" ? entry.message : entry) as { usage?: { cost: { total: number } } };
			return sum + (usage?.cost.total ?? 0);
		}, 0);
		const estimate =
			this.#estimatedUsd > 0 ? ` Of that, ${dollars(this.#estimatedUsd)} is an estimate, for want of usage.` : "";
		return `This session has cost ${dollars(listedUsd + this.#unlistedUsd)}; fallbacks, other accounts and test requests caused ${dollars(this.totalUsd)}.${estimate}`;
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
		return isUnlimited && this.totalUsd > 0 ? [`${this.sum} spent in this session, with no limit`, ...lines] : lines;
	}

	#budgets(): Budget[] {
		const { settings, config } = this.#session;
		const { maxSpendUsd, maxSpendUsdPerDay } = settings.fallback;
		const setting = config.flags.maxSpend === undefined ? "fallback.maxSpendUsd" : "--max-spend";
		return [
			{
				setting,
				limitUsd: maxSpendUsd,
				spentUsd: this.totalUsd,
				isEstimate: this.#estimatedUsd > 0,
				span: "in this session",
			},
			{
				setting: "fallback.maxSpendUsdPerDay",
				limitUsd: maxSpendUsdPerDay,
				spentUsd: this.#ledger.spentInDayUsd,
				span: "in 24 hours",
			},
		].filter(({ limitUsd }) => limitUsd !== Number.POSITIVE_INFINITY);
	}

	/** `window` is the plan's as a reply has just shown it. Without it, the last that is known counts. */
	#isOnPlan(target: Target, window?: PlanWindow): boolean {
		const stored = this.#store.latest.planWindows[accountKeyOf(target)];
		const known = window ?? (stored && stored.resetAtMs > Date.now() ? stored : undefined);
		const hasBilled = target.provider === METERED_PLAN && this.#charging.has(keyOf(target));
		return !hasBilled && !isPastPlan(target, known) && hasPlan(this.#session, target);
	}
}

function isReached({ spentUsd, limitUsd }: Budget, share: number): boolean {
	return spentUsd + ROUNDING_USD >= share * limitUsd;
}

function describe({ setting, limitUsd, spentUsd, span, isEstimate }: Budget): string {
	if (Number.isNaN(limitUsd)) return `${setting} cannot be read, so nothing may be spent`;
	return `${dollars(spentUsd)} spent ${span}${isEstimate ? " by estimate" : ""}, and ${setting} is ${dollars(limitUsd)}`;
}
