// What a fleet has spent in the last 24 hours. Each machine only ever adds to its own sums, so two copies merge with
// no loss and no double count, however often and in whatever order.

const DAY_MS = 24 * 3_600_000;
const SLOT_MS = 10 * 60_000;
const MICROS_PER_USD = 1e6;

/** Millionths of a dollar, by machine and then by the Unix time at which a slot of ten minutes begins. */
export type Ledger = Readonly<Record<string, Readonly<Record<string, number>>>>;

export function withSpending(ledger: Ledger, machine: string, usd: number, nowMs: number): Ledger {
	const slot = nowMs - (nowMs % SLOT_MS);
	const micros = (ledger[machine]?.[slot] ?? 0) + Math.ceil(usd * MICROS_PER_USD - 0.001);
	return merged(ledger, { [machine]: { [slot]: micros } }, nowMs);
}

/** Without the slots that are over a day old. */
export function merged(a: Ledger, b: Ledger, nowMs: number): Ledger {
	const machines = Object.keys({ ...a, ...b }).flatMap((machine) => {
		const slots = Object.keys({ ...a[machine], ...b[machine] }).filter(
			(slot) => Number(slot) + SLOT_MS > nowMs - DAY_MS,
		);
		const sums = slots.map((slot) => [slot, Math.max(a[machine]?.[slot] ?? 0, b[machine]?.[slot] ?? 0)]);
		return sums.length > 0 ? [[machine, Object.fromEntries(sums)]] : [];
	});
	return Object.fromEntries(machines);
}

/** By `machine/slot`: when a slot that lies in the future was first seen. */
export type Sightings = Readonly<Record<string, number>>;

/** A wrong clock dates spending ahead, where it would count until that day. */
export function sightingsIn(ledger: Ledger, earlier: Sightings, nowMs: number): Sightings {
	const ahead = Object.entries(ledger).flatMap(([machine, slots]) =>
		Object.keys(slots).flatMap((slot) => (Number(slot) > nowMs + SLOT_MS ? `${machine}/${slot}` : [])),
	);
	return Object.fromEntries(ahead.map((key) => [key, Math.min(earlier[key] ?? nowMs, nowMs)]));
}

export function spentInDayUsd(ledger: Ledger, nowMs: number, sightings: Sightings = {}): number {
	const sums = Object.entries(merged(ledger, {}, nowMs)).flatMap(([machine, slots]) =>
		Object.entries(slots).map(([slot, micros]) =>
			Number(sightings[`${machine}/${slot}`]) <= nowMs - DAY_MS ? 0 : micros,
		),
	);
	return sums.reduce((total, micros) => total + micros, 0) / MICROS_PER_USD;
}
