import type { Finding } from "./diagnose.ts";

/** What a diagnosis that found no repair has shown. `foreign` are the fields that other extensions added. */
export function describeFinding(finding: Finding, foreign: readonly string[] = []): string | undefined {
	if (finding.kind === "untakable") return `The model cannot take ${finding.what}, and no repair may give that up.`;
	if (finding.kind === "chance") return "The provider rejects and answers the same test request at random.";
	if (finding.kind === "nothing") return "No cause was found: every test request was answered.";
	if (finding.kind !== "outage" || foreign.length === 0) return undefined;
	return `Every test request kept ${foreign.join(", ")}, which another extension sets and no repair may leave out.`;
}
