import { HEALTHY, type Health } from "../core/health/state.ts";
import { parseHealth, serializeHealth } from "./format.ts";
import type { Medium } from "./shared.ts";
import type { Server } from "./valkey.ts";

export const HEALTH_KEY = "pi-resilience:v1:health";

/** Health under one key. Its times go by the server's clock. */
export function healthOn(server: Server): Medium {
	const parsed = (text: string): Health => {
		try {
			return parseHealth(text, Date.now(), server.aheadMs).health;
		} catch {
			// The key is not there yet, or is damaged; the next change replaces it.
			return HEALTHY;
		}
	};
	return {
		async load() {
			const text = await server.read(HEALTH_KEY);
			return text === undefined ? undefined : parsed(text);
		},
		async commit(change) {
			let changed = HEALTHY;
			const written = await server.update(HEALTH_KEY, (text) => {
				changed = change(parsed(text));
				return serializeHealth(changed, server.aheadMs);
			});
			return written === undefined ? undefined : changed;
		},
		close: () => server.close(),
	};
}
