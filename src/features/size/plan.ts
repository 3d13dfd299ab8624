// The least lossy step that makes a conversation fit. Sizes are in pi's estimate.
import { capWithin } from "./shorten.ts";

/** A result is never shortened below this. */
const SHORTEST_RESULT_TOKENS = 120;
/** Of the room that the system prompt leaves: what the latest turn may fill, and what a compaction keeps. */
const LATEST_SHARE = 0.8;
const SHORTENED_SHARE = 0.5;
const KEPT_SHARE = 0.35;

export interface Item {
	role: string;
	tokens: number;
}

export type FitStep =
	/** Every result from `from` on is cut to `capTokens`. */
	| { kind: "shorten"; from: number; capTokens: number }
	/** Everything before `keptFrom` is summarised. */
	| { kind: "compact"; keptFrom: number };

export function total(items: readonly Item[]): number {
	return items.reduce((sum, { tokens }) => sum + tokens, 0);
}

export function systemTokens(items: readonly Item[]): number {
	return total(items.filter(({ role }) => role === "system"));
}

/** Where the latest turn starts: at the user's last message, or at the calls whose results came after it. */
export function latestTurnAt(items: readonly Item[]): number {
	const result = items.findLastIndex(({ role }) => role === "toolResult");
	const prompt = items.findLastIndex(({ role }) => role === "user");
	const calls = items.slice(0, Math.max(0, result)).findLastIndex(({ role }) => role === "assistant");
	const isAnswered = items.slice(result, Math.max(result, prompt)).some(({ role }) => role === "assistant");
	return Math.max(0, result < 0 || isAnswered ? prompt : calls);
}

const spoken = (items: readonly Item[]): Item[] => items.filter(({ role }) => role !== "system");

/** For a latest turn that is too large by itself. With `isLastResort`, for any. */
export function shortening(items: readonly Item[], room: number, isLastResort = false): FitStep | undefined {
	const from = latestTurnAt(items);
	const latest = spoken(items.slice(from));
	const free = room - systemTokens(items);
	if (!isLastResort && (free <= 0 || total(latest) <= LATEST_SHARE * free)) return undefined;
	const results = latest.filter(({ role }) => role === "toolResult");
	const besideOlder = room - (total(items) - total(latest));
	const budget =
		Math.max(0.9 * besideOlder, isLastResort ? 0 : SHORTENED_SHARE * free) - (total(latest) - total(results));
	const capTokens = Math.max(
		SHORTEST_RESULT_TOKENS,
		capWithin(
			results.map(({ tokens }) => tokens),
			budget,
		),
	);
	return results.some(({ tokens }) => tokens > capTokens) ? { kind: "shorten", from, capTokens } : undefined;
}

/** Keeps the latest turn, and as many before it as leave room to go on for a while. */
export function compaction(items: readonly Item[], room: number): FitStep | undefined {
	const isOld = ({ role }: Item): boolean => role !== "system" && role !== "compactionSummary";
	const first = items.findIndex(isOld);
	let keptFrom = latestTurnAt(items);
	if (keptFrom <= first) return undefined;
	let left = KEPT_SHARE * (room - systemTokens(items)) - total(spoken(items.slice(keptFrom)));
	for (let index = keptFrom - 1; index > first; index--) {
		const item = items[index] as Item;
		left -= isOld(item) ? item.tokens : 0;
		if (left < 0) break;
		if (item.role === "user" || item.role === "assistant") keptFrom = index;
	}
	return { kind: "compact", keptFrom };
}
