import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type Countdown, countdown, localTime, timeLeft } from "../../report/phrases.ts";
import { keyText, truncateToWidth, visibleWidth } from "../../sdk.ts";

const STATUS_KEY = "resilience.wait";
const HINT_KEY = "resilience.hint";
const SHORTEST_SHOWN_MS = 300;
/** The spinner, the hourglass, and the border that pi draws on both sides. */
const DECORATION_COLUMNS = 13;

/** The one wait of a session, with its countdown. */
export class Waiter {
	readonly #ctx: ExtensionContext;
	#current: { wait: Countdown; skip: () => void; sinceMs: number } | undefined;
	#shown: { text: string; hint?: string; clear: () => void } | undefined;
	#wake = (): void => {};
	/** The session is over, and nothing may wait or be shown any more. */
	isShutDown = false;

	constructor(ctx: ExtensionContext) {
		this.#ctx = ctx;
	}

	/** The countdown, if there is a wait. */
	get status(): string | undefined {
		return this.#current && countdown(this.#current.wait, Date.now());
	}

	/** Ends the wait and has the request sent. Returns whether there was one. */
	skip(): boolean {
		this.#current?.skip();
		this.wake();
		return this.#current !== undefined;
	}

	/** Has whoever waits look again at once. */
	wake(): void {
		this.#wake();
	}

	/** One stretch of a wait. `hasSpinner` is false outside a turn, where pi does not show the working message. */
	async sleep(
		wait: Countdown,
		checkAtMs: number,
		options: { signal?: AbortSignal; hasSpinner: boolean; skip: () => void },
	): Promise<void> {
		const { signal, hasSpinner, skip } = options;
		if (signal?.aborted || this.isShutDown) return;
		const nowMs = Date.now();
		this.#current = { wait, skip, sinceMs: this.#current?.sinceMs ?? nowMs };
		if (Math.max(wait.untilMs, nowMs) - this.#current.sinceMs >= SHORTEST_SHOWN_MS) this.#show(wait, hasSpinner);
		await new Promise<void>((resolve) => {
			const wake = (): void => {
				clearTimeout(timer);
				signal?.removeEventListener("abort", wake);
				resolve();
			};
			const timer = setTimeout(wake, Math.max(1, checkAtMs - nowMs));
			signal?.addEventListener("abort", wake);
			this.#wake = wake;
		});
	}

	/** The live line for work that has no known end. */
	showWork(label: string, hasSpinner: boolean): void {
		if (!this.isShutDown) this.#show({ label, untilMs: 0 }, hasSpinner);
	}

	shutDown(): void {
		this.isShutDown = true;
		this.wake();
		try {
			this.end();
		} catch {
			// A session that is disposed has no screen left to clear.
		}
	}

	end(): void {
		this.#shown?.clear();
		this.#current = undefined;
		this.#shown = undefined;
	}

	#show(wait: Countdown, hasSpinner: boolean): void {
		const { ui, mode } = this.#ctx;
		const display = (text: string | undefined): void =>
			mode === "tui" && hasSpinner ? ui.setWorkingMessage(text) : ui.setStatus(STATUS_KEY, text);
		// A client is told once for each wait, and not every second.
		const text = mode === "tui" ? fitted(wait, process.stdout.columns) : wait.label;
		if (text !== this.#shown?.text) display(`⏳ ${mode === "tui" ? text : countdown(wait, Date.now())}`);
		const hint = mode === "tui" ? wait.hint : undefined;
		if (hint !== this.#shown?.hint) ui.setStatus(HINT_KEY, hint);
		const clear = (): void => {
			display(undefined);
			if (hint) ui.setStatus(HINT_KEY, undefined);
		};
		this.#shown = { text, hint, clear };
	}
}

/** The longest form that fits. The details give way first, and the cause, the time and the key stay. */
function fitted(wait: Countdown, columns: number): string {
	const { label, cause = label, untilMs, showsClock } = wait;
	const key = keyText("app.interrupt").replace("escape", "esc");
	const nowMs = Date.now();
	const room = columns - DECORATION_COLUMNS;
	const whole = countdown(wait, nowMs);
	const left = untilMs > nowMs ? ` · ${timeLeft(untilMs - nowMs)}` : "";
	const clock = left && showsClock ? localTime(untilMs, nowMs) : undefined;
	const withClock = clock ? [`${cause}${left}, at ${clock} · ${key}`, `${cause} · ${clock} · ${key}`] : [];
	const forms = [`${whole} · ${key} to cancel`, `${whole} · ${key}`, ...withClock];
	const ending = `${left} · ${key}`;
	return (
		forms.find((form) => visibleWidth(form) <= room) ??
		truncateToWidth(cause, Math.max(1, room - visibleWidth(ending)), "…") + ending
	);
}
