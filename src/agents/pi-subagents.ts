// The settings of the `pi-subagents` package that bear on us.
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { CONFIG_DIR_NAME } from "../sdk.ts";

/** The `subagents` section of pi's settings. */
export interface SubagentSettings {
	defaultModel?: string;
	defaultSubagentOnlyExtensions?: string[];
	agentOverrides?: Record<string, { model?: string | false } | undefined>;
}

export function subagentSettings(hostSettings: object): SubagentSettings {
	return (hostSettings as { subagents?: SubagentSettings }).subagents ?? {};
}

export function modelInSettings({ defaultModel, agentOverrides }: SubagentSettings, agent: string): string | undefined {
	const model = agentOverrides?.[agent]?.model || defaultModel;
	return model === "inherit" ? undefined : model;
}

/** The nearest folder, from `cwd` up and short of the home, that holds agents or pi's project settings. */
export function projectRootOf(cwd: string): string | undefined {
	if (cwd === homedir()) return undefined;
	if ([CONFIG_DIR_NAME, ".agents"].some((name) => existsSync(join(cwd, name)))) return cwd;
	return dirname(cwd) === cwd ? undefined : projectRootOf(dirname(cwd));
}

/** An agent's `package` as it stands before the dot in its full name. */
export function normalizedPackage(name = ""): string {
	const slug = name
		.toLowerCase()
		.replace(/\s+/g, "-")
		.replace(/[^a-z\d.-]/g, "");
	return slug.replace(/([-.])\1+/g, "$1").replace(/^[-.]+|[-.]+$/g, "");
}

/** The ids that the user has told pi-subagents to accept from a child pinned to `model`. */
export function acceptedAliases(model: string, agentDir: string): string[] {
	try {
		const path = join(agentDir, "extensions", "subagent", "config.json");
		const config: { modelResponseAliases?: Record<string, string[]> } = JSON.parse(readFileSync(path, "utf8"));
		return config.modelResponseAliases?.[model] ?? [];
	} catch {
		// Usually there is no such file, and a broken one is for pi-subagents to report.
		return [];
	}
}
