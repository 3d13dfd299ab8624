import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { parentTrusts } from "../agents/family.ts";
import type { Trust } from "../config/sources.ts";
import { hasTrustRequiringProjectResources, ProjectTrustStore, parseArgs, SettingsManager } from "../sdk.ts";
import type { Home } from "./home.ts";

/**
 * pi asks whether to trust a project only if that holds some of pi's own resources at the start. One that appears
 * later, as by a `git checkout`, has been shown to nobody, so the first look stands.
 */
export function wasAskedToTrust(cwd: string, { isOwn, memory }: Home): boolean {
	const wasAsked = memory.askedProjects.get(cwd) ?? hasTrustRequiringProjectResources(cwd);
	// A host decides anew for each session.
	if (isOwn) memory.askedProjects.set(cwd, wasAsked);
	return wasAsked;
}

/** pi calls a project trusted if it did not have to ask. This tells that from a real yes. */
export function trustOf(
	ctx: ExtensionContext,
	{ agentDir, isOwn, isPi }: Home,
	{ isSubagent, wasAsked }: { isSubagent: boolean; wasAsked: boolean },
): Trust {
	if (!agentDir || !ctx.isProjectTrusted()) return "untrusted";
	// A subagent's session is made by its package, which asks nobody.
	if (isSubagent ? isOwn && parentTrusts(ctx.cwd) : wasAsked) return "trusted";
	const flagged = isPi ? parseArgs(process.argv.slice(2)).projectTrustOverride : undefined;
	const answer = flagged ?? new ProjectTrustStore(agentDir).get(ctx.cwd);
	if (answer !== null) return answer ? "trusted" : "untrusted";
	const trustsAll = SettingsManager.create(ctx.cwd, agentDir).getGlobalSettings().defaultProjectTrust === "always";
	return trustsAll ? "trusted" : "assumed";
}
