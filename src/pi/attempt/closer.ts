/** How long a stream may stay open once its reply is known to be whole. Usage that has not come gets longer. */
const WAIT_FOR_END_MS = 3000;
const WAIT_FOR_USAGE_MS = 10_000;
const DONE = /(?:^|\n)data: ?\[DONE\]\s*$/;
const DONE_BYTES = 24;
/** Anthropic's adapter takes a stream without this for a broken one. */
const MESSAGE_STOP = '\n\nevent: message_stop\ndata: {"type":"message_stop"}\n\n';

/**
 * Ends a stream that stays open after a reply that is known to be whole, so that the adapter completes the reply.
 * It may outlast the attempt: some adapters stop reading at their last event, and the open socket would keep `pi -p`
 * from exiting.
 */
export class Closer {
	hasDoneMarker = false;
	#timer: NodeJS.Timeout | undefined;
	/** Present while a stream is open. */
	#close: ((lastWords: string) => void) | undefined;
	/** Some gateways put a finish reason on every chunk, so one counts only after text that had none. */
	#reasons: "untested" | "meant" | "given" | "idle" = "untested";

	fetchThrough(send: typeof fetch): typeof fetch {
		return async (...request) => {
			this.#forget();
			const response = await send(...request);
			if (!response.ok || !response.body) return response;
			return new Response(this.#closable(response.body), response);
		};
	}

	#closable(body: ReadableStream<Uint8Array>): ReadableStream<Uint8Array> {
		const reader = body.getReader();
		let lastWords = "";
		const close = (words: string): void => {
			lastWords = words;
			// A read that is waiting then ends as if the server had closed. The stream may have failed meanwhile.
			reader.cancel().catch(() => {});
		};
		const onEnd = (): void => {
			if (this.#close === close) this.#forget();
		};
		let tail = "";
		const onBytes = (bytes: Uint8Array): void => {
			tail = (tail + Buffer.from(bytes.subarray(-DONE_BYTES)).toString()).slice(-DONE_BYTES);
			if (!DONE.test(tail)) return;
			this.hasDoneMarker = true;
			this.#closeIn(WAIT_FOR_END_MS);
		};
		this.#close = close;
		reader.closed.then(onEnd, onEnd);
		return new ReadableStream({
			async pull(controller) {
				const { done, value } = await reader.read();
				if (!done) onBytes(value);
				if (!done) return controller.enqueue(value);
				if (lastWords) controller.enqueue(new TextEncoder().encode(lastWords));
				controller.close();
			},
			cancel: (reason) => reader.cancel(reason),
		});
	}

	onRawEvent(data: unknown): void {
		const { type, event_type, choices, candidates, delta, usage, usageMetadata } = Object(data);
		if (type === "message_delta" && delta?.stop_reason) this.#closeIn(WAIT_FOR_END_MS, MESSAGE_STOP);
		if (/^(?:response\.(?:completed|incomplete)|interaction\.completed)$/.test(type ?? event_type))
			this.#closeIn(WAIT_FOR_END_MS);
		const [choice] = choices ?? candidates ?? [];
		const { role: _role, ...written } = choice?.delta ?? choice?.content?.parts?.[0] ?? {};
		const hasContent = Object.values(written).some(Boolean);
		const hasReason = Boolean(choice?.finish_reason || choice?.finishReason);
		this.#followReasons(hasContent, hasReason);
		if (this.#reasons !== "given") return;
		if (usage || usageMetadata) this.#closeIn(WAIT_FOR_END_MS);
		else if (hasReason && (!hasContent || candidates)) this.#closeIn(WAIT_FOR_USAGE_MS);
	}

	#followReasons(hasContent: boolean, hasReason: boolean): void {
		if (this.#reasons === "given" && hasContent) {
			this.#reasons = "idle";
			clearTimeout(this.#timer);
		}
		if (this.#reasons === "untested" && (hasContent || hasReason)) this.#reasons = hasReason ? "idle" : "meant";
		if (this.#reasons === "meant" && hasReason) this.#reasons = "given";
	}

	#closeIn(delayMs: number, lastWords = ""): void {
		clearTimeout(this.#timer);
		if (this.#close) this.#timer = setTimeout(() => this.#close?.(lastWords), delayMs).unref();
	}

	#forget(): void {
		clearTimeout(this.#timer);
		this.#timer = undefined;
		this.#close = undefined;
		this.#reasons = "untested";
	}
}
