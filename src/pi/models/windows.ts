import { fullName } from "../../core/chain.ts";
import { type ContextWindow, roomWithin } from "../../core/window.ts";
import { DEFAULT_COMPACTION_SETTINGS } from "../../sdk.ts";
import type { PiModel } from "../attempt/wrapper.ts";
import type { Features } from "../feature.ts";
import type { Session } from "../session.ts";

/** How much each model takes: its listed window, or a smaller one that a feature knows of. */
export class Windows {
	readonly #session: Session;
	readonly #features: Features;

	constructor(session: Session, features: Features) {
		this.#session = session;
		this.#features = features;
	}

	learned(model: PiModel): ContextWindow | undefined {
		return this.#features.all.map((feature) => feature.windowOf?.(model)).find(Boolean);
	}

	limitOf(model: PiModel): ContextWindow {
		return this.learned(model) ?? { tokens: model.contextWindow, scale: 1, isStated: false };
	}

	/** pi's compaction settings for the model. */
	compactionFor(model: PiModel): typeof DEFAULT_COMPACTION_SETTINGS {
		const { modelOverrides, ...own } = this.#session.hostSettings().compaction ?? {};
		return { ...DEFAULT_COMPACTION_SETTINGS, ...own, ...modelOverrides?.[fullName(model)] };
	}

	/** In pi's estimate. */
	roomWithin(limit: ContextWindow, model: PiModel, systemTokens = 0): number {
		return roomWithin(limit, this.compactionFor(model).reserveTokens, systemTokens);
	}
}
