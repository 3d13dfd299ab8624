import { keyText } from "@earendil-works/pi-coding-agent";
import { oneLine } from "../ui/output.ts";
import { localTime, timeLeft } from "../ui/phrases.ts";
import type { Session } from "./session.ts";

const STATUS_KEY = "resilience.wait";
const TICK_MS = 200;
const SHORTEST_SHOWN_MS = 300;
const SHOW_CLOCK_FROM_MS = 2 * 60_000;

/** `skipped` is `/retry now`; `rerouted` is a change of model by the user. */
export type WaitOutcome = "elapsed" | "cancelled" | "skipped" | "rerouted";

export interface Wait {
	label: string;
	untilMs: number;
	showsClock?: boolean;
}

/** The one wait of a session, with its countdown. */
export class Waiter {
	readonly #session: Session;
	readonly #onTick: () => void;
	#current: { wait: Wait; end: (outcome: WaitOutcome) => void } | undefined;

	constructor(session: Session, onTick: () => void) {
		this.#session = session;
		this.#onTick = onTick;
	}

	/** The countdown, if there is a wait. */
	get status(): string | undefined {
		return this.#current && countdown(this.#current.wait, Date.now());
	}

	/** Returns whether there was a wait to end. */
	end(outcome: WaitOutcome): boolean {
		const current = this.#current;
		current?.end(outcome);
		return current !== undefined;
	}

	/** `hasSpinner` is false outside a turn, where pi does not show the working message. */
	async wait(wait: Wait, signal: AbortSignal | undefined, hasSpinner = true): Promise<WaitOutcome> {
		if (signal?.aborted) return "cancelled";
		const lengthMs = wait.untilMs - Date.now();
		if (lengthMs <= 0) return "elapsed";

		const { ctx } = this.#session;
		const isLive = ctx.mode === "tui";
		const display = (text: string | undefined): void =>
			isLive && hasSpinner ? ctx.ui.setWorkingMessage(text) : ctx.ui.setStatus(STATUS_KEY, text);
		const hint = isLive ? ` · ${keyText("app.interrupt").replace("escape", "esc")} to cancel` : "";
		const isShown = lengthMs >= SHORTEST_SHOWN_MS;
		const monotonicEndMs = performance.now() + lengthMs;

		let outcome: WaitOutcome | undefined;
		let wake = (): void => {};
		const end = (how: WaitOutcome): void => {
			outcome ??= how;
			wake();
		};
		const cancel = (): void => end("cancelled");
		this.#current = { wait, end };
		signal?.addEventListener("abort", cancel);
		try {
			let shown: string | undefined;
			while (!outcome) {
				// The wall clock counts a suspend; the monotonic one keeps a clock set back from lengthening the wait.
				const leftMs = Math.min(wait.untilMs - Date.now(), monotonicEndMs + 1 - performance.now());
				if (leftMs <= 0) return "elapsed";
				const text = `⏳ ${countdown(wait, wait.untilMs - leftMs)}${hint}`;
				if (isShown && text !== shown && (isLive || !shown)) display(text);
				shown = text;
				await new Promise<void>((resolve) => {
					const timer = setTimeout(resolve, Math.min(leftMs, TICK_MS));
					wake = () => {
						clearTimeout(timer);
						resolve();
					};
				});
				if (!outcome) this.#onTick();
			}
			return outcome;
		} finally {
			this.#current = undefined;
			signal?.removeEventListener("abort", cancel);
			if (isShown) display(undefined);
		}
	}
}

export function countdown({ label, untilMs, showsClock }: Wait, nowMs: number): string {
	const leftMs = untilMs - nowMs;
	if (leftMs <= 0) return oneLine(label);
	const clock = showsClock || leftMs >= SHOW_CLOCK_FROM_MS ? `, at ${localTime(untilMs, nowMs)}` : "";
	return oneLine(`${label} in ${timeLeft(leftMs)}${clock}`);
}
