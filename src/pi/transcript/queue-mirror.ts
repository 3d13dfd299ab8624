// pi tells an extension only whether the user has queued messages, and not which.
import type { ExtensionContext, InputEvent, MessageStartEvent } from "@earendil-works/pi-coding-agent";

export type QueuedInput = Pick<InputEvent, "text" | "images" | "streamingBehavior">;

export class QueueMirror {
	readonly #ctx: ExtensionContext;
	#inputs: QueuedInput[] = [];
	/** An input of this tick may not have reached pi's queue yet. */
	#isFresh = false;

	constructor(ctx: ExtensionContext) {
		this.#ctx = ctx;
	}

	/** pi's queues are only ever emptied whole, so an empty one is all that we can have missed. */
	get inputs(): readonly QueuedInput[] {
		return this.#ctx.hasPendingMessages() ? this.#inputs : [];
	}

	add({ text, images, streamingBehavior }: InputEvent): undefined {
		const earlier = this.#ctx.hasPendingMessages() || this.#isFresh ? this.#inputs : [];
		this.#inputs = streamingBehavior ? [...earlier, { text, images, streamingBehavior }] : earlier;
		this.#isFresh = true;
		setImmediate(() => {
			this.#isFresh = false;
		});
	}

	/** Steering is delivered first, and each kind in order. */
	onDelivery({ role }: MessageStartEvent["message"]): void {
		if (role !== "user") return;
		const steering = this.#inputs.findIndex(({ streamingBehavior }) => streamingBehavior === "steer");
		this.#inputs = this.#inputs.toSpliced(Math.max(0, steering), 1);
	}
}
