import type { AssistantMessage } from "@earendil-works/pi-ai";
import { fullName } from "../../core/chain.ts";
import { Attempt } from "../attempt/attempt.ts";
import { relayOf } from "../attempt/send.ts";
import { type Call, claimSession, claimSignal } from "../attempt/wrapper.ts";
import { wrapProvider } from "../attempt/wrapping.ts";
import type { Session } from "../session.ts";
import type { Dispatcher, SessionParts } from "./dispatcher.ts";

const NOTABLE_SILENCE_MS = 60_000;

/** The request that pi sends for a turn, and those that it sends beside it to keep the cache warm. */
export class Outgoing {
	/** Present while it is under way. */
	attempt: Attempt | undefined;
	readonly #session: Session;
	readonly #parts: SessionParts;
	readonly #dispatcher: Dispatcher;
	#latest: { provider: string; options: Call["options"] } | undefined;
	#releaseSession: (() => void) | undefined;

	constructor(parts: SessionParts, dispatcher: Dispatcher) {
		this.#parts = parts;
		this.#session = parts.session;
		this.#dispatcher = dispatcher;
	}

	/** The attempt, if no wrapper has seen it: a virtual model's, or one that another extension has taken. */
	get bypassing(): Attempt | undefined {
		return this.attempt?.call ? undefined : this.attempt;
	}

	/** What pi and other extensions gave the latest request. Its headers are only for the provider that it went to. */
	latestOptions(provider: string): Call["options"] | undefined {
		return (
			this.#latest && { ...this.#latest.options, ...(provider !== this.#latest.provider && { headers: undefined }) }
		);
	}

	/** Has the request that pi is about to send pass through the attempt. */
	claim(attempt: Attempt): void {
		const { ctx, output, whyLeftToPi, access, id: sessionId } = this.#session;
		const { model, signal } = ctx;
		this.attempt?.finish();
		this.attempt = attempt;
		this.#session.debug(() => `active for provider ${attempt.target.provider}, model ${attempt.target.model}`);
		if (ctx.mode === "tui") this.#showSilence(attempt);
		attempt.ended.signal.addEventListener("abort", () => {
			const { interruption, call } = attempt;
			const isStall = interruption?.kind === "failure" && interruption.failure.class === "stalled";
			const stop = whyLeftToPi && interruption?.kind === "stop" ? interruption.step : undefined;
			if (call || !(isStall || stop)) return;
			// No wrapper is there to end the request or hold it back.
			output.notice(
				`Ended the run: ${isStall ? interruption.failure.reason : stop?.reason}. Resume with /retry now.`,
				"warning",
			);
			ctx.abort();
		});
		if (!model || !signal || whyLeftToPi) return;
		wrapProvider(access, model);
		attempt.whenOver(claimSignal(signal, relayOf(attempt, access), sessionId));
		this.#releaseSession = this.#claimSession();
	}

	/** In a method of its own, so that the relay does not keep the last attempt and its copy of the conversation. */
	#claimSession(): () => void {
		const { sender, accounts } = this.#parts;
		return claimSession(this.#session.id, (call, send) =>
			sender.pass(this.#dispatcher.planFor(accounts.targetFor(fullName(call.model))), call, send),
		);
	}

	/** The attempt that led to this reply. A request can fail before it has one, as when a router throws. */
	finish(reply: AssistantMessage): Attempt {
		const attempt = this.attempt ?? new Attempt({ target: this.#dispatcher.target, purpose: "turn" });
		this.attempt = undefined;
		attempt.finish();
		if (attempt.call) {
			const { onPayload, headers, identity, apiKey = "\0" } = attempt.call.options;
			const kept = Object.entries(headers ?? {}).filter(([, value]) => !value?.includes(apiKey));
			this.#latest = {
				provider: attempt.target.provider,
				options: { onPayload, identity, headers: Object.fromEntries(kept) },
			};
			return attempt;
		}
		// The next request needs a new wrapper.
		this.#session.home.memory.layered.delete(attempt.target.provider);
		// It was sent whatever we wanted, and its answer stands.
		if (reply.stopReason !== "error") attempt.interruption = undefined;
		return attempt;
	}

	close(): void {
		this.attempt?.finish();
		this.attempt = undefined;
		this.#releaseSession?.();
	}

	#showSilence(attempt: Attempt): void {
		let isShown = false;
		const show = (text: string | undefined): void => {
			if (text || isShown) this.#session.ctx.ui.setWorkingMessage(text);
			isShown = text !== undefined;
		};
		attempt.onSilence = (silentMs) => {
			const [minutes, seconds] = [Math.floor(silentMs / 60_000), Math.floor(silentMs / 1000) % 60];
			show(silentMs < NOTABLE_SILENCE_MS ? undefined : `Silent for ${minutes}m ${seconds}s · /fallback next`);
		};
		attempt.whenOver(() => show(undefined));
	}
}
