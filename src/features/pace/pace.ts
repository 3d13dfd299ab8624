// Holds requests to the limits that the user has stated, and to those that the fleet has learned from its throttles.

import { affordableGapMs } from "../../core/failure/rate-headers.ts";
import { type Health, limitKeyOf, withRow } from "../../core/health/state.ts";
import type { HealthChange } from "../../core/health/store.ts";
import type { Answer, Incident } from "../../core/incident.ts";
import type { Admission, Permit, Ports } from "../../core/ports.ts";
import type { RequestState } from "../../core/request-state.ts";
import type { Target } from "../../core/target.ts";
import { slowDown, speedUp } from "./adaptive-rate.ts";
import { concurrencyAfterReply, concurrencyAfterThrottle, limitOf } from "./concurrency-limit.ts";
import { isLimited, othersUnderWay, statedLimits } from "./queue.ts";
import type { Reservation } from "./reserve.ts";
import { reserve } from "./reserve.ts";

/** A request's part in the pacing. */
class Pacing {
	/** The key of its lease, once it has queued. */
	id: string | undefined;
	/** How many other requests to the target were under way when its latest attempt left. */
	others = 0;
	/** No learned pace holds its first attempt later than this. */
	guessEndsAtMs = Number.POSITIVE_INFINITY;
}

export class Pace implements Admission {
	readonly #ports: Pick<Ports, "clock" | "store" | "limits">;

	constructor(ports: Pick<Ports, "clock" | "store" | "limits">) {
		this.#ports = ports;
	}

	/** A pace that we only guessed holds a prompt of the user's no longer than one backoff. */
	onPrompt(request: RequestState): void {
		const { clock, limits } = this.#ports;
		request.stateOf(Pacing).guessEndsAtMs = clock.now() + limits().rateLimitBackoff.baseMs;
	}

	async admit(target: Target, request: RequestState): Promise<Permit | undefined> {
		const { clock, store, limits } = this.#ports;
		const { pace, rateLimitBackoff } = limits();
		const pacing = request.stateOf(Pacing);
		const scope = { key: limitKeyOf(store.latest, target), stated: statedLimits(pace, target) };
		const { guessEndsAtMs } = pacing;
		let permit: Reservation | undefined;
		if (pacing.id !== undefined || isLimited(store.latest, scope)) {
			pacing.id ??= clock.random().toString(36).slice(2);
			const applicant = {
				...scope,
				id: pacing.id,
				guessEndsAtMs,
				longestGuessMs: rateLimitBackoff.capMs,
				pollMs: clock.pollMs,
			};
			permit = await reserve(store, applicant, clock.now);
			pacing.others = permit.others;
		}
		if (!permit?.wait) pacing.guessEndsAtMs = Number.POSITIVE_INFINITY;
		return permit;
	}

	learn(outcome: Answer | Incident, request: RequestState): HealthChange {
		const pacing = request.stateOf(Pacing);
		const { id = "", others } = pacing;
		if ("failure" in outcome) return (health) => this.#afterFailure(health, outcome, id, others);
		return (health) => this.#afterAnswer(health, outcome, others);
	}

	#afterFailure(
		before: Health,
		{ target, failure, sentAtMs, endedAtMs: nowMs }: Incident,
		id: string,
		othersAtStart: number,
	): Health {
		if (failure.class !== "rate_limit") return before;
		const { pace, rateLimitBackoff: backoff } = this.#ports.limits();
		const key = limitKeyOf(before, target);
		const others = Math.max(othersAtStart, othersUnderWay(before, key, id, nowMs));
		const isNamed = failure.trait === "concurrency";
		const concurrency = concurrencyAfterThrottle(before.concurrencyLimits[key], { sentAtMs, nowMs, others, isNamed });
		const health = withRow(before, "concurrencyLimits", key, concurrency);
		const isRateStated = statedLimits(pace, target).some(({ gapMs }) => gapMs > 0);
		if (isRateStated || limitOf(concurrency) > 0) return health;
		const throttle = { sentAtMs, nowMs, statesWait: failure.waitMs !== undefined, backoff };
		return withRow(health, "adaptiveRates", key, slowDown(health.adaptiveRates[key], throttle));
	}

	#afterAnswer(before: Health, { target, sentAtMs, endedAtMs: nowMs, headers, usage }: Answer, others: number): Health {
		const key = limitKeyOf(before, target);
		const rate = before.adaptiveRates[key];
		const concurrency = before.concurrencyLimits[key];
		if (!rate && !concurrency) return before;
		const backoff = this.#ports.limits().rateLimitBackoff;
		const gapMs = headers && usage && affordableGapMs(headers, usage, nowMs);
		const nextRate = rate && speedUp(rate, { sentAtMs, backoff, affordableGapMs: gapMs });
		const nextConcurrency = concurrency && concurrencyAfterReply(concurrency, { sentAtMs, nowMs, others });
		const hasLimit = Number(nextConcurrency?.limit) > 0;
		// A limit on concurrency explains the throttles so far, so those who wait need no trial request.
		let health = hasLimit && concurrency?.limit === 0 ? withRow(before, "outages", key, undefined) : before;
		health = withRow(health, "adaptiveRates", key, nextRate);
		return withRow(health, "concurrencyLimits", key, nextRate || hasLimit ? nextConcurrency : undefined);
	}
}
