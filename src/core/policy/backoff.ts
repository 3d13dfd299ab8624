export interface Backoff {
	baseMs: number;
	capMs: number;
	/** Each delay is this share of the delays before it, so a recovery is never missed by much. */
	share: number;
	/** pi's own backoff settings mean doubling. */
	doubles: boolean;
}

const JITTER = 0.12;

/** The delay before retry number `retry`. `random`, from 0 up to 1, moves it either way, but never over the cap. */
export function backoffMs({ baseMs, capMs, share, doubles }: Backoff, retry: number, random = 0.5): number {
	let nominalMs = baseMs;
	let failedMs = 0;
	for (let earlier = 1; earlier < Math.min(retry, 100); earlier++) {
		failedMs += nominalMs;
		nominalMs = doubles ? 2 * nominalMs : Math.max(baseMs, share * failedMs);
	}
	return Math.min(capMs, Math.round(Math.min(nominalMs, capMs) * (1 + JITTER * (2 * random - 1))));
}
