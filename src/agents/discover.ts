import { existsSync, readdirSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, sep } from "node:path";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { splitList } from "../config/config.ts";
import { readBytes } from "../config/document.ts";
import { CONFIG_DIR_NAME, parseFrontmatter } from "../sdk.ts";
import { normalizedPackage, projectRootOf } from "./pi-subagents.ts";

export interface Agent {
	name: string;
	description?: string;
	origin: "built-in" | "user" | "project";
	/** The model that it is pinned to. */
	model?: string;
	fallbackModels?: string[];
	maxTurns?: number;
	/** False where its file keeps extensions out of the child. */
	loadsExtensions: boolean;
}

export interface Discovery {
	agents: Agent[];
	problems: string[];
}

/** The subagent packages that this pi has loaded. */
export interface Packages {
	tintinweb: boolean;
	/** pi-subagents' entry file. */
	piSubagents?: string;
}

const TINTINWEB_AGENTS: Agent[] = [
	{
		name: "general-purpose",
		description: "Research and tasks of many steps",
		origin: "built-in",
		loadsExtensions: true,
	},
	{
		name: "Explore",
		description: "Read-only search of the code",
		origin: "built-in",
		model: "anthropic/claude-haiku-4-5",
		loadsExtensions: true,
	},
	{ name: "Plan", description: "Plans an implementation", origin: "built-in", loadsExtensions: true },
];

export function loadedPackages(pi: ExtensionAPI): Packages {
	const tools = pi.getAllTools();
	return {
		tintinweb: tools.some(({ name }) => name === "get_subagent_result"),
		piSubagents: tools.find(({ name, sourceInfo }) => name === "subagent" && sourceInfo.path.includes("pi-subagents"))
			?.sourceInfo.path,
	};
}

/** Every declared subagent. Of two with one name, the project's beats the user's, and that a built-in. */
export function discoverAgents(
	packages: Packages,
	agentDir: string | undefined,
	trustedProject: string | undefined,
): Discovery {
	const folders: [Agent["origin"], string][] = agentDir ? [["user", join(agentDir, "agents")]] : [];
	if (packages.piSubagents) folders.unshift(["built-in", join(dirname(dirname(packages.piSubagents)), "agents")]);
	// pi-subagents also reads ~/.agents and looks upwards for the project. @tintinweb's reads only where pi runs.
	const looksWidely = packages.piSubagents !== undefined || !packages.tintinweb;
	if (looksWidely && agentDir) folders.push(["user", join(homedir(), ".agents")]);
	const root = trustedProject && looksWidely ? projectRootOf(trustedProject) : undefined;
	if (root) folders.push(["project", join(root, ".agents")], ["project", join(root, CONFIG_DIR_NAME, "agents")]);
	if (trustedProject && root !== trustedProject) {
		folders.push(
			["project", join(trustedProject, ".agents", "agents")],
			["project", join(trustedProject, CONFIG_DIR_NAME, "agents")],
		);
	}

	const agents = new Map((packages.tintinweb ? TINTINWEB_AGENTS : []).map((agent) => [agent.name, agent]));
	const problems: string[] = [];
	const attempt = (path: string, read: () => void): void => {
		try {
			read();
		} catch (error) {
			problems.push(`${path} is skipped: ${(error as Error).message.split("\n")[0]}`);
		}
	};
	for (const [origin, folder] of folders) {
		attempt(folder, () => {
			for (const path of agentFiles(folder)) {
				attempt(path, () => {
					const agent = readAgent(path, origin, looksWidely);
					if (agent) agents.set(agent.name, agent);
				});
			}
		});
	}
	return { agents: [...agents.values()], problems };
}

function agentFiles(folder: string): string[] {
	if (!existsSync(folder)) return [];
	return readdirSync(folder, { recursive: true, encoding: "utf8" })
		.filter((path) => path.endsWith(".md") && !path.endsWith(".chain.md") && path.split(sep)[0] !== "skills")
		.sort()
		.map((path) => join(folder, path));
}

function readAgent(path: string, origin: Agent["origin"], knowsPackages: boolean): Agent | undefined {
	const { frontmatter } = parseFrontmatter<Record<string, unknown>>(new TextDecoder().decode(readBytes(path)));
	const text = (value: unknown): string | undefined => (typeof value === "string" && value.trim()) || undefined;
	const model = text(frontmatter.model);
	const packageName = knowsPackages ? normalizedPackage(text(frontmatter.package)) : "";
	const agent: Agent = {
		name: `${packageName && `${packageName}.`}${text(frontmatter.name) ?? basename(path, ".md")}`,
		description: text(frontmatter.description),
		origin,
		model: model === "inherit" ? undefined : model,
		fallbackModels: modelList(frontmatter.fallbackModels),
		maxTurns: Number(frontmatter.max_turns) || undefined,
		loadsExtensions:
			frontmatter.isolated !== true &&
			admitsUs(frontmatter.extensions ?? frontmatter.inherit_extensions) &&
			!/resilience/i.test(String(frontmatter.exclude_extensions)),
	};
	// Outside an `agents` folder only a name makes a note an agent. One with a `runner` is another program, not pi.
	const isDeclared = "name" in frontmatter || basename(dirname(path)) === "agents";
	return isDeclared && frontmatter.enabled !== false && !frontmatter.runner ? agent : undefined;
}

function modelList(value: unknown): string[] | undefined {
	if (value === undefined) return undefined;
	const items: unknown[] = [value ?? []].flat();
	if (!items.every((item) => typeof item === "string"))
		throw new Error("fallbackModels should be a list of model names");
	return items.flatMap(splitList);
}

/** A list of extensions is an allow-list in both packages. */
function admitsUs(extensions: unknown): boolean {
	return extensions === undefined || extensions === true || /resilience|\*/.test(String(extensions));
}
