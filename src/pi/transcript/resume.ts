// pi sends a request only for a message. An empty one, which the model never sees, makes it send one with none.
import type { ContextEvent, ExtensionAPI, SessionBoundaryDraft, TurnEndEvent } from "@earendil-works/pi-coding-agent";
import type { QueueMirror } from "./queue-mirror.ts";

export const RESUME_MESSAGE = "resilience.resume";

type Messages = ContextEvent["messages"];

export class Resumer {
	readonly #pi: ExtensionAPI;
	readonly #queue: QueueMirror;
	#marker: "none" | "starting" | "in_context" = "none";

	constructor(pi: ExtensionAPI, queue: QueueMirror) {
		this.#pi = pi;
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
	startRun(): void {
		this.#marker = "starting";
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
