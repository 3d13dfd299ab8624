import type { ExtensionAPI, ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import type { AutocompleteItem } from "@earendil-works/pi-tui";
import { fullName, mainChain } from "../core/chain.ts";
import { failJob } from "../pi/exit-status.ts";
import type { FaultGuard } from "../pi/fault-guard.ts";
import type { Session } from "../pi/session.ts";
import { plain } from "../report/output.ts";
import { emptyReplyCap } from "./settings.ts";
import { isOnlyPrompt, printed } from "./stdout.ts";
import { type Action, SUBCOMMANDS, takesArgument } from "./subcommands.ts";

const MAX_COMPLETIONS = 50;
/** Their stdout is the model's answer, so their own words go to stderr. */
const RESUMES = ["now", "wait", "next"];

/** `overrides` take the place of subcommands, by name. */
export function registerCommands(pi: ExtensionAPI, guard: FaultGuard, overrides: Record<string, Action> = {}): void {
	async function run(ctx: ExtensionCommandContext, argument: string, action: Action, isAside = false): Promise<void> {
		const services = guard.services(ctx);
		services.session.lookAgain();
		try {
			const notice = await action(services, argument, ctx);
			const isAnswer = notice && !isAside && isOnlyPrompt(services.session);
			const unprinted = isAnswer ? await printed(services.session, plain(notice)) : notice;
			if (unprinted) services.session.output.notice(unprinted);
		} catch (error) {
			services.session.output.notice((error as Error).message, "error");
			failJob(services.session);
		}
	}

	function registerGroup(
		command: keyof typeof SUBCOMMANDS,
		description: string,
		loadActions: () => Promise<Record<string, Action>>,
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
				// A list that is still open on a whole word would take the Enter that is meant to run it.
				const named = subcommands.filter(([name]) => name.startsWith(typed) && name !== typed);
				const items = named.map(([name, does]): AutocompleteItem => ({ value: name, label: name, description: does }));
				if (command === "fallback" && guard.current)
					items.push(...modelCompletions(prefix.trimStart(), guard.current.session));
				return items.length > 0 ? items : null;
			},
			async handler(text, ctx) {
				const actions = await loadActions();
				const [, word = "", argument = ""] = text.trim().match(/^(\S*)\s*(.*)$/s) ?? [];
				const name = word.toLowerCase();
				const isKnown = Object.hasOwn(actions, name) && (takesArgument(name) || !argument);
				const showUsage = (): string => {
					if (name === "help") return usage;
					throw new Error(`/${command} has no subcommand ${JSON.stringify(text.trim().slice(0, 80))}.\n${usage}`);
				};
				const action = (isKnown && (overrides[name] ?? actions[name])) || showUsage;
				return run(ctx, argument, action, RESUMES.includes(name));
			},
		});
	}

	// Most runs use no command, so pi's start does not wait for these and the menu to load.
	registerGroup("retry", "Retry status and controls", async () => (await import("./retry.ts")).RETRY_ACTIONS);
	registerGroup(
		"fallback",
		"Choose fallback models, or show their status",
		async () => (await import("./fallback.ts")).FALLBACK_ACTIONS,
	);
	pi.registerCommand("retry-model-config", {
		description: "Show or set how often an empty reply is retried",
		handler: (text, ctx) => run(ctx, text.trim(), emptyReplyCap),
	});
}

function modelCompletions(prefix: string, { ctx, settings, modelName }: Session): AutocompleteItem[] {
	const [, before, verb, typed = ""] = prefix.match(/^((add|remove)\s(?:.*[\s,])?)([^\s,]*)$/i) ?? [];
	if (!verb) return [];
	const names =
		verb.toLowerCase() === "add"
			? ctx.modelRegistry.getAvailable().map(fullName)
			: mainChain(settings.fallback, modelName).entries;
	const matching = names.includes(typed)
		? []
		: names.filter((name) => name.toLowerCase().includes(typed.toLowerCase()));
	return matching.slice(0, MAX_COMPLETIONS).map((name) => ({ value: before + name, label: name }));
}
