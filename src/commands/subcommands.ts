import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import type { Services } from "../pi/services.ts";

/** Returns the notice to show, and throws to show an error. */
export type Action = (
	services: Services,
	argument: string,
	ctx: ExtensionCommandContext,
) => string | undefined | Promise<string | undefined>;

/** What each subcommand does. */
export const SUBCOMMANDS = {
	retry: {
		status: "Show what is happening, and the settings in force",
		on: "Turn retries on, and save that",
		off: "Leave errors to pi's own retry, and save that",
		reload: "Read every settings file again",
		test: "Show what would happen for the error text that follows",
		now: "End the wait, or resume an unfinished run",
		wait: "Wait for the earliest reset, then resume",
		retest: "Drop every repair, shared ones too, so that each is tested again",
		stats: "Show this session's failures and recoveries by model",
		report: "List all sessions that had trouble: [2h] [json]",
	},
	fallback: {
		status: "Show the primary, the active model and the chain's health",
		list: "Show the chain, and the available models that match a filter",
		add: "Add models to the chain, by name or glob",
		remove: "Take models off the chain, by name or glob",
		account: "Add another login: <provider> <name>",
		check: "Test the settings, each model, the store and the alert",
		next: "Go on with another model now",
		on: "Turn fallback on for this session",
		off: "Turn fallback off for this session",
		back: "Return to the primary now",
		reload: "Read every settings file again",
	},
};

export function takesArgument(subcommand: string): boolean {
	return ["test", "report", "list", "add", "remove", "account"].includes(subcommand);
}

/** The empty name is the bare command. */
export type Actions<Command extends keyof typeof SUBCOMMANDS> = Record<
	keyof (typeof SUBCOMMANDS)[Command] | "",
	Action
>;
