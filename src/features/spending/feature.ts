import type { Usage } from "@earendil-works/pi-ai";
import type { Candidate } from "../../core/policy/candidates.ts";
import type { Target } from "../../core/target.ts";
import { isOurChoice, nameOf } from "../../core/target.ts";
import type { Attempt, Ended, Interceptor } from "../../pi/attempt/attempt.ts";
import type { PiModel } from "../../pi/attempt/wrapper.ts";
import type { Feature } from "../../pi/feature.ts";
import type { Services } from "../../pi/services.ts";
import { billOf } from "./bill.ts";
import type { Ledger } from "./ledger.ts";
import type { StoredLedger } from "./ledger-store.ts";
import { LedgerStore } from "./ledger-store.ts";
import { Spending } from "./spending.ts";

/** Stands in for the file where there is no agent folder. */
class LedgerInMemory implements StoredLedger {
	machines: Ledger = {};
}

/** Counts what our own choices cost, and keeps them within the user's limits. */
export class SpendingFeature implements Feature {
	readonly spending: Spending;
	readonly #services: Services;

	constructor(services: Services) {
		const { session, server, alerts, ports } = services;
		const place = session.statePath("spend-v1.json") ?? session.home.memory.stateOf(LedgerInMemory);
		this.#services = services;
		this.spending = new Spending(session, new LedgerStore(place, server), alerts, ports.store);
		services.on("session_compact", ({ compactionEntry }) => this.#chargeRoutedSummary(compactionEntry.usage));
	}

	beforeChoice(): Promise<void> {
		return this.spending.refresh();
	}

	revise(candidate: Candidate, model: PiModel, isOurs: boolean): Candidate {
		const { target, unusable, mayFit } = candidate;
		const why = isOurs && (!unusable || mayFit) && this.spending.whyRefused(model, target);
		return why ? { ...candidate, unusable: unusable ?? why, isOverBudget: true, mayFit: false } : candidate;
	}

	footerFor(target: Target): string {
		const { spending } = this;
		const { model } = this.#services.session.ctx;
		return spending.totalUsd === 0 && model && spending.isFree(model, target) ? "free" : spending.sum;
	}

	intercept({ plan, target }: Attempt): Interceptor | undefined {
		if (!plan.isOurs) return undefined;
		return {
			refuse: async () => {
				await this.spending.refresh();
				const model = this.#services.models.catalog.find(nameOf(target));
				const reason = model && this.spending.whyRefused(model, target);
				return reason ? { kind: "stop", step: { action: "stop", skipped: [], reason } } : undefined;
			},
		};
	}

	/** An attempt is charged whether or not its reply was any use. */
	async onAttemptEnd(ended: Ended, isListed: boolean): Promise<void> {
		const { attempt, reply } = ended;
		if (!attempt.plan.isOurs) return;
		const model = attempt.call?.model ?? this.#services.models.catalog.find(`${reply.provider}/${reply.model}`);
		const listedUsd = isListed ? reply.usage.cost.total : 0;
		await this.spending.charge(attempt.target, billOf(ended, model), listedUsd, attempt.evidence.headers);
	}

	/** A virtual model's summary goes wherever its router says, and shows only in its usage. */
	async #chargeRoutedSummary(usage: Usage | undefined): Promise<void> {
		const { session, selection, accounts } = this.#services;
		const target = accounts.targetFor(session.modelName);
		if (!usage || !session.whyLeftToPi || !isOurChoice(target, selection.primary)) return;
		const usd = usage.cost.total;
		await this.spending.charge(target, { usd, isEstimate: false }, usd, {});
	}
}
