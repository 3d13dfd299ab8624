import type { AssistantMessage, AssistantMessageEvent } from "@earendil-works/pi-ai";
import type { Failure } from "../../core/failure/failure.ts";
import type { Payload } from "../../core/payload.ts";
import type { RequestState } from "../../core/request-state.ts";
import { Slots } from "../../core/slots.ts";
import type { Stop } from "../../core/step.ts";
import type { Target } from "../../core/target.ts";
import type { InputSize } from "../../core/window.ts";
import { Evidence } from "./evidence.ts";
import { type Patience, Watchdog } from "./watchdog.ts";
import type { Call } from "./wrapper.ts";

export interface Watch extends Patience {
	/** False once the user has switched us off, after which nothing is ended. */
	isOn(): boolean;
}

export interface Plan {
	target: Target;
	/** `other` is a request of pi's that is not recovered, such as one that keeps the cache warm. */
	purpose: "turn" | "summary" | "probe" | "other";
	/** The request that it is an attempt at, or is sent beside. */
	request?: RequestState;
	/** Without it, nothing ends the request but its own signal. */
	watch?: Watch;
	/** Of its conversation. It takes time, so it is asked for only when needed. */
	size?(): InputSize;
	/** We chose to make it, so it counts as spending. */
	isOurs?: boolean;
	/** The user has not asked for it, although it ends in a message of the user's role. */
	isOurIdea?: boolean;
	/** The last wait, as the request is about to leave. */
	lastWait?(): Promise<void>;
	/** It is ended once the model has written this much. */
	maxChars?: number;
	/** Called before the features intercept it. */
	prepare?(attempt: Attempt): void;
}

/** Why we ended a request, or kept it from being sent. */
export type Interruption =
	{ kind: "failure"; failure: Failure } | { kind: "reroute" | "enough" } | { kind: "stop"; step: Stop };

/** A feature's part in one attempt, in the order in which the methods are called. */
export interface Interceptor {
	/** Gives a reason not to send it, if there is one. */
	refuse?(): Promise<Interruption | undefined>;
	editCall?(call: Call): Call;
	editPayload?(payload: Payload): Payload;
	/** Each piece of the stream as the provider sent it, and then as pi has read it. Neither may be changed. */
	onChunk?(chunk: unknown): void;
	onEvent?(event: AssistantMessageEvent): void;
}

/** What a check has against a reply: a failure, or a text that is to be classified as an error is. */
export type Objection = Failure | { errorMessage: string };

const UNWATCHED: Watch = { timeoutMs: 0, firstTokenMs: 0, isPaused: () => false, isOn: () => true };

const STALLS: Record<"timeoutMs" | "firstTokenMs", Failure> = {
	timeoutMs: { class: "stalled", rule: "no-progress", reason: "the model made no progress" },
	firstTokenMs: { class: "stalled", trait: "slow", rule: "no-first-token", reason: "the model sent nothing" },
};

/** One try at a request while it is under way, and the means to end it. */
export class Attempt extends Slots {
	readonly plan: Readonly<Plan>;
	readonly interceptors: Interceptor[] = [];
	readonly evidence: Evidence = new Evidence();
	/** Aborts when we end the request. */
	readonly ended: AbortController = new AbortController();
	/** As it reached the wrapper. It never does if pi fails first, or another extension has replaced the wrapper. */
	call: Call | undefined;
	sentAtMs: number = Date.now();
	hasDeparted = false;
	firstOutputAtMs: number | undefined;
	interruption: Interruption | undefined;
	onSilence: (silentMs: number) => void = () => {};
	readonly #watch: Watch;
	/** Absent once it is over. */
	#cleanUps: (() => void)[] | undefined = [];
	#watchdog: Watchdog;
	#charsLeft: number;

	constructor(plan: Plan) {
		super();
		this.plan = plan;
		this.#watch = plan.watch ?? UNWATCHED;
		this.#charsLeft = plan.maxChars ?? Number.POSITIVE_INFINITY;
		this.#watchdog = this.#newWatchdog();
	}

	get target(): Target {
		return this.plan.target;
	}

	size(): InputSize {
		return this.plan.size?.() ?? { counted: 0, uncounted: 0 };
	}

	/** Stops it if it may not be sent. */
	async admit(): Promise<void> {
		for (const { refuse } of this.interceptors) {
			const refusal = refuse && !this.interruption && (await refuse());
			if (refusal) this.interrupt(refusal);
		}
	}

	/** Serves our last wait, which is no silence of the model's, and counts the request as sent. */
	async depart(): Promise<void> {
		this.#watchdog.stop();
		await this.plan.lastWait?.();
		if (this.#cleanUps) this.#watchdog = this.#newWatchdog();
		this.sentAtMs = Date.now();
		this.hasDeparted = true;
	}

	/**
	 * Aborts when we end the request, or when `outer` does. `AbortSignal.any` would keep each request's copy of the
	 * conversation until the next full collection of garbage, which doubles the collector's work in a long run.
	 */
	signalWith(outer: AbortSignal | undefined): AbortSignal {
		const joined = new AbortController();
		for (const source of outer ? [this.ended.signal, outer] : [this.ended.signal]) {
			const abort = (): void => joined.abort(source.reason);
			if (source.aborted) abort();
			source.addEventListener("abort", abort);
			this.whenOver(() => source.removeEventListener("abort", abort));
		}
		return joined.signal;
	}

	whenOver(cleanUp: () => void): void {
		if (this.#cleanUps) this.#cleanUps.push(cleanUp);
		else cleanUp();
	}

	onProgress(): void {
		this.#watchdog.onProgress();
	}

	onEvent(event: AssistantMessageEvent): void {
		if (event.type !== "start") {
			this.firstOutputAtMs ??= Date.now();
			this.onProgress();
		}
		if ("delta" in event) this.#charsLeft -= event.delta.length;
		if (this.#charsLeft <= 0) this.interrupt({ kind: "enough" });
		for (const interceptor of this.interceptors) interceptor.onEvent?.(event);
	}

	interrupt(interruption: Interruption): void {
		if (this.interruption || !this.#cleanUps || !this.#watch.isOn()) return;
		this.interruption = interruption;
		this.#watchdog.stop();
		this.ended.abort();
	}

	finish(): void {
		this.#watchdog.stop();
		for (const cleanUp of this.#cleanUps ?? []) cleanUp();
		this.#cleanUps = undefined;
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

/** An attempt that is over, with what a check has against its reply. */
export interface Ended {
	attempt: Attempt;
	reply: AssistantMessage;
	objection?: Objection;
	endedAtMs: number;
}
