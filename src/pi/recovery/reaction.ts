// What a turn does at `message_end`. pi acts on the message as it stands afterwards, so the message that is returned
// here decides whether pi's loop goes on, compacts or ends.

import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { Failure } from "../../core/failure/failure.ts";
import type { Incident } from "../../core/incident.ts";
import type { Resolution } from "../../core/recovery.ts";
import type { Retry, Switch } from "../../core/step.ts";
import type { Ended } from "../attempt/attempt.ts";
import { exitWith } from "../exit-status.ts";
import type { Exchange } from "../feature.ts";
import type { Session } from "../session.ts";
import type { Leftovers } from "../transcript/context-edits.ts";
import {
	asError,
	asOverflow,
	cancelledCall,
	leavesToolRow,
	piReading,
	placeholder,
} from "../transcript/replacements.ts";
import { withParts } from "../transcript/whole-reply.ts";
import { addsTo, Continuation, standIn } from "./continuation.ts";
import type { Dispatcher, SessionParts } from "./dispatcher.ts";
import type { Ending } from "./ending.ts";
import { SetAside } from "./ending.ts";
import { handOverToPi } from "./hand-over.ts";
import type { Inspected } from "./inspection.ts";
import { piCompactsFor } from "./own-compaction.ts";

/** How the next request gets sent: in the same loop, or from the end of a loop that an error ended. */
export type Way = "turn" | "settle";

/** What is left to do at the boundaries that follow `message_end`. */
export type Next =
	| { kind: "idle" }
	| { kind: "ask_again"; way: Way; leftovers: Leftovers }
	/** A finished reply is to be continued, unless something is queued. */
	| { kind: "continue"; reply: AssistantMessage; nudge: string }
	/** The continuation added nothing, so it leaves the context. */
	| { kind: "retract" }
	/** pi may compact and ask again. If the run comes to its end first, that did not help. */
	| { kind: "with_pi"; incident: Incident; ended: Exchange; message: AssistantMessage; entryId?: string };

export interface Reaction {
	next: Next;
	/** In place of the reply. */
	message?: AssistantMessage;
}

export const IDLE: Next = { kind: "idle" };

/** In a turn's `RequestState`: the earlier parts of the reply, where only the last message is read. */
export class EarlierParts {
	text = "";
}

export class Reactor {
	readonly #parts: SessionParts;
	readonly #session: Session;
	readonly #dispatcher: Dispatcher;
	readonly #ending: Ending;

	constructor(parts: SessionParts, dispatcher: Dispatcher, ending: Ending) {
		this.#parts = parts;
		this.#session = parts.session;
		this.#dispatcher = dispatcher;
		this.#ending = ending;
	}

	async to(ended: Inspected): Promise<Reaction> {
		const { reply, attempt, inspection } = ended;
		const { request } = this.#dispatcher;
		if (reply.stopReason === "aborted" || this.#session.ctx.signal?.aborted) return { next: IDLE };
		if (attempt.interruption?.kind === "reroute") return this.#askAgain(reply, {});
		const continued = request.stateOf(Continuation).of;
		request.stateOf(Continuation).of = undefined;
		if (continued && !addsTo(continued, ended)) return this.#retract(continued, ended);
		if (attempt.interruption?.kind === "stop")
			return { next: IDLE, message: await this.#ending.giveUp(reply, attempt.interruption.step) };
		if (!this.#hasFailed(ended)) return this.#onAnswer(ended);
		if (inspection.kind === "reject" && inspection.ifNothingBetter)
			Object.assign(request.stateOf(SetAside), { reply: { ...reply }, line: inspection.ifNothingBetter });
		return this.#onFailure(ended);
	}

	/** A budget of 0 for a kind of reply means that such replies are left alone. */
	#hasFailed({ reply, attempt, objection }: Ended): boolean {
		if (attempt.interruption || reply.stopReason === "error") return true;
		if (!objection || !("class" in objection) || objection.limit) return objection !== undefined;
		return this.#session.limits().maxRetries[objection.class] > 0;
	}

	async #onAnswer(ended: Inspected): Promise<Reaction> {
		const { reply, attempt, inspection, isAmended } = ended;
		const whole = withParts(reply, this.#dispatcher.request.stateOf(EarlierParts).text);
		const message = whole ?? (isAmended ? reply : undefined);
		await this.#dispatcher.onAnswer(ended, inspection.kind === "accept" && inspection.isNoProgress);
		exitWith(this.#session, undefined);
		// Only the wrapper can end a continuation that stalls, and leave the run going.
		if (inspection.kind !== "continue" || attempt.plan.isOurIdea || !attempt.call) return { next: IDLE, message };
		return {
			next: { kind: "continue", reply: { ...reply }, nudge: inspection.nudge },
			// pi-subagents ends a child soon after a reply that stops.
			message: this.#session.subagentName === undefined ? message : placeholder(reply, reply.content),
		};
	}

	async #retract(continued: AssistantMessage, ended: Ended): Promise<Reaction> {
		const { recovery } = this.#dispatcher;
		if (isProviderError(ended)) await recovery.shareStatedWait(await this.#parts.reader.incidentOf(ended));
		await this.#dispatcher.close("recovered");
		// A subagent's own reply has been made a placeholder, so the stand-in has to stay.
		const next: Next = this.#session.subagentName === undefined ? { kind: "retract" } : IDLE;
		return { next, message: standIn(continued, ended.reply, this.#session.ctx.mode) };
	}

	async #onFailure(ended: Exchange): Promise<Reaction> {
		const session = this.#session;
		const { reply } = ended;
		session.lookAgain();
		const isCompactionOn = session.hostSettings().compaction?.enabled !== false;
		const isError = isProviderError(ended);
		const mayCompact = isCompactionOn && isError && piReading(reply.errorMessage ?? "", reply.provider) === "overflow";
		const incident = { ...(await this.#parts.reader.incidentOf(ended)), mayCompact };
		const forPi =
			isError && session.driver !== "extension"
				? await handOverToPi(session, this.#dispatcher, reply, incident)
				: undefined;
		if (forPi?.willRetry) return { next: IDLE, message: forPi.message };
		const isFirst = this.#dispatcher.request.timesMet(incident.target, incident.failure.class) === 0;
		if (isCompactionOn && isFirst && piCompactsFor(reply, session.ctx.model, incident.failure.class))
			return { next: { kind: "with_pi", incident, ended, message: reply } };
		return this.#follow(await this.#dispatcher.onFailure(incident, ended), ended, forPi?.message);
	}

	/** `forPi` is the error as pi's own loop has it, where that does the retrying. */
	async #follow(
		{ incident, step }: Resolution,
		ended: Exchange,
		forPi: AssistantMessage | undefined,
	): Promise<Reaction> {
		const { reply } = ended;
		const { failure, error, disguise, isUnproven } = incident;
		const failed = isProviderError(ended) ? reply : { ...reply, content: [] };
		if (step.action === "retry" || step.action === "switch")
			return this.#askAgain(reply, leftoversOf(failure, step, reply));
		if (step.action === "hand_over") {
			const message = (disguise ? undefined : forPi) ?? asError(failed, asOverflow(error, reply.provider));
			return { next: { kind: "with_pi", incident, ended, message }, message };
		}
		// For an overflow, pi would compact again on seeing its own words.
		let asItIs = failure.class === "context_overflow" && !isUnproven ? undefined : forPi;
		if (failure.class === "truncated")
			asItIs = withParts(reply, this.#dispatcher.request.stateOf(EarlierParts).text) ?? reply;
		return { next: IDLE, message: await this.#ending.giveUp(failed, step, asItIs) };
	}

	#askAgain(reply: AssistantMessage, leftovers: Leftovers): Reaction {
		if (leavesToolRow(reply, this.#session.ctx.mode))
			return { next: { kind: "ask_again", way: "settle", leftovers }, message: cancelledCall(reply) };
		return { next: { kind: "ask_again", way: "turn", leftovers }, message: placeholder(reply, leftovers.kept) };
	}
}

function isProviderError({ reply, objection, attempt }: Ended): boolean {
	return reply.stopReason === "error" && !objection && !attempt.interruption;
}

/** What stays in the context of a reply that has failed. */
export function leftoversOf(failure: Failure, step: Retry | Switch, reply: AssistantMessage): Leftovers {
	const isNudged = failure.class === "truncated" || (step.action === "retry" && step.nudge);
	if (!isNudged) return {};
	const kept = failure.keeps && reply.content.filter(({ type }) => failure.keeps === "all" || type === "text");
	return { kept, nudge: failure.nudge };
}
