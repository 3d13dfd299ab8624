// Loading the services, and compiling its patterns, would take most of the time of a switch. A healthy run should not
// pay for that either, so it is done while the process has nothing to do but wait for a provider.
import { performance } from "node:perf_hooks";
import type { Attempt } from "./attempt/attempt.ts";

const LOOK_EVERY_MS = 25;
const IDLE_MS = 20;

let isWarm = false;

/** Stops looking when the attempt is over. A failure here is left for the real load to meet and report. */
export function warmUpWhenIdle(attempt: Attempt): void {
	if (isWarm) return;
	const idleMs = (): number => performance.eventLoopUtilization().idle;
	let earlierMs = idleMs();
	const timer = setInterval(() => {
		const isIdle = idleMs() - earlierMs >= IDLE_MS;
		earlierMs = idleMs();
		if (!isIdle) return;
		clearInterval(timer);
		isWarm = true;
		import("./services.ts").then(({ rehearse }) => rehearse()).catch(() => {});
	}, LOOK_EVERY_MS).unref();
	attempt.whenLanded(() => clearInterval(timer));
}
