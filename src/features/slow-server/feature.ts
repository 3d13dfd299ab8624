import type { Answer, Incident } from "../../core/incident.ts";
import type { Remedy } from "../../core/ports.ts";
import type { RequestState } from "../../core/request-state.ts";
import { nameOf, type Target } from "../../core/target.ts";
import type { Attempt, Interceptor } from "../../pi/attempt/attempt.ts";
import { TAKES_FETCH } from "../../pi/attempt/send.ts";
import type { Exchange, Feature } from "../../pi/feature.ts";
import type { Services } from "../../pi/services.ts";
import type { Session } from "../../pi/session.ts";
import { duration } from "../../report/phrases.ts";
import { withTimeout } from "./longer-timeout.ts";
import { isPrivateUrl } from "./private-address.ts";

/** undici's timers are coarse, and may fire a little early. */
const TIMED_OUT_SHARE = 0.9;
/** Where the stall timeout is off. */
const LONGEST_TIMEOUT_MS = 3_600_000;

/** In a `RequestState`: the raised timeouts that are being tried, by `provider/id`. */
class Trials {
	readonly timeoutsMs = new Map<string, number>();
}

/** In an `Attempt`. */
class Raised {
	timeoutMs: number | undefined;
}

/** Gives a server on the user's own network longer to read a prompt, each time that pi's idle timeout has cut it off. */
export class SlowServerFeature implements Feature {
	readonly remedy: Remedy<Exchange> = {
		onFailure: (incident, { attempt, request }) => {
			const nextMs = this.#nextTimeoutMs(incident, attempt.attempt);
			if (nextMs) request.stateOf(Trials).timeoutsMs.set(nameOf(incident.target), nextMs);
		},
		explain: (incident, { attempt }) =>
			this.#nextTimeoutMs(incident, attempt.attempt) ? { ...incident, isCauseKnown: true } : incident,
		onAnswer: (answer, { attempt }) => this.#keepIfNeeded(answer, attempt),
	};
	readonly #session: Session;
	/** Those that an answer has needed, by `provider/id`. */
	readonly #keptMs = new Map<string, number>();

	constructor({ session }: Services) {
		this.#session = session;
	}

	intercept(attempt: Attempt): Interceptor | undefined {
		const raisedMs = this.#raisedMs(attempt.target, attempt.plan.request);
		if (raisedMs === undefined) return undefined;
		attempt.stateOf(Raised).timeoutMs = raisedMs;
		return { editCall: (call) => withTimeout(call, raisedMs) };
	}

	#raisedMs(target: Target, request: RequestState | undefined): number | undefined {
		return request?.stateOf(Trials).timeoutsMs.get(nameOf(target)) ?? this.#keptMs.get(nameOf(target));
	}

	/** Nothing unless pi's timeout has ended the attempt before the model wrote anything, and may still be raised. */
	#nextTimeoutMs({ failure, sentAtMs, endedAtMs }: Incident, attempt: Attempt): number | undefined {
		const { call, evidence, interruption } = attempt;
		if (!call || interruption || failure.class !== "transient" || evidence.isRejected || attempt.firstOutputAtMs)
			return undefined;
		const timeoutMs = attempt.stateOf(Raised).timeoutMs ?? call.options.timeoutMs ?? Number.POSITIVE_INFINITY;
		if (endedAtMs - sentAtMs < TIMED_OUT_SHARE * timeoutMs) return undefined;
		// A limit that the user has put on each request is meant to end it.
		const isUsersLimit = this.#session.hostSettings().retry?.provider?.timeoutMs !== undefined;
		const mayRaise = this.#session.settings.repair.enabled && !isUsersLimit && TAKES_FETCH.test(call.model.api);
		const nextMs = Math.min(2 * timeoutMs, this.#session.watch().timeoutMs || LONGEST_TIMEOUT_MS);
		return mayRaise && nextMs > timeoutMs && isPrivateUrl(call.model.baseUrl) ? nextMs : undefined;
	}

	/** A server that keeps what it has read answers the retry sooner, and then needs nothing kept. */
	#keepIfNeeded({ target, sentAtMs }: Answer, { attempt, requester }: Exchange): void {
		const { firstOutputAtMs = sentAtMs } = attempt;
		const raisedMs = attempt.stateOf(Raised).timeoutMs;
		const usualMs = this.#keptMs.get(nameOf(target)) ?? attempt.call?.options.timeoutMs ?? Number.POSITIVE_INFINITY;
		if (raisedMs === undefined || raisedMs <= usualMs || firstOutputAtMs - sentAtMs <= usualMs) return;
		this.#keptMs.set(nameOf(target), raisedMs);
		requester.journal.noteRepairs(target, [
			{
				description: `gave the server ${duration(raisedMs)} to read the prompt`,
				advice: `"httpIdleTimeoutMs": ${raisedMs} in pi's settings.json`,
			},
		]);
	}
}
