// The extension with an empty list of features.
import * as ai from "@earendil-works/pi-ai/compat";
import * as agent from "@earendil-works/pi-coding-agent";
import * as tui from "@earendil-works/pi-tui";
import { Value } from "typebox/value";

export default async (pi) => {
	Object.assign(globalThis, { [Symbol.for("pi-resilience.sdk")]: { agent, ai, tui, Value } });
	const { register } = process.getBuiltinModule("node:module").createRequire(import.meta.url)("../../src/extension.ts");
	register(pi, import.meta.url, undefined, []);
};
