import { processState } from "./process-state.ts";

/**
 * pi answers these signals with the same abort as Esc, so only the signal tells them apart. We listen once and ahead
 * of it, so that whoever counts the listeners finds them as they would be without us.
 */
export function watchForSignals(): void {
	for (const signal of ["SIGTERM", "SIGHUP"] as const) {
		if (processState.watchedSignals.has(signal) || process.listenerCount(signal) === 0) continue;
		processState.watchedSignals.add(signal);
		process.prependOnceListener(signal, () => {
			processState.signalsReceived.push(signal);
			if (process.listenerCount(signal) === 0) process.kill(process.pid, signal);
		});
	}
}
