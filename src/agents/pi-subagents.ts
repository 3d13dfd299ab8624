// The settings of the `pi-subagents` package that bear on us.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { getAgentDir } from "@earendil-works/pi-coding-agent";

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

/** The ids that the user has told pi-subagents to accept from a child pinned to `model`. */
export function acceptedAliases(model: string): string[] {
	try {
		const path = join(getAgentDir(), "extensions", "subagent", "config.json");
		const config: { modelResponseAliases?: Record<string, string[]> } = JSON.parse(readFileSync(path, "utf8"));
		return config.modelResponseAliases?.[model] ?? [];
	} catch {
		// Usually there is no such file, and a broken one is for pi-subagents to report.
		return [];
	}
}
