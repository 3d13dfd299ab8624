import { fullName } from "../../core/chain.ts";
import { type Limit, limitShownBy, roomWithin } from "../../core/size/limit.ts";
import { dataOf, type Entries, sinceRetest } from "../../report/entries.ts";
import { DEFAULT_COMPACTION_SETTINGS } from "../../sdk.ts";
import type { PiModel } from "../attempt/wrapper.ts";
import type { Session } from "../session.ts";
import { type ConversationSize, largestAnsweredTokens } from "./conversation-size.ts";

/** A limit this near to the listed window is that window. */
const LISTED_SHARE = 0.95;
/** A guess below this says more about the error than about the model. */
const SMALLEST_GUESS_TOKENS = 4096;

/** How much each model takes: its listed window, or a smaller limit that this session has met. */
export class Windows {
	readonly #session: Session;
	readonly #learned = new Map<string, Limit>();

	constructor(session: Session) {
		this.#session = session;
		for (const entry of sinceRetest(session.ctx.sessionManager.getEntries())) {
			const limit = dataOf(entry, "resilience.limit");
			if (limit) this.#learned.set(limit.model, limit);
		}
	}

	get learned(): ReadonlyMap<string, Limit> {
		return this.#learned;
	}

	retest(): void {
		this.#learned.clear();
	}

	limitOf(model: PiModel): Limit {
		return this.#learned.get(fullName(model)) ?? { tokens: model.contextWindow, scale: 1, isStated: false };
	}

	/** pi's compaction settings for the model. */
	compactionFor(model: PiModel): typeof DEFAULT_COMPACTION_SETTINGS {
		const { modelOverrides, ...own } = this.#session.hostSettings().compaction ?? {};
		return { ...DEFAULT_COMPACTION_SETTINGS, ...own, ...modelOverrides?.[fullName(model)] };
	}

	/** In pi's estimate. */
	roomWithin(limit: Limit, model: PiModel): number {
		return roomWithin(limit, this.compactionFor(model).reserveTokens);
	}

	/** The limit that an overflow shows. `news` is there if that is kept from now on. */
	learn(
		model: PiModel,
		error: string,
		size: ConversationSize,
	): { limit: Limit; news?: [line: string, advice: string] } {
		const { ctx, pi } = this.#session;
		const name = fullName(model);
		const largestAnswered = largestAnsweredTokens(ctx, { provider: model.provider, model: model.id });
		const limit = limitShownBy({ error, estimated: size.estimated, counted: size.tokens, largestAnswered });
		const known = this.#learned.get(name);
		const isLower = known
			? limit.tokens / limit.scale < known.tokens / known.scale
			: limit.tokens < LISTED_SHARE * model.contextWindow;
		if (!isLower || (!limit.isStated && limit.tokens < SMALLEST_GUESS_TOKENS)) return { limit };
		this.#learned.set(name, limit);
		const entry: Entries["resilience.limit"] = { version: 1, model: name, ...limit };
		pi.appendEntry("resilience.limit", entry);
		if (known?.tokens === limit.tokens) return { limit };
		const line = `${name} takes ${limit.isStated ? "" : "about "}${limit.tokens} tokens, not the listed ${model.contextWindow}.`;
		return { limit, news: [line, `For good: "contextWindow": ${limit.tokens} in models.json`] };
	}
}
