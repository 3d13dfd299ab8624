import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type Countdown, countdown } from "../../report/phrases.ts";
import { keyText, truncateToWidth, visibleWidth } from "../../sdk.ts";

const STATUS_KEY = "resilience.wait";
const SHORTEST_SHOWN_MS = 300;
/** The spinner, the hourglass, and the border that pi draws on both sides. */
const DECORATION_COLUMNS = 13;

/** The one wait of a session, with its countdown. */
export class Waiter {
	readonly #ctx: ExtensionContext;
	#current: { wait: Countdown; skip: () => void; sinceMs: number } | undefined;
	#shown: { text: string; clear: () => void } | undefined;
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
		[this.#current, this.#shown] = [undefined, undefined];
	}

	#show(wait: Countdown, hasSpinner: boolean): void {
		const { ui, mode } = this.#ctx;
		const display = (text: string | undefined): void =>
			mode === "tui" && hasSpinner ? ui.setWorkingMessage(text) : ui.setStatus(STATUS_KEY, text);
		// A client is told once for each wait, and not every second.
		const text = mode === "tui" ? fitted(wait, process.stdout.columns) : wait.label;
		if (text !== this.#shown?.text) display(`⏳ ${mode === "tui" ? text : countdown(wait, Date.now())}`);
		this.#shown = { text, clear: () => display(undefined) };
	}
}

/** What is least missed gives way first: "to cancel", the clock, and then the label. The time left and the key stay. */
function fitted(wait: Countdown, columns: number): string {
	const key = keyText("app.interrupt").replace("escape", "esc");
	const ending = (hasClock: boolean, hint: string): string => {
		const time = countdown({ ...wait, label: "" }, Date.now(), hasClock);
		return `${time && ` ${time}`} · ${key}${hint}`;
	};
	const roomBefore = (end: string): number => columns - DECORATION_COLUMNS - visibleWidth(end);
	const roomy = [ending(true, " to cancel"), ending(true, "")];
	const end = roomy.find((one) => visibleWidth(wait.label) <= roomBefore(one)) ?? ending(false, "");
	return truncateToWidth(wait.label, Math.max(1, roomBefore(end)), "…") + end;
}
