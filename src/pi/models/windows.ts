import { fullName } from "../../core/chain.ts";
import type { Incident } from "../../core/incident.ts";
import { targetOf } from "../../core/target.ts";
import { SMALLER_WINDOW } from "../../features/repair/kinds/window.ts";
import type { ProvenRepairs } from "../../features/repair/proven-repairs.ts";
import { type Limit, limitShownBy, roomWithin } from "../../features/size/limit.ts";
import type { Journal } from "../../report/journal.ts";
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
	readonly #cures: ProvenRepairs;

	constructor(session: Session, cures: ProvenRepairs) {
		this.#session = session;
		this.#cures = cures;
	}

	/** With `isDueToo`, also one whose term is over. */
	learned(model: PiModel, isDueToo = false): Limit | undefined {
		const cures = this.#cures[isDueToo ? "of" : "inForce"](targetOf(fullName(model)));
		return cures.findLast(({ repair }) => repair === SMALLER_WINDOW.name)?.edit as Limit | undefined;
	}

	limitOf(model: PiModel): Limit {
		return this.learned(model) ?? { tokens: model.contextWindow, scale: 1, isStated: false };
	}

	/** pi's compaction settings for the model. */
	compactionFor(model: PiModel): typeof DEFAULT_COMPACTION_SETTINGS {
		const { modelOverrides, ...own } = this.#session.hostSettings().compaction ?? {};
		return { ...DEFAULT_COMPACTION_SETTINGS, ...own, ...modelOverrides?.[fullName(model)] };
	}

	/** In pi's estimate. */
	roomWithin(limit: Limit, model: PiModel, systemTokens = 0): number {
		return roomWithin(limit, this.compactionFor(model).reserveTokens, systemTokens);
	}

	/** The limit that an overflow shows. One below the listed window becomes a cure. */
	async learn(model: PiModel, overflow: Incident, size: ConversationSize, journal: Journal): Promise<Limit> {
		const { target, error, failure, disguise = failure } = overflow;
		const largestAnswered = largestAnsweredTokens(this.#session.ctx, target);
		// The figures in an error that is about something else are no window.
		const shown = {
			error: overflow.disguise ? "" : error,
			estimated: size.estimated,
			counted: size.tokens,
			largestAnswered,
		};
		const limit = failure.limit ?? limitShownBy(shown);
		const [known, earlier] = [this.learned(model), this.learned(model, true)];
		const isLower = known
			? limit.tokens / limit.scale < known.tokens / known.scale
			: limit.tokens < LISTED_SHARE * model.contextWindow;
		if (!isLower || (!limit.isStated && limit.tokens < SMALLEST_GUESS_TOKENS)) return limit;
		await this.#cures.keep(target, [{ repair: SMALLER_WINDOW.name, edit: limit }], disguise);
		const line = `${fullName(model)} takes ${limit.isStated ? "" : "about "}${limit.tokens} tokens, not the listed ${model.contextWindow}.`;
		if (earlier?.tokens !== limit.tokens)
			journal.note("size", target, line, earlier ? [] : [`For good: ${SMALLER_WINDOW.advise?.(limit)}`]);
		return limit;
	}
}
