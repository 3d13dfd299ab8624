import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { inheritedMaxSpend } from "../agents/family.ts";
import { type Flags, splitList } from "../config/config.ts";

export function registerFlags(pi: ExtensionAPI): void {
	pi.registerFlag("fallback", {
		type: "string",
		description: "Models to fall back to in this run, separated by commas",
	});
	pi.registerFlag("keep-trying", { type: "string", description: "How long to keep trying a request, such as 8h" });
	pi.registerFlag("max-spend", { type: "string", description: "The most dollars to spend on fallbacks in this run" });
	pi.registerFlag("no-resilience", { type: "boolean", description: "Turn pi-resilience off for this run" });
	pi.registerFlag("resilience-debug", { type: "boolean", description: "Log pi-resilience's decisions" });
}

/** `mayInherit` says whether the environment is this session's. */
export function readFlags(pi: ExtensionAPI, mayInherit: boolean): Flags {
	const [fallback, keepTrying, maxSpend] = ["fallback", "keep-trying", "max-spend"].map((name) => pi.getFlag(name));
	return {
		fallback: typeof fallback === "string" ? splitList(fallback) : undefined,
		keepTrying: typeof keepTrying === "string" ? keepTrying : undefined,
		maxSpend: typeof maxSpend === "string" ? maxSpend : mayInherit ? inheritedMaxSpend() : undefined,
		disabled: pi.getFlag("no-resilience") === true,
		debug: pi.getFlag("resilience-debug") === true,
	};
}

/** The arguments that give another pi the same flags. */
export function ownArguments({ fallback, keepTrying, maxSpend, debug }: Flags): string[] {
	const values = { "--fallback": fallback?.join(","), "--keep-trying": keepTrying, "--max-spend": maxSpend };
	const given = Object.entries(values).flatMap(([flag, value]) => (value === undefined ? [] : [flag, value]));
	return debug ? [...given, "--resilience-debug"] : given;
}
