const LONGEST_TICK_MS = 1000;

/** Notices a request on which the model makes no progress. pi's idle timeout does not, since keep-alives reset it. */
export class StallWatch {
	readonly #onStall: () => void;
	#timer: NodeJS.Timeout | undefined;
	#silentMs = 0;
	#countedToMs = 0;
	#openDialogs = 0;

	constructor(onStall: () => void) {
		this.#onStall = onStall;
	}

	arm(timeoutMs: number): void {
		this.disarm();
		if (timeoutMs === 0) return;
		this.onProgress();
		const tickMs = Math.min(LONGEST_TICK_MS, Math.ceil(timeoutMs / 20));
		this.#timer = setInterval(() => {
			const nowMs = performance.now();
			// A tick that comes very late means that the machine slept, which is not the model's silence.
			if (this.#openDialogs === 0) this.#silentMs += Math.min(nowMs - this.#countedToMs, 2 * tickMs);
			this.#countedToMs = nowMs;
			if (this.#silentMs < timeoutMs) return;
			this.disarm();
			this.#onStall();
		}, tickMs).unref();
	}

	disarm(): void {
		clearInterval(this.#timer);
		this.#timer = undefined;
	}

	onProgress(): void {
		this.#silentMs = 0;
		this.#countedToMs = performance.now();
	}

	onDialog(change: 1 | -1): void {
		this.#openDialogs = Math.max(0, this.#openDialogs + change);
	}
}
