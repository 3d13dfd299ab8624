import type { SessionBoundaryDraft } from "@earendil-works/pi-coding-agent";
import { fullName } from "../../core/chain.ts";
import type { Incident } from "../../core/incident.ts";
import { isSentReply } from "../../core/message.ts";
import type { RequestState } from "../../core/request-state.ts";
import type { ContextWindow } from "../../core/window.ts";
import type { Attempt } from "../../pi/attempt/attempt.ts";
import { optionsLike } from "../../pi/attempt/send.ts";
import type { Call, PiModel } from "../../pi/attempt/wrapper.ts";
import { PendingEdits } from "../../pi/feature.ts";
import { sizeOf } from "../../pi/models/conversation-size.ts";
import { claimSummaries } from "../../pi/recovery/summary.ts";
import type { Services } from "../../pi/services.ts";
import { plural } from "../../report/phrases.ts";
import { compact, estimateTokens } from "../../sdk.ts";
import type { ProvenRepairs } from "../repair/proven-repairs.ts";
import { withholdFrom } from "../repair/storage.ts";
import type { Placed } from "./context-edits.ts";
import { compactionAt, shortenedResults } from "./context-edits.ts";
import { type Budget, type FitPlan, Fitting, planFit, SMALLER } from "./fit-plan.ts";
import type { LearnedWindows } from "./learned-windows.ts";
import { systemTokens, total } from "./plan.ts";

/** Of the room, what the user's own words may take after a summary. */
const PROMPTS_SHARE = 0.15;

/** What an overflow shows, and what could be done about it. */
export interface Fit {
	model: PiModel;
	window: ContextWindow;
	mayCompact: boolean;
	/** Absent if no step of ours helps. */
	apply?(): void;
	explanation?: string;
	/** Keeps what the overflow has shown, for the attempts that follow. */
	remember?(): void;
}

/** Makes a turn's conversation fit its model, by the least lossy step that is left. */
export class TurnFitter {
	readonly #services: Services;
	readonly #learned: LearnedWindows;
	readonly #proven: ProvenRepairs;

	constructor(services: Services, learned: LearnedWindows, proven: ProvenRepairs) {
		this.#services = services;
		this.#learned = learned;
		this.#proven = proven;
	}

	/** Whether the next request is known not to fit, and something can be done about that. If not, it is sent. */
	isOutgrown(fitting: Fitting): boolean {
		const model = this.#model;
		const budget = model && this.#knownBudget(model, fitting);
		if (!budget) return false;
		const items = this.#items();
		return total(items) > budget.roomTokens && this.#plan(items, model, budget, fitting).kind !== "none";
	}

	/** Nothing means that it is pi's to deal with. */
	fitFor(overflow: Incident, like: Attempt, request: RequestState): Fit | undefined {
		const model = this.#model;
		if (!model) return undefined;
		const fitting = request.stateOf(Fitting);
		const items = this.#items();
		const budget =
			overflow.failure.trait === "outgrown"
				? this.#knownBudget(model, fitting)
				: this.#budgetShownBy(overflow, model, items);
		if (!budget) return undefined;
		const plan = this.#plan(items, model, budget, fitting);
		const remember = (): void => {
			if (overflow.failure.trait !== "outgrown") fitting.budget = budget;
		};
		const fit = { model, window: budget.window, mayCompact: plan.kind === "pi", remember };
		if (plan.kind === "pi") return fit;
		if (plan.kind === "none") return { ...fit, explanation: plan.why };
		const apply = (): void => {
			fitting.steps++;
			request
				.stateOf(PendingEdits)
				.makers.push((signal) =>
					plan.kind === "shorten"
						? this.#shorten(plan.from, plan.capTokens)
						: this.#compact(plan.keptFrom, budget, fitting, like.call, signal),
				);
		};
		return { ...fit, apply };
	}

	/** A virtual model's window is that of whichever model its router picks. */
	get #model(): PiModel | undefined {
		const { driver, whyLeftToPi, ctx } = this.#services.session;
		return driver === "off" || whyLeftToPi ? undefined : ctx.model;
	}

	#plan(items: Placed[], model: PiModel, budget: Budget, fitting: Fitting): FitPlan {
		return planFit(items, budget, fitting, this.#services.models.windows.compactionFor(model));
	}

	#budgetShownBy(overflow: Incident, model: PiModel, items: Placed[]): Budget {
		const window = this.#learned.shownBy(overflow, sizeOf(items.map(({ message }) => message)));
		const roomTokens = this.#services.models.windows.roomWithin(window, model, systemTokens(items));
		return { model: fullName(model), window, roomTokens: Math.min(roomTokens, SMALLER * total(items)) };
	}

	#knownBudget(model: PiModel, { budget }: Fitting): Budget | undefined {
		if (budget?.model === fullName(model)) return budget;
		const window = this.#learned.inForce(model);
		const roomTokens = window && this.#services.models.windows.roomWithin(window, model, systemTokens(this.#items()));
		return window && { model: fullName(model), window, roomTokens: Number(roomTokens) };
	}

	/** A failed reply is left out of the request, so it takes no room. */
	#items(): Placed[] {
		return this.#services.session.ctx.sessionManager
			.buildSessionProjection()
			.entries.flatMap(({ sourceEntry: entry, messages }) =>
				messages.flatMap((message) =>
					message.role === "assistant" && (!isSentReply(message) || message.content.length === 0)
						? []
						: { entry, message, role: message.role, tokens: estimateTokens(message) },
				),
			);
	}

	async #shorten(from: number, capTokens: number): Promise<SessionBoundaryDraft[]> {
		const { ctx, home } = this.#services.session;
		const { journal, target } = this.#services.turn.dispatcher;
		const place = { sessionFile: ctx.sessionManager.getSessionFile(), mayWrite: home.agentDir !== undefined };
		const edits = shortenedResults(this.#items().slice(from), capTokens, place);
		if (edits.length > 0)
			journal.note("size", target, `Shortened ${plural(edits.length, "tool result")} for the model, to make room.`);
		return edits;
	}

	/** `like` is the request that did not fit. */
	async #compact(
		keptFrom: number,
		budget: Budget,
		fitting: Fitting,
		like: Call | undefined,
		signal: AbortSignal | undefined,
	): Promise<SessionBoundaryDraft[]> {
		const { ctx } = this.#services.session;
		const { journal, target } = this.#services.turn.dispatcher;
		const items = this.#items();
		if (ctx.mode === "tui") ctx.ui.setWorkingMessage("Compacting to make room");
		try {
			const draft = await compactionAt(items, keptFrom, PROMPTS_SHARE * budget.roomTokens, (preparation) =>
				this.#summarise(preparation, like, AbortSignal.any(signal ? [signal] : [])),
			);
			journal.note(
				"size",
				target,
				`Compacted about ${total(items.slice(0, keptFrom)) - systemTokens(items)} tokens, to make room.`,
			);
			// The provider has the last word on whether the summary has made enough room.
			fitting.budget = undefined;
			return [draft];
		} catch (error) {
			fitting.whyNoSummary = (error as Error).message;
			return [];
		} finally {
			if (ctx.mode === "tui") ctx.ui.setWorkingMessage(undefined);
		}
	}

	async #summarise(
		preparation: Parameters<typeof compact>[0],
		like: Call | undefined,
		signal: AbortSignal,
	): ReturnType<typeof compact> {
		const { ctx, pi } = this.#services.session;
		const { modelRegistry } = ctx;
		const model = ctx.model as PiModel;
		const headers = like && (await optionsLike(like, model.provider, modelRegistry)).headers;
		withholdFrom(preparation, this.#proven);
		claimSummaries(this.#services, signal);
		return compact(
			preparation,
			model,
			undefined,
			undefined,
			undefined,
			signal,
			pi.getThinkingLevel(),
			(asked, context, options) =>
				modelRegistry.streamSimple(asked, context, {
					reasoning: undefined,
					...options,
					headers,
					identity: like?.options.identity,
				}),
		);
	}
}
