// What a parent tells its children, and what a child may do. Children run in the parent's process or in one that it
// starts, so the environment is the one channel that reaches them all.
import type { Trust } from "../config/sources.ts";
import type { ModelName } from "../core/chain.ts";
import { type Agent, discoverAgents } from "./discover.ts";
import { acceptedAliases, modelInSettings, subagentSettings } from "./pi-subagents.ts";

const TRUSTED_PROJECT = "PI_RESILIENCE_TRUSTED_PROJECT";

/** Set while pi-subagents is the one launching: the model that a child inherits, or empty if the call names one. */
const INHERITED_MODEL = "PI_RESILIENCE_INHERITED_MODEL";

/** The parent's `--max-spend`, which holds for each child too. */
const MAX_SPEND = "PI_RESILIENCE_MAX_SPEND";

/** What is needed of a parent's or a child's session. */
interface Session {
	ctx: { cwd: string };
	home: { agentDir: string | undefined };
	modelName: string;
	subagentName: string | undefined;
	config: { flags: { maxSpend?: string } };
	trust(): Trust;
	hostSettings(): object;
}

export interface ChildRules {
	/** From the agent's file. */
	fallbackModels?: string[];
	/** Whether the child's package accepts an answer from this model. */
	mayEndOn: (model: ModelName) => boolean;
}

export function briefChildren(session: Session, toolName: string, toolArguments: unknown): void {
	if (session.trust() === "trusted") process.env[TRUSTED_PROJECT] = session.ctx.cwd;
	else delete process.env[TRUSTED_PROJECT];
	if (session.config.flags.maxSpend !== undefined) process.env[MAX_SPEND] = session.config.flags.maxSpend;
	if (toolName !== "subagent") return;
	const namesModel = /\bmodel\\*["']?\s*:/.test(JSON.stringify(toolArguments));
	process.env[INHERITED_MODEL] = namesModel ? "" : session.modelName;
}

export function inheritedMaxSpend(): string | undefined {
	return process.env[MAX_SPEND];
}

export function parentTrusts(cwd: string): boolean {
	return process.env[TRUSTED_PROJECT] === cwd;
}

export function childRules(session: Session): ChildRules {
	const {
		ctx,
		subagentName = "",
		modelName,
		home: { agentDir },
	} = session;
	const { agents } = discoverAgents(
		{ tintinweb: false },
		agentDir,
		session.trust() === "trusted" ? ctx.cwd : undefined,
	);
	const agent = agents.find(({ name }) => name === subagentName);
	const aliases = agentDir && isVerified(session, agent) ? acceptedAliases(modelName, agentDir) : undefined;
	return { fallbackModels: agent?.fallbackModels, mayEndOn: ({ id }) => aliases?.includes(id) ?? true };
}

/** pi-subagents fails a child that ends on another model than it was pinned to. In doubt, it is taken to be pinned. */
function isVerified(session: Session, agent: Agent | undefined): boolean {
	const settings = subagentSettings(session.hostSettings());
	const inherited = process.env[INHERITED_MODEL];
	const isItsChild =
		process.env.PI_SUBAGENT_CHILD === "1" ||
		inherited !== undefined ||
		settings.defaultSubagentOnlyExtensions !== undefined;
	const isPinned =
		inherited !== session.modelName ||
		agent?.model !== undefined ||
		modelInSettings(settings, session.subagentName ?? "") !== undefined;
	return isItsChild && isPinned;
}
