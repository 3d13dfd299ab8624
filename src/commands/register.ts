import type { ExtensionAPI, ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import type { Engine } from "../host/engine.ts";
import type { Lifecycle } from "../host/lifecycle.ts";

/** Returns the notice to show, and throws to show an error. */
export type Action = (
	engine: Engine,
	argument: string,
	ctx: ExtensionCommandContext,
) => string | undefined | Promise<string | undefined>;

/** What each subcommand does. The code for them is loaded when one is first used. */
const SUBCOMMANDS = {
	retry: {
		status: "Show the settings in force and any wait",
		on: "Turn retries on, and save that",
		off: "Leave errors to pi's own retry, and save that",
		reload: "Read every settings file again",
		test: "Show what would happen for the error text that follows",
		now: "End the wait, or resume a run that failed",
		wait: "Wait for the quota to reset, then resume",
		stats: "Show this session's failures and recoveries by model",
	},
	fallback: {
		status: "Show the primary, the active model and the chain's health",
		list: "Show the chain and all available models",
		on: "Turn fallback on for this session",
		off: "Turn fallback off for this session",
		back: "Return to the primary now",
		reload: "Read every settings file again",
	},
};

/** The empty name is the bare command. */
export type Actions<Command extends keyof typeof SUBCOMMANDS> = Record<
	keyof (typeof SUBCOMMANDS)[Command] | "",
	Action
>;

export function registerCommands(pi: ExtensionAPI, lifecycle: Lifecycle): void {
	async function run(ctx: ExtensionCommandContext, argument: string, loadAction: () => Promise<Action>): Promise<void> {
		const session = await lifecycle.session(ctx);
		try {
			const notice = await (await loadAction())(await session.loadEngine(), argument, ctx);
			if (notice) session.output.notice(notice);
		} catch (error) {
			session.output.notice((error as Error).message, "error");
		}
	}

	function registerGroup(
		command: keyof typeof SUBCOMMANDS,
		description: string,
		load: () => Promise<Record<string, Action>>,
	): void {
		const subcommands = Object.entries(SUBCOMMANDS[command]);
		const usage = [
			`Usage: /${command} [subcommand]`,
			...subcommands.map(([name, does]) => `  ${name.padEnd(7)} ${does}`),
		].join("\n");
		pi.registerCommand(command, {
			description,
			getArgumentCompletions(prefix) {
				const typed = prefix.trimStart().toLowerCase();
				// A list that is still open on a whole subcommand would take the Enter that is meant to run it.
				const matching = subcommands.filter(([name]) => name.startsWith(typed) && name !== typed);
				return matching.length > 0
					? matching.map(([name, does]) => ({ value: name, label: name, description: does }))
					: null;
			},
			handler(text, ctx) {
				const [, word = "", argument = ""] = text.trim().match(/^(\S*)\s*(.*)$/s) ?? [];
				const name = word.toLowerCase();
				return run(ctx, argument, async () => {
					const actions = await load();
					const action = Object.hasOwn(actions, name) && (name === "test" || !argument) ? actions[name] : undefined;
					return action ?? (() => usage);
				});
			},
		});
	}

	registerGroup("retry", "Retry status and controls", async () => (await import("./retry.ts")).RETRY_ACTIONS);
	registerGroup(
		"fallback",
		"Choose fallback models, or show their status",
		async () => (await import("./fallback.ts")).FALLBACK_ACTIONS,
	);
	pi.registerCommand("retry-model-config", {
		description: "Show or set how often an empty reply is retried",
		handler: (text, ctx) => run(ctx, text.trim(), async () => (await import("./settings.ts")).emptyReplyCap),
	});
}
