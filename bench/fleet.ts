// Several pi processes on one account, whose limit nobody has stated.
import { slidingWindow } from "../harness/fleets.ts";
import type { Received } from "../harness/provider.ts";
import { done, type Reply, throttle } from "../harness/replies.ts";
import type { Setup } from "../harness/sandbox.ts";
import { runTogether, toolsThenDone } from "../harness/workers.ts";
import { inSandbox } from "./setups.ts";

export const WORKERS = 6;
const REQUESTS_EACH = 4;
const LIMIT = slidingWindow(4, 2000, true);
export const FLEET_FLOOR_MS: number = LIMIT.floorMs(WORKERS * REQUESTS_EACH);

export interface FleetRun {
	finished: number;
	/** From the first request to the last. */
	spanMs: number;
	rejected: number;
}

export function runFleet(setup: Setup): Promise<FleetRun> {
	const limit = LIMIT.create(Math.random);
	const prime = (request: Received): Reply =>
		limit(request.atMs, 0) ? throttle() : toolsThenDone(request, REQUESTS_EACH);
	return inSandbox({ ...setup, models: { prime } }, async (sandbox) => {
		const { requests } = sandbox;
		await runTogether(sandbox, WORKERS);
		return {
			finished: requests.filter(({ reply }) => reply === done).length,
			spanMs: (requests.at(-1)?.atMs ?? 0) - (requests[0]?.atMs ?? 0),
			rejected: requests.filter(({ reply }) => reply?.raw).length,
		};
	});
}
