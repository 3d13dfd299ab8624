import type { ContextWindow } from "../../../core/window.ts";
import type { Repair } from "../repair.ts";

/** It edits no request. While it is in force, the conversation is shortened before a request would be too large. */
export const SMALLER_WINDOW: Repair<ContextWindow> = {
	name: "window",
	scope: "model",
	loss: () => "content",
	describe: ({ tokens, isStated }) => `kept to a window of ${isStated ? "" : "about "}${tokens} tokens`,
	advise: ({ tokens }) => `"contextWindow": ${tokens} in models.json`,
};
