// The queue in which requests wait for their pace and for room. Nothing is booked ahead: a request takes its slot at
// the moment that it leaves, so one that is cancelled or killed while it waits holds nobody up.

import type { Wait } from "../step.ts";
import { limitOf } from "./crowd.ts";
import { afterDeparture, currentGapMs } from "./learned-pace.ts";
import { type Health, type Ticket, withRow } from "./state.ts";

export const TICKET_LEASE_MS = 4000;
const FRONT_POLL_MS = 20;

/** A row of the `pace` setting, as it applies to one account. */
export interface StatedLimit {
	/** `provider` or `provider/id`, in lower case, with any account after the provider. */
	scope: string;
	gapMs: number;
	maxInFlight: number;
}

export interface Applicant {
	id: string;
	key: string;
	stated: readonly StatedLimit[];
	/** No learned pace holds it later than this. */
	guessEndsAtMs: number;
	/** No learned gap or pause is longer than this. */
	longestGuessMs: number;
	/** The longest that it goes without looking at the queue. */
	pollMs: number;
}

export interface Admission {
	health: Health;
	wait?: Wait;
}

/** Whether anything limits the request. If not, it needs no ticket. */
export function isLimited(health: Health, { key, stated }: Pick<Applicant, "key" | "stated">): boolean {
	return stated.length > 0 || key in health.learnedPaces || limitOf(health.crowds[key]) > 0;
}

export function othersUnderWay(health: Health, scope: string, ownId: string, nowMs: number): number {
	const isInScope = ({ key }: Ticket): boolean => `${key}/`.toLowerCase().startsWith(`${scope.toLowerCase()}/`);
	return liveTickets(health, ownId, nowMs).filter((ticket) => ticket.isSent && isInScope(ticket)).length;
}

function liveTickets(health: Health, ownId: string, nowMs: number): Ticket[] {
	return Object.entries(health.tickets).flatMap(([id, ticket]) =>
		id !== ownId && ticket.untilMs > nowMs ? ticket : [],
	);
}

/** Goes by today's gap, and not by the one in force when the row was written. */
function statedSlotMs(health: Health, scope: string, gapMs: number): number {
	const row = health.statedPaces[scope];
	if (!row) return 0;
	return Math.min(row.gapMs === undefined ? row.nextAtMs : row.nextAtMs - row.gapMs + gapMs, row.sinceMs + 2 * gapMs);
}

function withStatedSlot(health: Health, scope: string, slotAtMs: number, gapMs: number, nowMs: number): Health {
	return gapMs > 0
		? withRow(health, "statedPaces", scope, { sinceMs: nowMs, nextAtMs: slotAtMs + gapMs, gapMs })
		: health;
}

export function admit(health: Health, applicant: Applicant, nowMs: number): Admission {
	const { id, key, stated, guessEndsAtMs, longestGuessMs, pollMs } = applicant;
	const own = health.tickets[id];
	const sinceMs = own?.sinceMs ?? nowMs;
	const waiting = liveTickets(health, id, nowMs).filter((ticket) => !ticket.isSent && ticket.key === key);
	const ahead = waiting.filter((ticket) => ticket.sinceMs < sinceMs).length;

	// The pace rests while a limit on concurrency explains the throttles.
	const crowdLimit = limitOf(health.crowds[key]);
	const learned = crowdLimit > 0 ? undefined : health.learnedPaces[key];
	const isBelievable = learned !== undefined && learned.nextAtMs <= nowMs + longestGuessMs;
	const slotsMs = [
		...stated.map(({ scope, gapMs }) =>
			gapMs > 0 ? Math.max(nowMs, statedSlotMs(health, scope, gapMs)) + ahead * gapMs : 0,
		),
		isBelievable ? Math.min(guessEndsAtMs, Math.max(nowMs, learned.nextAtMs) + ahead * currentGapMs(learned)) : 0,
	];
	const untilMs = Math.max(nowMs, ...slotsMs);
	const crowding = Math.max(
		...[...stated, { scope: key, maxInFlight: crowdLimit || Number.POSITIVE_INFINITY }].map(
			({ scope, maxInFlight }) => othersUnderWay(health, scope, id, nowMs) + ahead + 1 - maxInFlight,
		),
	);

	const leaseMs = Math.max(TICKET_LEASE_MS, 4 * pollMs);
	const ticket = { sinceMs, untilMs: nowMs + leaseMs, key, isSent: false };
	if (untilMs > nowMs || crowding > 0) {
		// Those ahead may leave the queue at any time, so nobody sleeps for all of the estimate.
		const pacePollMs = ahead === 0 ? untilMs - nowMs : Math.max(FRONT_POLL_MS, (untilMs - nowMs) / 2);
		const checkAtMs =
			nowMs + Math.min(pollMs, untilMs > nowMs ? pacePollMs : FRONT_POLL_MS * Math.ceil(crowding ** 2 / 4));
		const isFresh = own !== undefined && own.untilMs - nowMs > leaseMs / 2;
		return {
			health: isFresh ? health : withRow(health, "tickets", id, ticket),
			wait: { action: "wait", cause: untilMs > nowMs ? "pace" : "crowd", untilMs, checkAtMs },
		};
	}
	const isCounted =
		stated.some(({ maxInFlight }) => Number.isFinite(maxInFlight)) || health.crowds[key]?.refuted === false;
	let taken = withRow(health, "tickets", id, isCounted ? { ...ticket, isSent: true } : undefined);
	for (const { scope, gapMs } of stated) taken = withStatedSlot(taken, scope, nowMs, gapMs, nowMs);
	if (!learned) return { health: taken };
	return { health: withRow(taken, "learnedPaces", key, afterDeparture(learned, nowMs)) };
}

/**
 * A request can leave well after its slot, as when pi first loads a provider's SDK. This second look at the stated
 * pace, as it goes out, keeps the next one from catching up with it.
 */
export function keepDistance(
	health: Health,
	stated: readonly StatedLimit[],
	nowMs: number,
): [Health, leaveAtMs: number] {
	const leaveAtMs = Math.max(
		nowMs,
		...stated.map(({ scope, gapMs }) => statedSlotMs(health, `leaving ${scope}`, gapMs)),
	);
	const booked = stated.reduce(
		(rest, { scope, gapMs }) => withStatedSlot(rest, `leaving ${scope}`, leaveAtMs, gapMs, nowMs),
		health,
	);
	return [booked, leaveAtMs];
}
