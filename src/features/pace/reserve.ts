import { type Health, LEASE_MS, type Lease, withRow } from "../../core/health/state.ts";
import type { HealthStore } from "../../core/health/store.ts";
import type { Permit } from "../../core/ports.ts";
import type { Wait } from "../../core/step.ts";
import { type Applicant, admit, isLimited, keepDistance, othersUnderWay, type StatedLimit } from "./queue.ts";

export interface Reservation extends Permit {
	/** How many other requests to the target are under way. */
	others: number;
}

/** Joins the queue, or looks at it again, in one atomic step. */
export function reserve(store: HealthStore, applicant: Applicant, now: () => number): Promise<Reservation> {
	const { id, key, stated } = applicant;
	const rates = stated.filter(({ gapMs }) => gapMs > 0);
	const setLease = (lease: Lease | undefined): void => store.post((latest) => withRow(latest, "leases", id, lease));
	return store.transact((before, nowMs): [Health, Reservation] => {
		const { health, wait } = isLimited(before, applicant)
			? admit(before, applicant, nowMs)
			: { health: withRow(before, "leases", id, undefined), wait: undefined };
		const lease = health.leases[id];
		const reservation = {
			wait,
			others: othersUnderWay(health, key, id, nowMs),
			renew: lease?.isSent ? () => setLease({ ...lease, untilMs: now() + LEASE_MS }) : undefined,
			lastWait: rates.length > 0 ? () => lastWait(store, rates, now) : undefined,
			release: () => lease && setLease(undefined),
		};
		return [health, reservation];
	});
}

async function lastWait(
	store: HealthStore,
	rates: readonly StatedLimit[],
	now: () => number,
): Promise<Wait | undefined> {
	const untilMs = await store.transact((health, nowMs) => keepDistance(health, rates, nowMs));
	return untilMs > now() ? { action: "wait", cause: "pace", untilMs, checkAtMs: untilMs } : undefined;
}
