// pi transpiles this file, and would do the same to each that it imports. Node loads the rest itself, which is faster
// and writes nothing to disk. It cannot resolve pi's packages, so they are handed over through sdk.ts.
import { createRequire } from "node:module";
import * as ai from "@earendil-works/pi-ai/compat";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import * as agent from "@earendil-works/pi-coding-agent";
import * as tui from "@earendil-works/pi-tui";
import { Value } from "typebox/value";
import type { ResilienceOptions } from "./options.ts";
import type { Sdk } from "./sdk.ts";

export type { Settings, SettingsInput } from "./config/settings.ts";
export type { ResilienceOptions } from "./options.ts";
export type { DecisionEvent, ProblemEvent, RouteEvent, SettledEvent, SpendEvent } from "./report/events.ts";

type Extension = typeof import("./extension.ts");

/** `entry` tells two copies in one pi apart. Only the package's own entry file passes it. */
export default function resilience(pi: ExtensionAPI, entry: string = import.meta.url): void {
	loadExtension().register(pi, entry);
}

/** For a host's program. The sessions of one factory share its settings and state. Throws if the options are bad. */
export function createResilienceExtension(options: ResilienceOptions = {}): (pi: ExtensionAPI) => void {
	const { homesFor, register } = loadExtension();
	const homes = homesFor(options);
	return (pi) => register(pi, import.meta.url, homes);
}

function loadExtension(): Extension {
	const sdk: Sdk = { agent, ai, tui, Value };
	Object.assign(globalThis, { [Symbol.for("pi-resilience.sdk")]: sdk });
	const here = import.meta.url;
	// A build says where the rest is, and other runtimes are left to pi's loader.
	if (!here.endsWith(".ts") || process.versions.bun || !process.features.typescript) return require("./extension.ts");
	// Node strips no types under node_modules, so the package carries the same code as one prebuilt module.
	return createRequire(here)(here.includes("/node_modules/") ? "../dist/extension.js" : "./extension.ts");
}
