import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type Agent, discoverAgents, loadedPackages, type Packages } from "../../agents/discover.ts";
import { modelInSettings, type SubagentSettings, subagentSettings } from "../../agents/pi-subagents.ts";
import { fullName } from "../../core/chain.ts";
import type { Services } from "../../pi/services.ts";
import { chainHealth } from "../health.ts";
import { Drafts, type Owner } from "./drafts.ts";
import { Menu } from "./menu.ts";

export async function openMenu(services: Services, ctx: ExtensionContext): Promise<undefined> {
	const { session, selection, models } = services;
	const settingsProblems = session.config.load();
	const packages = loadedPackages(session.pi);
	const { agents, problems } = discoverAgents(
		packages,
		session.home.agentDir,
		session.trust() === "trusted" ? ctx.cwd : undefined,
	);
	const settings = subagentSettings(session.hostSettings());

	const isOn = session.settings.enabled && session.fallbackEnabled;
	const main: Owner = {
		name: "Main Agent",
		primary: selection.primary,
		caveats: isOn ? [] : ["Fallback is off; see /fallback status."],
	};
	const subagents = agents.map((agent): Owner => {
		const pinned = agent.model ?? (packages.piSubagents && modelInSettings(settings, agent.name));
		const model = pinned ? models.catalog.resolve(pinned, main.primary)[0]?.model : undefined;
		// A built-in whose model has no credentials runs on its parent's.
		const inherits = !pinned || (agent.origin === "built-in" && !(model && ctx.modelRegistry.hasConfiguredAuth(model)));
		const own = model ? fullName(model) : pinned;
		const primary = inherits || !own ? main.primary : own;
		return { name: agent.name, primary, agent, caveats: caveatsFor(agent, !inherits, packages, settings) };
	});

	for (const problem of settingsProblems) session.output.warnOnce(problem);
	const options = {
		owners: [main, ...subagents] as const,
		models: ctx.modelRegistry.getAvailable(),
		drafts: new Drafts(session.config, models.catalog),
		health: await chainHealth(services),
		problems,
	};
	await ctx.ui.custom<void>(
		(tui, theme, keys, done) =>
			new Menu({ theme, keys }, { ...options, requestRender: () => tui.requestRender(), close: done }),
	);
}

function caveatsFor(
	agent: Agent,
	isPinned: boolean,
	{ tintinweb, piSubagents }: Packages,
	settings: SubagentSettings,
): string[] {
	const isListed = String(settings.defaultSubagentOnlyExtensions).includes("resilience");
	const caveats = [
		!agent.loadsExtensions &&
			"This agent does not load pi-resilience. In its file, add it to `extensions`, and remove `isolated` and any exclusion of it.",
		piSubagents &&
			!isListed &&
			"In the foreground, pi-subagents loads pi-resilience only if its path is in the setting subagents.defaultSubagentOnlyExtensions.",
		piSubagents &&
			isPinned &&
			"pi-subagents rejects a pinned agent that changes model, so this one only retries. It falls back to models whose ids are in that package's modelResponseAliases.",
		piSubagents &&
			agent.fallbackModels &&
			"pi-subagents refuses an agent file with fallbackModels. Remove it there, and set the chain here.",
		tintinweb && agent.maxTurns && `Each retry counts against its max_turns of ${agent.maxTurns}.`,
	];
	return caveats.filter((caveat) => typeof caveat === "string");
}
