import { setTimeout as sleep } from "node:timers/promises";

/** Polls until `probe` gives something. `context` adds to the error if it never does. */
export async function until<Value>(
	probe: () => Value,
	context: () => string = () => "",
	limitMs = 45_000,
): Promise<NonNullable<Value>> {
	const deadlineMs = performance.now() + limitMs;
	for (;;) {
		const value = probe();
		if (value) return value;
		if (performance.now() > deadlineMs) throw new Error(`Never came true: ${probe}\n${context()}`);
		await sleep(5);
	}
}
