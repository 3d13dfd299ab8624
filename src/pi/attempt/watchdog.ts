const LONGEST_TICK_MS = 1000;

export interface Patience {
	/** 0 is no limit, for both. */
	timeoutMs: number;
	firstTokenMs: number;
	/** Time in a dialog is not the model's silence. */
	isPaused(): boolean;
}

/** Notices a request on which the model makes no progress. pi's idle timeout does not, since keep-alives reset it. */
export class Watchdog {
	readonly #patience: Patience;
	readonly #onTimeout: (limit: "timeoutMs" | "firstTokenMs") => void;
	readonly #onSilence: (silentMs: number) => void;
	#timer: NodeJS.Timeout | undefined;
	#hasProgressed = false;
	#silentMs = 0;
	#countedToMs = performance.now();

	constructor(
		patience: Patience,
		onTimeout: (limit: "timeoutMs" | "firstTokenMs") => void,
		onSilence: (silentMs: number) => void,
	) {
		this.#patience = patience;
		this.#onTimeout = onTimeout;
		this.#onSilence = onSilence;
		this.#tick(0);
	}

	onProgress(): void {
		this.#hasProgressed = true;
		this.#silentMs = 0;
		this.#countedToMs = performance.now();
	}

	stop(): void {
		clearTimeout(this.#timer);
	}

	#tick(sleptMs: number): void {
		const { timeoutMs, firstTokenMs, isPaused } = this.#patience;
		const nowMs = performance.now();
		// A tick that comes very late means that the machine slept, which is not the model's silence.
		if (!isPaused()) this.#silentMs += Math.min(nowMs - this.#countedToMs, 2 * sleptMs);
		this.#countedToMs = nowMs;
		const isStarting = !this.#hasProgressed && firstTokenMs > 0 && (timeoutMs === 0 || firstTokenMs <= timeoutMs);
		const limitMs = (isStarting ? firstTokenMs : timeoutMs) || Number.POSITIVE_INFINITY;
		if (this.#silentMs >= limitMs) {
			this.#onTimeout(isStarting ? "firstTokenMs" : "timeoutMs");
			return;
		}
		this.#onSilence(this.#silentMs);
		const tickMs = Math.ceil(Math.min(LONGEST_TICK_MS, limitMs / 10, limitMs - this.#silentMs));
		this.#timer = setTimeout(() => this.#tick(tickMs), tickMs).unref();
	}
}
