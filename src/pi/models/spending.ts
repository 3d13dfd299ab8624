import { dataOf, type Entries } from "../../report/entries.ts";
import { dollars, isFree } from "../../report/phrases.ts";
import type { PiModel } from "../attempt/wrapper.ts";
import type { Session } from "../session.ts";

/** What the session has spent on fallbacks, by pi's own figures. Money spent on any branch counts. */
export class Spending {
	readonly #session: Session;
	totalUsd: number;

	constructor(session: Session) {
		this.#session = session;
		const latest = session.ctx.sessionManager.getEntries().findLast((entry) => dataOf(entry, "resilience.spend"));
		this.totalUsd = dataOf(latest, "resilience.spend")?.totalUsd ?? 0;
	}

	add(usd: number): void {
		if (!(usd > 0)) return;
		this.totalUsd += usd;
		const entry: Entries["resilience.spend"] = { version: 1, totalUsd: this.totalUsd };
		this.#session.pi.appendEntry("resilience.spend", entry);
	}

	/** Why the model may not be used as a fallback any more. */
	forbids(model: PiModel): string | undefined {
		const { maxSpendUsd } = this.#session.settings.fallback;
		if (this.totalUsd < maxSpendUsd || isFree(model.cost)) return undefined;
		return `${dollars(this.totalUsd)} spent on fallbacks, and fallback.maxSpendUsd is ${dollars(maxSpendUsd)}`;
	}
}
