import type { AssistantMessage, AssistantMessageEvent } from "@earendil-works/pi-ai";
import type { Failure } from "../../core/failure/failure.ts";
import type { Stop } from "../../core/step.ts";
import type { Target } from "../../core/target.ts";
import { type Objection, REPEATED_ARGUMENTS, REPETITION } from "../../features/guards/guards.ts";
import { type Channel, RepetitionWatch } from "../../features/guards/repetition.ts";
import type { Change, InputSize } from "../../features/repair/repair.ts";
import { Evidence } from "./evidence.ts";
import { type Patience, Watchdog } from "./watchdog.ts";
import type { Call } from "./wrapper.ts";

export interface Watch extends Patience {
	repetition: boolean;
	/** False once the user has switched us off, after which nothing is ended. */
	isOn(): boolean;
}

export interface Plan {
	target: Target;
	/** Without it, nothing ends the request but its own signal. */
	watch?: Watch;
	changes?: readonly Change[];
	/** Of its conversation. It takes time, so it is asked for only when needed. */
	size?(): InputSize;
	/** We chose to make it, so it counts as spending. */
	isOurs?: boolean;
	/** Why it may not be sent, if it may not. */
	refusal?(): Promise<string | undefined>;
	/** The last wait, as the request is about to leave. */
	hold?(): Promise<void>;
	/** The user has not asked for it, although it ends in a message of the user's role. */
	isOurIdea?: boolean;
	/** The model has been asked about arguments that repeat, so they may now run to this length. */
	repeatedArgumentChars?: number;
	/** It is ended once the model has written this much. */
	maxChars?: number;
}

/** Why we ended a request, or kept it from being sent. */
export type Interruption =
	{ kind: "failure"; failure: Failure } | { kind: "reroute" | "enough" } | { kind: "stop"; step: Stop };

const UNWATCHED: Watch = { timeoutMs: 0, firstTokenMs: 0, repetition: false, isPaused: () => false, isOn: () => true };

const CHANNELS: Partial<Record<AssistantMessageEvent["type"], Channel>> = {
	text_delta: "text",
	thinking_delta: "thinking",
	toolcall_delta: "arguments",
};

const STALLS: Record<"timeoutMs" | "firstTokenMs", Failure> = {
	timeoutMs: { class: "stalled", rule: "no-progress", reason: "the model made no progress" },
	firstTokenMs: { class: "stalled", trait: "slow", rule: "no-first-token", reason: "the model sent nothing" },
};

/** One request while it is under way, and the means to end it. */
export class Attempt {
	readonly target: Target;
	readonly changes: readonly Change[];
	readonly size: () => InputSize;
	readonly isOurs: boolean;
	readonly isOurIdea: boolean;
	readonly evidence: Evidence = new Evidence();
	/** Aborts when we end the request. */
	readonly ended: AbortController = new AbortController();
	/** As it reached the wrapper. It never does if pi fails first, or another extension has replaced the wrapper. */
	call: Call | undefined;
	sentAtMs: number = Date.now();
	hasDeparted = false;
	interruption: Interruption | undefined;
	/** Its arguments have repeated themselves, and were let run. */
	hasRepeated = false;
	onSilence: (silentMs: number) => void = () => {};
	readonly #watch: Watch;
	readonly #hold: Plan["hold"];
	readonly #refusal: Plan["refusal"];
	readonly #repetition = new RepetitionWatch();
	/** Absent once it is over. */
	#cleanUps: (() => void)[] | undefined = [];
	#watchdog: Watchdog;
	#charsLeft: number;
	#repeatsLeftChars: number;

	constructor({
		target,
		watch = UNWATCHED,
		changes = [],
		size = () => ({ counted: 0, uncounted: 0 }),
		isOurs = false,
		refusal,
		hold,
		isOurIdea = false,
		maxChars = Number.POSITIVE_INFINITY,
		repeatedArgumentChars = 0,
	}: Plan) {
		this.target = target;
		this.changes = changes;
		this.size = size;
		this.isOurs = isOurs;
		this.#refusal = refusal;
		this.isOurIdea = isOurIdea;
		this.#watch = watch;
		this.#hold = hold;
		this.#charsLeft = maxChars;
		this.#repeatsLeftChars = repeatedArgumentChars;
		this.#watchdog = this.#newWatchdog();
	}

	/** Stops it if it may not be sent. */
	async admit(): Promise<void> {
		const reason = this.interruption ? undefined : await this.#refusal?.();
		if (reason) this.interrupt({ kind: "stop", step: { action: "stop", skipped: [], reason } });
	}

	/** Serves our last wait, which is no silence of the model's, and counts the request as sent. */
	async depart(): Promise<void> {
		this.#watchdog.stop();
		await this.#hold?.();
		if (this.#cleanUps) this.#watchdog = this.#newWatchdog();
		this.sentAtMs = Date.now();
		this.hasDeparted = true;
	}

	whenOver(cleanUp: () => void): void {
		if (this.#cleanUps) this.#cleanUps.push(cleanUp);
		else cleanUp();
	}

	onProgress(): void {
		this.#watchdog.onProgress();
	}

	onEvent(event: AssistantMessageEvent): void {
		if (event.type !== "start") this.onProgress();
		const channel = CHANNELS[event.type];
		if (!channel || !("delta" in event)) return;
		this.#charsLeft -= event.delta.length;
		if (this.#charsLeft <= 0) this.interrupt({ kind: "enough" });
		if (channel === "arguments") this.#repeatsLeftChars -= event.delta.length;
		if (!this.#watch.repetition || !this.#repetition.add(channel, event.delta)) return;
		if (channel !== "arguments") this.interrupt({ kind: "failure", failure: REPETITION });
		else if (this.#repeatsLeftChars > 0) this.hasRepeated = true;
		else this.interrupt({ kind: "failure", failure: REPEATED_ARGUMENTS });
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

/** An attempt that is over, with what a guard has against its reply. */
export interface Ended {
	attempt: Attempt;
	reply: AssistantMessage;
	objection?: Objection;
	endedAtMs: number;
}
