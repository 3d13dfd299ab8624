import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { parentTrusts } from "../agents/family.ts";
import type { Trust } from "../config/sources.ts";
import { hasTrustRequiringProjectResources, ProjectTrustStore, parseArgs, SettingsManager } from "../sdk.ts";
import type { Home } from "./home.ts";

/** pi calls a project trusted, unasked, if it holds none of pi's own resources. This tells that from a real yes. */
export function trustOf(ctx: ExtensionContext, { agentDir, isOwn, isPi }: Home, isSubagent: boolean): Trust {
	if (!agentDir || !ctx.isProjectTrusted()) return "untrusted";
	// A subagent's session is made by its package, which asks nobody.
	if (isSubagent ? isOwn && parentTrusts(ctx.cwd) : hasTrustRequiringProjectResources(ctx.cwd)) return "trusted";
	const flagged = isPi ? parseArgs(process.argv.slice(2)).projectTrustOverride : undefined;
	const answer = flagged ?? new ProjectTrustStore(agentDir).get(ctx.cwd);
	if (answer !== null) return answer ? "trusted" : "untrusted";
	const trustsAll = SettingsManager.create(ctx.cwd, agentDir).getGlobalSettings().defaultProjectTrust === "always";
	return trustsAll ? "trusted" : "assumed";
}
