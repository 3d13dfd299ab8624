import { expect, onTestFinished, test, vi } from "vitest";
import { StallWatch } from "../../src/host/stall.ts";

function armed(timeoutMs) {
	vi.useFakeTimers();
	onTestFinished(() => vi.useRealTimers());
	const onStall = vi.fn();
	const watch = new StallWatch(onStall);
	watch.arm(timeoutMs);
	const stallsAfter = (ms) => {
		vi.advanceTimersByTime(ms);
		return onStall.mock.calls.length;
	};
	return { watch, stallsAfter };
}

test("silence counts from the last progress, and fires once", () => {
	const { watch, stallsAfter } = armed(60_000);
	expect(stallsAfter(59_000)).toBe(0);
	watch.onProgress();
	expect([stallsAfter(59_000), stallsAfter(1000), stallsAfter(600_000)]).toEqual([0, 1, 1]);
});

test("time in a dialog is no silence", () => {
	const { watch, stallsAfter } = armed(60_000);
	watch.onDialog(1);
	expect(stallsAfter(600_000)).toBe(0);
	watch.onDialog(-1);
	expect([stallsAfter(59_000), stallsAfter(1000)]).toEqual([0, 1]);
});

test("a timeout of 0 is off", () => {
	expect(armed(0).stallsAfter(86_400_000)).toBe(0);
});
