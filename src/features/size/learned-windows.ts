import { fullName } from "../../core/chain.ts";
import type { Incident } from "../../core/incident.ts";
import { targetOf } from "../../core/target.ts";
import type { ContextWindow } from "../../core/window.ts";
import type { PiModel } from "../../pi/attempt/wrapper.ts";
import type { Requester } from "../../pi/feature.ts";
import type { ConversationSize } from "../../pi/models/conversation-size.ts";
import { largestAnsweredTokens } from "../../pi/models/conversation-size.ts";
import type { Session } from "../../pi/session.ts";
import { LASTING_FIX } from "../../report/phrases.ts";
import { SMALLER_WINDOW } from "../repair/kinds/window.ts";
import type { ProvenRepair } from "../repair/proven-repair.ts";
import type { ProvenRepairs } from "../repair/proven-repairs.ts";
import { limitShownBy } from "./limit.ts";

/** A limit this near to the listed window is that window. */
const LISTED_SHARE = 0.95;
/** A guess below this says more about the error than about the model. */
const SMALLEST_GUESS_TOKENS = 4096;

/** The windows that this session has found to be smaller than listed. Each expires as a repair does. */
export class LearnedWindows {
	readonly #session: Session;
	readonly #proven: ProvenRepairs;

	constructor(session: Session, proven: ProvenRepairs) {
		this.#session = session;
		this.#proven = proven;
	}

	inForce(model: PiModel): ContextWindow | undefined {
		return windowAmong(this.#proven.inForce(targetOf(fullName(model))));
	}

	/** Also one that has expired. */
	latest(model: PiModel): ContextWindow | undefined {
		return windowAmong(this.#proven.of(targetOf(fullName(model))));
	}

	shownBy({ target, error, failure, disguise }: Incident, size: ConversationSize): ContextWindow {
		const largestAnswered = largestAnsweredTokens(this.#session.ctx, target);
		// The figures in an error that is about something else are no window.
		const overflow = { error: disguise ? "" : error, estimated: size.estimated, counted: size.tokens, largestAnswered };
		return failure.limit ?? limitShownBy(overflow);
	}

	/** Whether it is smaller than what is known of the model, and believable. */
	isNews(window: ContextWindow, model: PiModel): boolean {
		const known = this.inForce(model);
		const isLower = known
			? window.tokens / window.scale < known.tokens / known.scale
			: window.tokens < LISTED_SHARE * model.contextWindow;
		return isLower && (window.isStated || window.tokens >= SMALLEST_GUESS_TOKENS);
	}

	async learn(window: ContextWindow, model: PiModel, overflow: Incident, journal: Requester["journal"]): Promise<void> {
		const { target, failure, disguise = failure } = overflow;
		if (!this.isNews(window, model)) return;
		const earlier = this.latest(model);
		await this.#proven.keep(target, [{ repair: SMALLER_WINDOW.name, edit: window }], disguise);
		const line = `${fullName(model)} takes ${window.isStated ? "" : "about "}${window.tokens} tokens, not the listed ${model.contextWindow}.`;
		if (earlier?.tokens !== window.tokens)
			journal.note("size", target, line, earlier ? [] : [`${LASTING_FIX} ${SMALLER_WINDOW.advise?.(window)}`]);
	}
}

function windowAmong(repairs: readonly ProvenRepair[]): ContextWindow | undefined {
	return repairs.findLast(({ repair }) => repair === SMALLER_WINDOW.name)?.edit as ContextWindow | undefined;
}
