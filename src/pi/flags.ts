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

/** A limit on spending stays with the session, whose record is `stored`, until another is given. */
export function readFlags(pi: ExtensionAPI, stored: readonly string[], mayInherit: boolean): Flags {
	const given = flagsFrom((name) => pi.getFlag(name));
	return {
		...given,
		maxSpend: given.maxSpend ?? storedFlags(stored).maxSpend ?? (mayInherit ? inheritedMaxSpend() : undefined),
	};
}

/** The reverse of `ownArguments`. */
export function storedFlags(args: readonly string[]): Flags {
	return flagsFrom((name) => (args.includes(`--${name}`) ? args[args.indexOf(`--${name}`) + 1] : undefined));
}

function flagsFrom(flagValue: (name: string) => unknown): Flags {
	const [fallback, keepTrying, maxSpend] = ["fallback", "keep-trying", "max-spend"].map(flagValue);
	return {
		fallback: typeof fallback === "string" ? splitList(fallback) : undefined,
		keepTrying: typeof keepTrying === "string" ? keepTrying : undefined,
		// The flag with no value is a limit that cannot be read.
		maxSpend: maxSpend === undefined ? undefined : String(maxSpend),
		disabled: flagValue("no-resilience") === true,
		debug: flagValue("resilience-debug") === true,
	};
}

/** The arguments that give another pi the same flags. */
export function ownArguments({ fallback, keepTrying, maxSpend, debug }: Flags): string[] {
	const values = { "--fallback": fallback?.join(","), "--keep-trying": keepTrying, "--max-spend": maxSpend };
	const given = Object.entries(values).flatMap(([flag, value]) => (value === undefined ? [] : [flag, value]));
	return debug ? [...given, "--resilience-debug"] : given;
}
