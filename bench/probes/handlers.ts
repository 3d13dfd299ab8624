// Loads the extension into pi, and prints on stderr how long its handlers took in each turn.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import resilience from "../../src/index.ts";

export default function probe(pi: ExtensionAPI): void {
	const turnsMs: number[] = [];
	let spentMs = 0;
	const on = (name: "turn_start", handler: (...args: unknown[]) => Promise<void>): unknown =>
		pi.on(name, async (...args) => {
			const beganMs = performance.now();
			const result = await handler(...args);
			spentMs += performance.now() - beganMs;
			return result;
		});
	resilience({ ...pi, on } as ExtensionAPI);
	pi.on("turn_start", () => {
		turnsMs.push(spentMs);
		spentMs = 0;
	});
	pi.on("session_shutdown", () => console.error(JSON.stringify(turnsMs)));
}
