// Chooses how a turn's conversation is made to fit its model. It changes nothing.

import type { ContextWindow } from "../../core/window.ts";
import { oneLine } from "../../report/output.ts";
import type { FitStep, Item } from "./plan.ts";
import { compaction, latestTurnAt, shortening, systemTokens, total } from "./plan.ts";

const MAX_STEPS = 6;
/** After a rejection the next request is smaller by this much, whatever the figures say. */
export const SMALLER = 0.85;

/** pi's own compaction, a step of ours, or why nothing helps. */
export type FitPlan = { kind: "pi" } | FitStep | { kind: "none"; why: string };

/** A model's window, and what a request may hold within it, in pi's estimate. */
export interface Budget {
	model: string;
	window: ContextWindow;
	roomTokens: number;
}

/** In a turn's `RequestState`: what has been done to make it fit. */
export class Fitting {
	/** What the latest overflow has shown. */
	budget: Budget | undefined;
	steps = 0;
	hasPiCompacted = false;
	whyNoSummary: string | undefined;
}

export interface CompactionSettings {
	enabled: boolean;
	keepRecentTokens: number;
}

export function planFit(
	items: readonly Item[],
	budget: Budget,
	fitting: Fitting,
	settings: CompactionSettings,
): FitPlan {
	const why = whyHopeless(items, budget);
	if (why) return { kind: "none", why };
	const step = fitting.steps < MAX_STEPS ? leastLossyStep(items, budget, fitting, settings) : undefined;
	if (step) return step;
	const tokens = Math.round(total(items) * budget.window.scale);
	const over = tokens - budget.window.tokens;
	const sizes = `The conversation is about ${tokens} tokens, and ${takes(budget)}: ${over} too many.`;
	const hindrance = settings.enabled ? fitting.whyNoSummary : "Compaction is off; /compact makes room.";
	return { kind: "none", why: oneLine(`${over > 0 ? sizes : ""} ${hindrance ?? ""}`) };
}

function leastLossyStep(
	items: readonly Item[],
	{ roomTokens }: Budget,
	fitting: Fitting,
	settings: CompactionSettings,
): FitPlan | undefined {
	const shorter = shortening(items, roomTokens);
	if (shorter || !settings.enabled || fitting.whyNoSummary) return shorter;
	// pi keeps the latest 20,000 tokens, as a rule, and makes no summary of less.
	const system = systemTokens(items);
	const kept = settings.keepRecentTokens;
	const canPiHelp = total(items) - system >= kept && (system + kept <= SMALLER * roomTokens || kept < system);
	if (canPiHelp && !fitting.hasPiCompacted) return { kind: "pi" };
	return compaction(items, roomTokens) ?? shortening(items, roomTokens, true);
}

/** What no step may take away is too large by itself. */
function whyHopeless(items: readonly Item[], budget: Budget): string | undefined {
	const { window, roomTokens } = budget;
	const counted = (tokens: number): number => Math.round(tokens * window.scale);
	const system = systemTokens(items);
	const prompt = items[latestTurnAt(items)];
	const isSure = window.isStated || !compaction(items, roomTokens);
	if (prompt?.role === "user" && prompt.tokens > system && isSure && counted(system + prompt.tokens) > window.tokens)
		return `The prompt is about ${counted(prompt.tokens)} tokens, and ${takes(budget)}. It stays for a model with room.`;
	if (window.isStated && counted(system) >= window.tokens)
		return `The system prompt and tools alone are about ${counted(system)} tokens, and ${takes(budget)}.`;
	return undefined;
}

function takes({ model, window }: Budget): string {
	return `${model} takes ${window.isStated ? "" : "less, perhaps "}${window.tokens}`;
}
