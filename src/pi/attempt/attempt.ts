import type { AssistantMessage, AssistantMessageEvent } from "@earendil-works/pi-ai";
import type { ErrorReport } from "../../core/failure/evidence.ts";
import type { Failure, HttpResponse } from "../../core/failure/failure.ts";
import { REPETITION } from "../../core/guard/guards.ts";
import { type Channel, RepetitionWatch } from "../../core/guard/repetition.ts";
import type { Message } from "../../core/message.ts";
import type { Payload } from "../../core/repair/repair.ts";
import type { Stop } from "../../core/step.ts";
import type { Target } from "../../core/target.ts";
import { type Patience, Watchdog } from "./watchdog.ts";

export interface Watch extends Patience {
	repetition: boolean;
	/** False once the user has switched us off, after which nothing is ended. */
	isOn(): boolean;
}

/** Why we ended a request, or kept it from being sent. */
export type Interruption = { kind: "failure"; failure: Failure } | { kind: "reroute" } | { kind: "stop"; step: Stop };

const CHANNELS: Partial<Record<AssistantMessageEvent["type"], Channel>> = {
	text_delta: "text",
	thinking_delta: "thinking",
	toolcall_delta: "arguments",
};

const STALLS: Record<"timeoutMs" | "firstTokenMs", Failure> = {
	timeoutMs: { class: "stalled", rule: "no-progress", reason: "the model made no progress" },
	firstTokenMs: { class: "stalled", trait: "slow", rule: "no-first-token", reason: "the model sent nothing" },
};

/** One attempt while it is under way: what was sent, what has come back, and the means to end it. */
export class Attempt {
	readonly target: Target;
	/** The conversation before any cure, and the body after them. */
	readonly history: readonly Message[];
	payload: Payload = {};
	sentAtMs: number = Date.now();
	/** What the request carried, where that is known. `key` is the credential itself. */
	key: string | undefined;
	secrets: string[] = [];
	/** Whether a wrapper round the provider sees it. If not, only ending the whole run ends it. */
	isRelayed = false;
	interruption: Interruption | undefined;
	/** Aborts when we end the request. */
	readonly ended: AbortController = new AbortController();
	onInterrupt: () => void = () => {};
	onSilence: (silentMs: number) => void = () => {};
	readonly #watch: Watch;
	readonly #repetition = new RepetitionWatch();
	readonly #responses: HttpResponse[] = [];
	/** Absent once it is over. An AbortSignal would cost each healthy turn a tenth of a millisecond. */
	#onLanding: (() => void)[] | undefined = [];
	#watchdog: Watchdog;
	#isStreaming = false;
	/** What the adapter leaves out of its error. */
	#rawError = "";

	constructor(target: Target, history: readonly Message[], watch: Watch) {
		this.target = target;
		this.history = history;
		this.#watch = watch;
		this.#watchdog = this.#newWatchdog();
	}

	/** Runs a wait of ours, which is no silence of the model's. */
	async hold(wait: Promise<unknown>): Promise<void> {
		this.#watchdog.stop();
		await wait;
		if (this.#onLanding) this.#watchdog = this.#newWatchdog();
	}

	/** Counts the request as sent now, with this body. */
	depart(payload: Payload): void {
		this.payload = payload;
		this.sentAtMs = Date.now();
		this.#watchdog.restart();
	}

	whenLanded(cleanUp: () => void): void {
		if (this.#onLanding) this.#onLanding.push(cleanUp);
		else cleanUp();
	}

	/** Cache warming fires the same event, so a response that comes once ours is streaming is another's. */
	onResponse(response: HttpResponse): void {
		if (!this.#isStreaming) this.#responses.push(response);
	}

	/** On Codex's WebSocket, only the raw event has the status and the reset. */
	onRawEvent(data: unknown): void {
		const { type, status, status_code, error, headers } = (data ?? {}) as Record<string, unknown>;
		if (type !== "error") return;
		this.#rawError = JSON.stringify({ error });
		const pairs = Object.entries(headers ?? {}).map(([name, value]) => [name, String(value)]);
		const code = status ?? status_code;
		if (typeof code === "number") this.#responses.push({ status: code, headers: Object.fromEntries(pairs) });
	}

	onErrorFields(json: string): void {
		this.#rawError = json;
	}

	onEvent(event: AssistantMessageEvent): void {
		this.#isStreaming = true;
		this.#watchdog.onProgress();
		const channel = CHANNELS[event.type];
		if (!channel || !("delta" in event) || !this.#watch.repetition) return;
		if (this.#repetition.add(channel, event.delta)) this.interrupt({ kind: "failure", failure: REPETITION });
	}

	interrupt(interruption: Interruption): void {
		if (this.interruption || !this.#onLanding || !this.#watch.isOn()) return;
		this.interruption = interruption;
		this.#watchdog.stop();
		this.ended.abort();
		this.onInterrupt();
	}

	land(): void {
		this.#watchdog.stop();
		for (const cleanUp of this.#onLanding ?? []) cleanUp();
		this.#onLanding = undefined;
	}

	/** The response that belongs to the reply. Text alone must suffice where there is none. */
	responseTo({ stopReason, errorMessage = "" }: AssistantMessage): HttpResponse | undefined {
		const responses = this.#responses;
		if (stopReason !== "error") return responses.findLast(({ status }) => status < 400);
		const errors = responses.filter(({ status }) => status >= 400);
		const named = errors.findLast(({ status }) => errorMessage.includes(String(status)));
		// An adapter that got past an error by itself has seen it before its good response.
		return named ?? (this.#isStreaming && !this.#rawError ? undefined : this.isRelayed ? responses : errors)?.at(-1);
	}

	errorReport(reply: AssistantMessage): ErrorReport {
		const errorMessage = `${reply.errorMessage ?? ""} ${this.#rawError}`.trim();
		return { ...reply, errorMessage, response: this.responseTo(reply) };
	}

	#newWatchdog(): Watchdog {
		return new Watchdog(
			this.#watch,
			(limit) => {
				const failure = { ...STALLS[limit], reason: `${STALLS[limit].reason} for ${this.#watch[limit] / 1000}s` };
				this.interrupt({ kind: "failure", failure });
			},
			(silentMs) => this.onSilence(silentMs),
		);
	}
}
