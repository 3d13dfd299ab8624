import { expect, onTestFinished, test, vi } from "vitest";
import { Watchdog } from "../../src/pi/attempt/watchdog.ts";

function armed(patience) {
	vi.useFakeTimers();
	onTestFinished(() => vi.useRealTimers());
	const fired = [];
	const watchdog = new Watchdog(
		{ timeoutMs: 0, firstTokenMs: 0, isPaused: () => false, ...patience },
		(limit) => fired.push(limit),
		() => {},
	);
	const firedAfter = (ms) => {
		vi.advanceTimersByTime(ms);
		return fired.join();
	};
	return { watchdog, firedAfter };
}

test("silence counts from the last progress, and fires once", () => {
	const { watchdog, firedAfter } = armed({ timeoutMs: 60_000 });
	expect(firedAfter(59_000)).toBe("");
	watchdog.onProgress();
	expect([firedAfter(59_000), firedAfter(1000), firedAfter(600_000)]).toEqual(["", "timeoutMs", "timeoutMs"]);
});

test("time in a dialog is no silence", () => {
	let isOpen = true;
	const { firedAfter } = armed({ timeoutMs: 60_000, isPaused: () => isOpen });
	expect(firedAfter(600_000)).toBe("");
	isOpen = false;
	expect([firedAfter(59_000), firedAfter(1000)]).toEqual(["", "timeoutMs"]);
});

test("the limit on the first token holds only until one comes", () => {
	const silent = armed({ timeoutMs: 60_000, firstTokenMs: 1500 });
	expect([silent.firedAfter(1499), silent.firedAfter(1)]).toEqual(["", "firstTokenMs"]);
	const started = armed({ timeoutMs: 60_000, firstTokenMs: 1500 });
	started.watchdog.onProgress();
	expect(started.firedAfter(59_000)).toBe("");
});

test("a timeout of 0 is off", () => {
	expect(armed({}).firedAfter(3_600_000)).toBe("");
});
