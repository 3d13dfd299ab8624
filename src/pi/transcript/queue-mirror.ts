// pi tells an extension only whether the user has queued messages, and not which.
import type { ExtensionContext, InputEvent, MessageStartEvent } from "@earendil-works/pi-coding-agent";

type Kind = InputEvent["streamingBehavior"];

export class QueueMirror {
	readonly #ctx: ExtensionContext;
	#inputs: Kind[] = [];
	/** An input of this tick may not have reached pi's queue yet. */
	#isFresh = false;

	constructor(ctx: ExtensionContext) {
		this.#ctx = ctx;
	}

	/** pi's queues are only ever emptied whole, so an empty one is all that we can have missed. */
	get kinds(): readonly Kind[] {
		return this.#ctx.hasPendingMessages() ? this.#inputs : [];
	}

	add({ streamingBehavior }: InputEvent): undefined {
		const earlier = this.#ctx.hasPendingMessages() || this.#isFresh ? this.#inputs : [];
		this.#inputs = streamingBehavior ? [...earlier, streamingBehavior] : earlier;
		this.#isFresh = true;
		setImmediate(() => {
			this.#isFresh = false;
		});
	}

	/** Steering is delivered first, and each kind in order. */
	onDelivery({ role }: MessageStartEvent["message"]): void {
		if (role !== "user") return;
		const steering = this.#inputs.indexOf("steer");
		this.#inputs = this.#inputs.toSpliced(Math.max(0, steering), 1);
	}
}
