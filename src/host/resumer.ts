import type { ContextEvent, SessionBoundaryDraft, TurnEndEvent } from "@earendil-works/pi-coding-agent";
import { RESUME_MESSAGE } from "../entries.ts";
import type { QueuedInput } from "./queue.ts";
import type { Session } from "./session.ts";

type Messages = ContextEvent["messages"];

/** Makes pi send a request with no new user message, by way of an empty one that the model never sees. */
export class Resumer {
	readonly #session: Session;
	#marker: "none" | "starting" | "in_context" = "none";
	/** What pi's TUI has moved from its queues to the editor. */
	#displaced: readonly QueuedInput[] = [];

	constructor(session: Session) {
		this.#session = session;
	}

	get isPending(): boolean {
		return this.#marker !== "none";
	}

	/** Whether the run that is starting is ours and not a prompt. */
	get isStarting(): boolean {
		return this.#marker === "starting";
	}

	/** `ctx.abort()` is the only way to end a request. It settles the run, and in the TUI empties the queues. */
	interrupt(why: "stall" | "reroute"): void {
		const session = this.#session;
		const { ctx, queue, request, modelName } = session;
		const sent = request.kind === "sent" ? request : { model: modelName, sentAtMs: Date.now() };
		const queued = queue.inputs;
		session.request = {
			kind: "interrupted",
			why,
			model: sent.model,
			sentAtMs: sent.sentAtMs,
			draft: ctx.ui.getEditorText(),
		};
		ctx.abort();
		this.#displaced = ctx.hasPendingMessages() ? [] : queued;
	}

	/** Starts a run from the idle state. `draft` undoes what an interruption did to the editor. */
	startRun(draft?: string): void {
		if (draft === undefined) this.#displaced = [];
		else if (this.#displaced.length > 0) this.#session.ctx.ui.setEditorText(draft);
		this.#marker = "starting";
		this.#session.pi.sendMessage({ customType: RESUME_MESSAGE, content: [], display: false }, { triggerTurn: true });
	}

	onTurnStart(): void {
		if (this.#marker === "starting") this.#marker = "in_context";
		for (const { text, images = [], streamingBehavior } of this.#displaced) {
			const options = { deliverAs: streamingBehavior, expandPromptTemplates: true };
			this.#session.pi.sendUserMessage([{ type: "text", text }, ...images], options);
		}
		this.#displaced = [];
	}

	/**
	 * pi takes a queued follow-up before it honours `continue`, but steering before either. Steering of the user's
	 * own does that job already, and ours would be left over behind it.
	 */
	getAheadOfFollowUps({ context }: TurnEndEvent): void {
		const { pi, queue } = this.#session;
		const kinds = queue.inputs.map(({ streamingBehavior }) => streamingBehavior);
		if (context.pendingMessages[0]?.role !== "user" || !kinds.includes("followUp") || kinds.includes("steer")) return;
		this.#marker = "in_context";
		pi.sendMessage({ customType: RESUME_MESSAGE, content: [], display: false }, { deliverAs: "steer" });
	}

	/** An empty assistant message is a placeholder that a killed pi left behind. */
	hide(messages: Messages): Messages {
		if (this.#marker === "none") return messages;
		return messages.filter((message) =>
			message.role === "custom"
				? message.customType !== RESUME_MESSAGE
				: message.role !== "assistant" || message.content.length > 0,
		);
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
