// Several pi processes on one account, whose limit nobody has stated.
import { slidingWindow } from "../harness/fleets.ts";
import type { Received } from "../harness/provider.ts";
import { done, type Reply, shell, throttle } from "../harness/replies.ts";
import type { Setup } from "../harness/sandbox.ts";
import { until } from "../harness/until.ts";
import { inSandbox } from "./setups.ts";

export const WORKERS = 6;
const REQUESTS_EACH = 4;
const TIME_LIMIT_MS = 180_000;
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
	const prime = ({ atMs, conversation }: Received): Reply => {
		if (limit(atMs)) return throttle();
		return conversation.filter(({ role }) => role === "tool").length < REQUESTS_EACH - 1 ? shell("true") : done;
	};
	return inSandbox({ ...setup, models: { prime } }, async (sandbox) => {
		const { requests } = sandbox;
		const workers = Array.from({ length: WORKERS }, () => sandbox.rpc());
		await Promise.all(workers.map((rpc) => rpc.send("get_state")));
		await Promise.all(workers.map((rpc) => rpc.start()));
		await until(() => workers.every(({ settledRuns }) => settledRuns > 0), undefined, TIME_LIMIT_MS);
		return {
			finished: requests.filter(({ reply }) => reply === done).length,
			spanMs: (requests.at(-1)?.atMs ?? 0) - (requests[0]?.atMs ?? 0),
			rejected: requests.filter(({ reply }) => reply?.raw).length,
		};
	});
}
