// Loads the extension into pi and counts what it holds on to. `/probe FILE` reports that, and writes a heap snapshot.
import { createHook } from "node:async_hooks";
import { getEventListeners } from "node:events";
import { join } from "node:path";
import { setImmediate as nextTick } from "node:timers/promises";
import { writeHeapSnapshot } from "node:v8";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import resilience from "../../src/index.ts";

export interface Holdings {
	timers: number;
	subscriptions: number;
	processListeners: number;
	/** The most of ours that a run's abort signal has had at the start of a turn. */
	abortListeners: number;
}

const OUR_CODE = join(import.meta.dirname, "..", "..", "src");

export default function probe(pi: ExtensionAPI): void {
	const timers = new Set<number>();
	createHook({
		init(id, type) {
			if (type === "Timeout" && new Error().stack?.includes(OUR_CODE)) timers.add(id);
		},
		destroy: (id) => timers.delete(id),
	}).enable();

	const subscriptions = new Set<unknown>();
	const on = (...args: Parameters<ExtensionAPI["on"]>): (() => void) => {
		const unsubscribe = pi.on(...args);
		subscriptions.add(unsubscribe);
		return () => void (subscriptions.delete(unsubscribe) && unsubscribe());
	};
	resilience({ ...pi, on } as ExtensionAPI);

	const ourListeners = new WeakSet<object>();
	const { addEventListener } = AbortSignal.prototype;
	AbortSignal.prototype.addEventListener = function (...args: Parameters<EventTarget["addEventListener"]>): void {
		if (new Error().stack?.split("\n")[2]?.includes(OUR_CODE)) ourListeners.add(args[1]);
		addEventListener.apply(this, args);
	};
	let abortListeners = 0;
	pi.on("turn_start", (_event, { signal }) => {
		const left = signal ? getEventListeners(signal, "abort").filter((listener) => ourListeners.has(listener)) : [];
		abortListeners = Math.max(abortListeners, left.length);
	});
	pi.registerCommand("probe", {
		async handler(snapshotPath, ctx) {
			writeHeapSnapshot(snapshotPath);
			await nextTick();
			const processListeners = process.eventNames().reduce((sum, name) => sum + process.listenerCount(name), 0);
			const holdings: Holdings = {
				timers: timers.size,
				subscriptions: subscriptions.size,
				processListeners,
				abortListeners,
			};
			ctx.ui.notify(JSON.stringify(holdings));
		},
	});
}
