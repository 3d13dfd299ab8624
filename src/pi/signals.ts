import { processWide } from "../process-wide.ts";

const signals = processWide("signals.1", (): { watched: Set<string>; first?: string } => ({ watched: new Set() }));

/**
 * pi answers these signals with the same abort as Esc, so only the signal tells them apart. We listen once and ahead
 * of it, so that whoever counts the listeners finds them as they would be without us.
 */
export function watchForSignals(): void {
	for (const signal of ["SIGTERM", "SIGHUP"] as const) {
		if (signals.watched.has(signal) || process.listenerCount(signal) === 0) continue;
		signals.watched.add(signal);
		process.prependOnceListener(signal, () => {
			signals.first ??= signal;
			if (process.listenerCount(signal) === 0) process.kill(process.pid, signal);
		});
	}
}

/** What has ended the process under the run, if anything. */
export function cutOffBy(mode: string): string | undefined {
	const hasLostClient = mode === "rpc" && process.stdin.readableEnded;
	return signals.first ?? (hasLostClient ? "its client leaving" : undefined);
}
