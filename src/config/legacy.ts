import type { Format } from "./sources.ts";

/** For each file of an extension that we replace: its keys, and the setting of ours that each stands for. */
export const LEGACY_KEYS: Record<Exclude<Format, "resilience">, Record<string, string[]>> = {
	"pi-retry": {
		enabled: ["retry", "enabled"],
		notify: ["retry", "notify"],
		append: ["retry", "append"],
		patterns: ["retry", "patterns"],
	},
	"retry-model": {
		maxRetries: ["retry", "maxRetries", "empty"],
	},
	// Of two spellings in one file, the later one here wins.
	"model-fallback": {
		enabled: ["fallback", "enabled"],
		notify: ["fallback", "notify"],
		fallbackModels: ["fallback", "chain"],
		fallback_models: ["fallback", "chain"],
		fallbacks: ["fallback", "chain"],
		max_retries_per_turn: ["fallback", "maxRetriesPerTurn"],
		maxRetriesPerTurn: ["fallback", "maxRetriesPerTurn"],
	},
};
