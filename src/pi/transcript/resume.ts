// pi sends a request only for a message. An empty one, which the model never sees, makes it send one with none.

import type { ContextEvent, ExtensionAPI, SessionBoundaryDraft, TurnEndEvent } from "@earendil-works/pi-coding-agent";
import { CONTINUE_NUDGE } from "../../core/failure/shortfall.ts";
import { NUDGE_MESSAGE, RESUME_MESSAGE } from "../../report/entries.ts";
import { latestOutcome } from "../../report/outcome.ts";
import type { Session } from "../session.ts";
import type { QueueMirror } from "./queue-mirror.ts";
import { withLostResults } from "./unanswered-calls.ts";

type Messages = ContextEvent["messages"];

export class Resumer {
	readonly #pi: ExtensionAPI;
	readonly #queue: QueueMirror;
	/** Only then can the history hold our empty message, or a result that we have made up for. */
	#wasResumed: boolean;
	#marker: "none" | "starting" | "in_context" = "none";

	constructor({ pi, ctx }: Session, queue: QueueMirror) {
		this.#pi = pi;
		this.#wasResumed = ctx.sessionManager
			.getEntries()
			.some((entry) => entry.type === "custom_message" && entry.customType === RESUME_MESSAGE);
		this.#queue = queue;
	}

	get isPending(): boolean {
		return this.#marker !== "none";
	}

	/** Whether the run that is starting is ours and not a prompt. */
	get isStarting(): boolean {
		return this.#marker === "starting";
	}

	/** Starts a run from the idle state. */
	startRun(isReplyCut: boolean): void {
		this.#marker = "starting";
		this.#wasResumed = true;
		if (isReplyCut) this.#pi.sendMessage({ customType: NUDGE_MESSAGE, content: CONTINUE_NUDGE, display: false });
		this.#pi.sendMessage({ customType: RESUME_MESSAGE, content: [], display: false }, { triggerTurn: true });
	}

	onTurnStart(): void {
		if (this.isStarting) this.#marker = "in_context";
	}

	/**
	 * pi takes a queued follow-up before it honours `continue`, but steering before either. Steering of the user's
	 * own does that job already, and ours would be left over behind it.
	 */
	getAheadOfFollowUps({ context }: TurnEndEvent): void {
		const { kinds } = this.#queue;
		if (context.pendingMessages[0]?.role !== "user" || !kinds.includes("followUp") || kinds.includes("steer")) return;
		this.#marker = "in_context";
		this.#pi.sendMessage({ customType: RESUME_MESSAGE, content: [], display: false }, { deliverAs: "steer" });
	}

	/** The history as the model gets it. An empty assistant message is a placeholder that a killed pi left behind. */
	historyFor(messages: Messages): Messages {
		if (!this.#wasResumed && !this.isPending) return messages;
		const shown = messages.filter((message) =>
			message.role === "custom"
				? message.customType !== RESUME_MESSAGE
				: message.role !== "assistant" || message.content.length > 0,
		);
		return this.#wasResumed ? withLostResults(shown) : shown;
	}

	/**
	 * The edits that take our message out of the context for good. Not while a retry is to come: the message before it
	 * may be a failed run's error, after which pi refuses to continue.
	 */
	omissions({ context }: TurnEndEvent): SessionBoundaryDraft[] {
		if (this.#marker !== "in_context") return [];
		const ours = context.contextEntries.filter(
			({ messages: [message] }) => message?.role === "custom" && message.customType === RESUME_MESSAGE,
		);
		if (ours.length > 0) this.#marker = "none";
		return ours.map(({ sourceEntry }) => ({ type: "context_edit", targetId: sourceEntry.id, replacement: null }));
	}
}

/** What is left to do: to answer the history, to go on from a reply that is cut short, or nothing. */
export function workLeft({ sessionManager }: Session["ctx"]): "answer" | "go_on" | undefined {
	const outcome = latestOutcome(sessionManager.getBranch());
	if (outcome === undefined || outcome === "finished") return undefined;
	const last = sessionManager.buildSessionProjection().messages.findLast((message) => {
		if (message.role === "custom") return message.content.length > 0;
		if (message.role !== "assistant") return message.role !== "system";
		return message.content.length > 0 && !["error", "aborted"].includes(message.stopReason);
	});
	// A prompt that fits no model has left the context.
	if (last?.role !== "assistant") return last && "answer";
	if (last.content.some(({ type }) => type === "toolCall")) return "answer";
	return last.stopReason === "stop" ? undefined : "go_on";
}
