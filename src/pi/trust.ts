import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { parentTrusts } from "../agents/family.ts";
import type { Trust } from "../config/sources.ts";
import {
	getAgentDir,
	hasTrustRequiringProjectResources,
	ProjectTrustStore,
	parseArgs,
	SettingsManager,
} from "../sdk.ts";

/** pi calls a project trusted, unasked, if it holds none of pi's own resources. This tells that from a real yes. */
export function trustOf(ctx: ExtensionContext, isSubagent: boolean): Trust {
	if (!ctx.isProjectTrusted()) return "untrusted";
	// A subagent's session is made by its package, which asks nobody.
	if (isSubagent ? parentTrusts(ctx.cwd) : hasTrustRequiringProjectResources(ctx.cwd)) return "trusted";
	const answer =
		parseArgs(process.argv.slice(2)).projectTrustOverride ?? new ProjectTrustStore(getAgentDir()).get(ctx.cwd);
	if (answer !== null) return answer ? "trusted" : "untrusted";
	return userTrustsAll(ctx.cwd) ? "trusted" : "assumed";
}

function userTrustsAll(cwd: string): boolean {
	return SettingsManager.create(cwd, getAgentDir()).getGlobalSettings().defaultProjectTrust === "always";
}
