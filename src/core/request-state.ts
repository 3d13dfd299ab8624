import type { Failure, FailureClass } from "./failure/failure.ts";
import type { Backoff } from "./policy/backoff.ts";
import type { FailureHistory } from "./policy/failure-history.ts";
import { Slots } from "./slots.ts";
import type { Switch } from "./step.ts";
import { keyOf, type Target } from "./target.ts";

/** The wait that a failure has called for. */
export interface Delay {
	kind: "delay";
	untilMs: number;
	/** Absent if no failure called for it. */
	failedAtMs?: number;
	/** The last look at the clock, to notice one that is set back. */
	checkedAtMs?: number;
	/** No other target could be asked then, so one that turns up takes the request. */
	awaitsAnyTarget?: boolean;
	/** Why the breaker is open. Once another process closes it, the wait is over. */
	restsOn?: "cooldown" | "outage";
	/** Present where all who wait on the target take turns to send a trial request. */
	trialBackoff?: Backoff;
}

/** What stands between a request and its next attempt. */
export type Hold =
	| { kind: "none" }
	/** The user has said to send it, whatever we know. */
	| { kind: "now" }
	| { kind: "switch"; step: Switch; delay?: Delay }
	| Delay;

export const NO_HOLD: Hold = { kind: "none" };

/**
 * All that is known of one request, from its first attempt to its last. It is made for the request and dropped whole,
 * so nothing here is ever reset. Features keep their own part in it with `stateOf`.
 */
export class RequestState extends Slots {
	history: FailureHistory;
	hold: Hold = NO_HOLD;
	/** The key of the target whose trial request this is. */
	trialKey: string | undefined;
	/** Another process's good reply has ended one of its waits. */
	wasWoken = false;
	/** The request is to blame, and not the target that it leaves, so it stays away until the next prompt. */
	isAtFault = false;
	/** What the user is told of it. A request that takes another's place goes on with that one's. */
	readonly log: Slots;

	constructor(history: FailureHistory = {}, log: Slots = new Slots()) {
		super();
		this.history = history;
		this.log = log;
	}

	/** How each target has failed last, the latest failure at the end. */
	get failures(): Failure[] {
		return Object.values(this.history)
			.sort((a, b) => a.lastAtMs - b.lastAtMs)
			.map(({ last }) => last);
	}

	timesMet(target: Target, failureClass: FailureClass): number {
		return this.history[keyOf(target)]?.failures[failureClass] ?? 0;
	}
}
