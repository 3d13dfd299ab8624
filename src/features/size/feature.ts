import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { Failure } from "../../core/failure/failure.ts";
import type { Incident } from "../../core/incident.ts";
import type { Decision } from "../../core/policy/decide.ts";
import type { Proposal } from "../../core/policy/proposal.ts";
import type { Remedy, RemedyContext } from "../../core/ports.ts";
import type { ContextWindow } from "../../core/window.ts";
import type { Attempt, Interceptor } from "../../pi/attempt/attempt.ts";
import type { PiModel } from "../../pi/attempt/wrapper.ts";
import type { Exchange, Feature, ReplyCheck, Requester, SummaryRequest } from "../../pi/feature.ts";
import type { Services } from "../../pi/services.ts";
import { RepairFeature } from "../repair/feature.ts";
import { CutPrompt } from "./cut-prompt.ts";
import { carryFileLists } from "./file-lists.ts";
import { Fitting } from "./fit-plan.ts";
import { SummaryFitter } from "./fit-summary.ts";
import type { Fit } from "./fit-turn.ts";
import { TurnFitter } from "./fit-turn.ts";
import { isFutile } from "./futile-compaction.ts";
import { LearnedWindows } from "./learned-windows.ts";

const OUTGROWN: Failure = {
	class: "context_overflow",
	trait: "outgrown",
	rule: "outgrown",
	reason: "the conversation has outgrown the model",
};

/** Makes a conversation, or the request for its summary, fit the model's context window. */
export class SizeFeature implements Feature {
	readonly remedy: Remedy<Exchange> = {
		explain: (incident, context) => this.#explain(incident, context),
		propose: (incident, context) => proposalsFor(this.#fitFor(incident, context)),
		onDecision: (...given) => this.#onDecision(...given),
	};
	readonly check: ReplyCheck = {
		inspect: async ({ reply, attempt }) => {
			const objection =
				this.#services.session.settings.guards.cutPrompt && (await this.#cutPrompt.failureOf(reply, attempt));
			return objection ? { kind: "reject", objection } : undefined;
		},
	};
	readonly #services: Services;
	readonly #learned: LearnedWindows;
	readonly #turns: TurnFitter;
	readonly #summaries = new WeakMap<Requester, SummaryFitter>();
	readonly #cutPrompt = new CutPrompt();

	constructor(services: Services) {
		const { session, features, models, turn } = services;
		const { proven } = features.find(RepairFeature);
		this.#services = services;
		this.#learned = new LearnedWindows(session, proven);
		this.#turns = new TurnFitter(services, this.#learned, proven);
		const fitting = (): Fitting => turn.dispatcher.request.stateOf(Fitting);
		services.on("session_before_compact", (event) => {
			const { model } = session.ctx;
			if (session.driver !== "off" && model && isFutile(event, models.windows.limitOf(model).tokens))
				return { cancel: true };
			return carryFileLists(event);
		});
		services.on("session_compact", () => {
			fitting().budget = undefined;
		});
		services.on("session_compact_failed", ({ aborted, reason, errorMessage = "" }) => {
			if (!aborted && reason === "overflow") fitting().whyNoSummary = errorMessage;
		});
	}

	windowOf(model: PiModel): ContextWindow | undefined {
		return this.#learned.inForce(model);
	}

	/** A turn that is known not to fit is held back, and fails as if the provider had refused it. */
	intercept({ plan: { purpose, request } }: Attempt): Interceptor | undefined {
		if (purpose !== "turn" || !request || !this.#turns.isOutgrown(request.stateOf(Fitting))) return undefined;
		return { refuse: async () => ({ kind: "failure", failure: OUTGROWN }) };
	}

	writeSummary(summary: SummaryRequest): Promise<AssistantMessage | Error> {
		const fitter = new SummaryFitter(summary, this.#services.models, this.#learned);
		this.#summaries.set(summary.requester, fitter);
		return fitter.write();
	}

	#fitFor(incident: Incident, context: RemedyContext<Exchange>): Fit | undefined {
		const { attempt, requester } = context.attempt;
		if (!isOverflow(incident, context)) return undefined;
		if (attempt.plan.purpose === "turn") return this.#turns.fitFor(incident, attempt, context.request);
		return this.#summaries.get(requester)?.fitFor(incident);
	}

	#explain(incident: Incident, context: RemedyContext<Exchange>): Incident {
		if (!isOverflow(incident, context)) return incident;
		const fit = this.#fitFor(incident, context);
		const isCompactionOn = this.#services.session.hostSettings().compaction?.enabled !== false;
		if (!fit) return { ...incident, mayCompact: isCompactionOn && context.attempt.attempt.plan.purpose === "turn" };
		const { model, window, mayCompact, explanation } = fit;
		const windowTokens = this.#learned.isNews(window, model) ? window.tokens : undefined;
		return { ...incident, mayCompact: isCompactionOn && mayCompact, windowTokens, explanation };
	}

	async #onDecision(incident: Incident, { step }: Decision, context: RemedyContext<Exchange>): Promise<void> {
		const fit = this.#fitFor(incident, context);
		const isLeftToPi = step.action === "hand_over";
		if (isLeftToPi) context.request.stateOf(Fitting).hasPiCompacted = true;
		fit?.remember?.();
		if (fit) await this.#learned.learn(fit.window, fit.model, incident, context.attempt.requester.journal);
	}
}

function isOverflow(incident: Incident, context: RemedyContext<Exchange>): boolean {
	return incident.failure.class === "context_overflow" && !incident.isUnproven && !context.needsTime(incident);
}

function proposalsFor(fit: Fit | undefined): Proposal[] {
	const shrink = fit?.apply;
	if (!shrink) return [];
	const apply: Proposal["apply"] = async () => {
		shrink();
		return { kind: "resend" };
	};
	return [{ kind: "change", loss: "content", name: "make-room", description: "making room", apply }];
}
