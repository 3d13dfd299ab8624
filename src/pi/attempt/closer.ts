const WAIT_FOR_USAGE_MS = 3000;
/** Anthropic's adapter takes a stream without this for a broken one. */
const MESSAGE_STOP = '\n\nevent: message_stop\ndata: {"type":"message_stop"}\n\n';

/**
 * Ends a stream that stays open after its finish reason, so that the adapter completes the reply. It may outlast the
 * attempt: some adapters stop reading at their last event, and the open socket would keep `pi -p` from exiting.
 */
export class Closer {
	#timer: NodeJS.Timeout | undefined;
	/** Present while a stream is open. */
	#close: ((lastWords: string) => void) | undefined;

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
		this.#close = close;
		reader.closed.then(onEnd, onEnd);
		return new ReadableStream({
			async pull(controller) {
				const { done, value } = await reader.read();
				if (!done) return controller.enqueue(value);
				if (lastWords) controller.enqueue(new TextEncoder().encode(lastWords));
				controller.close();
			},
			cancel: (reason) => reader.cancel(reason),
		});
	}

	onRawEvent(data: unknown): void {
		const { type, event_type, choices, candidates, delta } = Object(data);
		const isFinished =
			choices?.[0]?.finish_reason ||
			candidates?.[0]?.finishReason ||
			delta?.stop_reason ||
			/^(?:response\.(?:completed|incomplete)|interaction\.completed)$/.test(type ?? event_type);
		if (!isFinished || !this.#close) return;
		const lastWords = type === "message_delta" ? MESSAGE_STOP : "";
		this.#timer ??= setTimeout(() => this.#close?.(lastWords), WAIT_FOR_USAGE_MS).unref();
	}

	/** Some gateways name a finish reason and go on writing. */
	onProgress(): void {
		this.#timer?.refresh();
	}

	#forget(): void {
		clearTimeout(this.#timer);
		this.#timer = undefined;
		this.#close = undefined;
	}
}
