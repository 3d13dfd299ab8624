import type { Received } from "./provider.ts";
import { done, type Reply, shell } from "./replies.ts";
import type { Sandbox } from "./sandbox.ts";
import { until } from "./until.ts";

const TIME_LIMIT_MS = 180_000;

/** A conversation of so many requests, however they mix with others. */
export function toolsThenDone({ conversation }: Received, requests: number): Reply {
	return conversation.filter(({ role }) => role === "tool").length < requests - 1 ? shell("true") : done;
}

/** Prompts the workers only once all have started. */
export async function runTogether(sandbox: Sandbox, count: number): Promise<void> {
	const workers = Array.from({ length: count }, () => sandbox.rpc());
	await Promise.all(workers.map((rpc) => rpc.send("get_state")));
	await Promise.all(workers.map((rpc) => rpc.start()));
	await until(() => workers.every(({ settledRuns }) => settledRuns > 0), undefined, TIME_LIMIT_MS);
}
