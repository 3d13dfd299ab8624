import type { SessionBeforeCompactEvent } from "@earendil-works/pi-coding-agent";
import { estimateTokens } from "../../sdk.ts";

/**
 * Where what pi keeps is over its own threshold, it compacts on every turn. After the first, a compaction is put off
 * until it would free half of the room that the window has left.
 */
export function isFutile({ reason, preparation }: SessionBeforeCompactEvent, windowTokens: number): boolean {
	const { messagesToSummarize, turnPrefixMessages, tokensBefore, previousSummary, settings } = preparation;
	if (reason !== "threshold" || previousSummary === undefined) return false;
	const freedTokens = [...messagesToSummarize, ...turnPrefixMessages].reduce(
		(sum, message) => sum + estimateTokens(message),
		0,
	);
	const keptTokens = tokensBefore - freedTokens;
	return keptTokens > windowTokens - settings.reserveTokens && freedTokens < (windowTokens - keptTokens) / 2;
}
