import type { ExtensionAPI, ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import type { AutocompleteItem } from "@earendil-works/pi-tui";
import { fullName, mainChain } from "../core/chain.ts";
import type { FaultGuard } from "../pi/fault-guard.ts";
import type { Session } from "../pi/session.ts";
import { type Action, SUBCOMMANDS, takesArgument } from "./subcommands.ts";

const MAX_COMPLETIONS = 50;

export function registerCommands(pi: ExtensionAPI, faultGuard: FaultGuard): void {
	async function run(ctx: ExtensionCommandContext, argument: string, loadAction: () => Promise<Action>): Promise<void> {
		const session = await faultGuard.session(ctx);
		try {
			const notice = await (await loadAction())(await faultGuard.loadEngine(session), argument, ctx);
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
				// A list that is still open on a whole word would take the Enter that is meant to run it.
				const named = subcommands.filter(([name]) => name.startsWith(typed) && name !== typed);
				const items = named.map(([name, does]): AutocompleteItem => ({ value: name, label: name, description: does }));
				if (command === "fallback" && faultGuard.current)
					items.push(...modelCompletions(prefix.trimStart(), faultGuard.current));
				return items.length > 0 ? items : null;
			},
			handler(text, ctx) {
				const [, word = "", argument = ""] = text.trim().match(/^(\S*)\s*(.*)$/s) ?? [];
				const name = word.toLowerCase();
				return run(ctx, argument, async () => {
					const actions = await load();
					const action = Object.hasOwn(actions, name) && (takesArgument(name) || !argument) ? actions[name] : undefined;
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
