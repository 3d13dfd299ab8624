import type { ToolResultMessage } from "@earendil-works/pi-ai";
import type { Failure } from "../../core/failure/failure.ts";
import { CONTINUE_NUDGE, isLongTextAlone } from "../../core/failure/shortfall.ts";
import type { Incident } from "../../core/incident.ts";
import type { Message } from "../../core/message.ts";
import { callsOf, textOf } from "../../core/message.ts";
import { backoffMs } from "../../core/policy/backoff.ts";
import type { Remedy, RemedyContext } from "../../core/ports.ts";
import { SHORT_MESSAGE } from "../../core/probe-messages.ts";
import type { Attempt, Ended, Interceptor, Objection } from "../../pi/attempt/attempt.ts";
import type { Exchange, Feature, Inspection, ReplyCheck } from "../../pi/feature.ts";
import type { Services } from "../../pi/services.ts";
import { CallStreak } from "./call-streak.ts";
import { isLimitNotice } from "./false-finish.ts";
import { adviceForBrokenCall, lineIfMeant, objectionTo, SAME_CALLS_LIMIT, WORD_ON_REPEATS } from "./guards.ts";
import { FINISH_NUDGE, hasOpenEnding } from "./open-ending.ts";
import { refusalIn } from "./refused-summary.ts";
import { Repeated, streamGuard } from "./stream-guard.ts";

/** In a `RequestState`: the attempts in a row whose stream broke in a long text. */
class BrokenTexts {
	count = 0;
}

/** Catches replies that report no error and are still no answer. A pattern only raises a question. */
export class GuardsFeature implements Feature {
	readonly check: ReplyCheck = { inspect: (exchange) => this.#inspect(exchange), inspectSummary: refusalIn };
	readonly remedy: Remedy<Exchange> = {
		onFailure({ failure }, { attempt, request }) {
			const broken = request.stateOf(BrokenTexts);
			if (isBrokenTurn(failure, attempt)) broken.count = isLongTextAlone(attempt.reply) ? broken.count + 1 : 0;
		},
		explain: (incident, context) => this.#withAdvice(incident, context),
		onDecision: ({ failure }, { step }, { attempt }) => {
			if (failure.class === "loop" && attempt.attempt.plan.purpose === "turn")
				this.#streak.flag(step.action === "switch");
		},
	};
	readonly #services: Services;
	#streak: CallStreak;
	#hasSpokenOfRepeats = false;

	constructor(services: Services) {
		this.#services = services;
		this.#streak = this.#newStreak();
		services.on("message_end", ({ message }) => {
			if (message.role === "user") this.#streak = this.#newStreak();
			const told = message.role === "toolResult" ? this.#onResult(message) : undefined;
			return told && { message: told };
		});
	}

	intercept(attempt: Attempt): Interceptor | undefined {
		const { settings, ctx } = this.#services.session;
		return settings.guards.repetition && attempt.plan.watch
			? streamGuard(attempt, ctx.model?.maxTokens ?? 0)
			: undefined;
	}

	#newStreak(): CallStreak {
		return new CallStreak((tool) => {
			const { parameters } = this.#services.session.pi.getAllTools().find(({ name }) => name === tool) ?? {};
			return Object(parameters).required ?? [];
		});
	}

	/** Adds a word for the model to the result, once in a streak. A message of its own could break the order of roles. */
	#onResult(result: ToolResultMessage): ToolResultMessage | undefined {
		const streak = this.#streak;
		const { session, turn } = this.#services;
		if (!streak.onResult(result, Date.now()) || !session.settings.guards.sameCall) return undefined;
		const repeats = streak.isFailing ? -1 : streak.sameCalls - SAME_CALLS_LIMIT;
		const isNews = !this.#hasSpokenOfRepeats;
		this.#hasSpokenOfRepeats = repeats >= 0;
		if (repeats < 0) return undefined;
		const { journal, recovery, target } = turn.dispatcher;
		if (isNews) {
			journal.note("doubt", target, `The model keeps repeating ${result.toolName}; it may be waiting, so it goes on.`);
			return { ...result, content: [...result.content, { type: "text", text: `\n${WORD_ON_REPEATS}` }] };
		}
		const untilMs = Date.now() + backoffMs(session.limits().repeatBackoff, repeats);
		journal.labelDelay({ label: `${streak.sameCalls} equal calls — next`, untilMs });
		recovery.waitUntil(untilMs);
		return undefined;
	}

	async #inspect(exchange: Exchange): Promise<Inspection | undefined> {
		const { reply, attempt, requester } = exchange;
		const { pi, ctx, settings } = this.#services.session;
		const streak = this.#streak;
		streak.onReply(reply, Date.now());
		const history = (): readonly Message[] => ctx.sessionManager.buildSessionProjection().messages;
		const facts = { reply, text: textOf(reply).trim(), streak, tools: () => pi.getActiveTools(), history };
		const objection = objectionTo(facts, settings.guards);
		if (objection && "class" in objection)
			return { kind: "reject", objection, ifNothingBetter: lineIfMeant(objection, facts) };
		if (objection) return this.#inspectNotice(exchange, objection);
		if (attempt.stateOf(Repeated).wasLetRun && reply.stopReason === "toolUse")
			requester.journal.note("doubt", attempt.target, "A call repeats itself, but the model meant that, so it runs.");
		if (settings.guards.openEnding && hasOpenEnding(reply, history)) return { kind: "continue", nudge: FINISH_NUDGE };
		return streak.resumesLoop ? { kind: "accept", isNoProgress: true } : undefined;
	}

	/** A proxy gives its limit notice to any request, and a model does not. */
	async #inspectNotice({ attempt, requester }: Exchange, objection: Objection): Promise<Inspection | undefined> {
		const control = await requester.probe(attempt, [SHORT_MESSAGE]);
		if (!("kind" in control) && (await this.#isLimited(control))) return { kind: "reject", objection };
		if (!this.#services.session.ctx.signal?.aborted)
			requester.journal.note(
				"doubt",
				attempt.target,
				"The reply reads like a limit notice, but the model answers, so it is kept.",
			);
		return undefined;
	}

	async #isLimited(control: Ended): Promise<boolean> {
		if (control.reply.stopReason !== "error") return isLimitNotice(textOf(control.reply).trim());
		return ["quota", "rate_limit"].includes((await this.#services.reader.incidentOf(control)).failure.class);
	}

	/** A gateway's limit on a reply would meet a new start again, so the model is told how to get round it. */
	#withAdvice(incident: Incident, { attempt, request }: RemedyContext<Exchange>): Incident {
		const { failure } = incident;
		if (failure.nudge || !isBrokenTurn(failure, attempt)) return incident;
		if (request.stateOf(BrokenTexts).count > 1)
			return { ...incident, failure: { ...failure, nudge: CONTINUE_NUDGE, keeps: "text" } };
		const isInCall = this.#services.session.settings.guards.cutCall && callsOf(attempt.reply).length > 0;
		return isInCall ? { ...incident, failure: { ...failure, nudge: adviceForBrokenCall(this.#streak) } } : incident;
	}
}

function isBrokenTurn(failure: Failure, { attempt, reply }: Ended): boolean {
	return (
		failure.class === "transient" &&
		attempt.plan.purpose === "turn" &&
		reply.stopReason === "error" &&
		!attempt.interruption
	);
}
