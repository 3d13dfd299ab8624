// pi sends a request only for a message. An empty one, which the model never sees, makes it send one with none.
import type {
	ContextEvent,
	ExtensionAPI,
	ExtensionContext,
	SessionBoundaryDraft,
	TurnEndEvent,
} from "@earendil-works/pi-coding-agent";
import type { QueuedInput, QueueMirror } from "./queue-mirror.ts";

export const RESUME_MESSAGE = "resilience.resume";

type Messages = ContextEvent["messages"];

interface Host {
	pi: ExtensionAPI;
	ctx: ExtensionContext;
	queue: QueueMirror;
}

export class Resumer {
	readonly #host: Host;
	#marker: "none" | "starting" | "in_context" = "none";
	/** What pi's TUI has moved from its queues to the editor, and what the editor held before. */
	#displaced: { inputs: readonly QueuedInput[]; draft: string } | undefined;

	constructor(host: Host) {
		this.#host = host;
	}

	get isPending(): boolean {
		return this.#marker !== "none";
	}

	/** Whether the run that is starting is ours and not a prompt. */
	get isStarting(): boolean {
		return this.#marker === "starting";
	}

	/** Ends the run in order to end its request. In the TUI that empties the queues, which `startRun` undoes. */
	abortRun(): void {
		const { ctx, queue } = this.#host;
		const before = { inputs: queue.inputs, draft: ctx.ui.getEditorText() };
		ctx.abort();
		this.#displaced = ctx.hasPendingMessages() || before.inputs.length === 0 ? undefined : before;
	}

	/** Starts a run from the idle state. */
	startRun(followsAbort: boolean): void {
		if (!followsAbort) this.#displaced = undefined;
		if (this.#displaced) this.#host.ctx.ui.setEditorText(this.#displaced.draft);
		this.#marker = "starting";
		this.#host.pi.sendMessage({ customType: RESUME_MESSAGE, content: [], display: false }, { triggerTurn: true });
	}

	onTurnStart(): void {
		const inputs = this.isStarting ? (this.#displaced?.inputs ?? []) : [];
		if (this.isStarting) this.#marker = "in_context";
		for (const { text, images = [], streamingBehavior } of inputs) {
			const options = { deliverAs: streamingBehavior, expandPromptTemplates: true };
			this.#host.pi.sendUserMessage([{ type: "text", text }, ...images], options);
		}
		this.#displaced = undefined;
	}

	/**
	 * pi takes a queued follow-up before it honours `continue`, but steering before either. Steering of the user's
	 * own does that job already, and ours would be left over behind it.
	 */
	getAheadOfFollowUps({ context }: TurnEndEvent): void {
		const { pi, queue } = this.#host;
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
