const WAIT_FOR_USAGE_MS = 3000;
/** Anthropic's adapter takes a stream without this for a broken one. */
const MESSAGE_STOP = '\n\nevent: message_stop\ndata: {"type":"message_stop"}\n\n';

/** Ends a stream that stays open after its finish reason, so that the adapter completes the reply. */
export class Closer {
	#timer: NodeJS.Timeout | undefined;
	#close = (_lastWords: string): void => {};

	fetchThrough(send: typeof fetch): typeof fetch {
		return async (...request) => {
			this.stop();
			const response = await send(...request);
			if (!response.ok || !response.body) return response;
			const passage = new TransformStream<Uint8Array, Uint8Array>({
				start: (controller) => {
					this.#close = (lastWords) => {
						try {
							if (lastWords) controller.enqueue(new TextEncoder().encode(lastWords));
							controller.terminate();
						} catch {
							// The stream has ended meanwhile.
						}
					};
				},
				flush: () => this.stop(),
			});
			return new Response(response.body.pipeThrough(passage), response);
		};
	}

	onRawEvent(data: unknown): void {
		const { type, event_type, choices, candidates, delta } = Object(data);
		const isFinished =
			choices?.[0]?.finish_reason ||
			candidates?.[0]?.finishReason ||
			delta?.stop_reason ||
			/^(?:response\.(?:completed|incomplete)|interaction\.completed)$/.test(type ?? event_type);
		if (!isFinished) return;
		const lastWords = type === "message_delta" ? MESSAGE_STOP : "";
		this.#timer ??= setTimeout(() => this.#close(lastWords), WAIT_FOR_USAGE_MS).unref();
	}

	/** Some gateways name a finish reason and go on writing. */
	onProgress(): void {
		this.#timer?.refresh();
	}

	stop(): void {
		clearTimeout(this.#timer);
		this.#timer = undefined;
	}
}
