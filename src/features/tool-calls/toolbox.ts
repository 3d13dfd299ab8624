import type { Tool as PiTool, ToolCall } from "@earendil-works/pi-ai";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { createEditToolDefinition, Value, validateToolArguments } from "../../sdk.ts";
import type { Toolbox } from "./repair-calls.ts";

/** The session's tools, with pi's own reading of a call to one. */
export function toolboxOf(pi: ExtensionAPI): Toolbox {
	const active = new Set(pi.getActiveTools());
	const all = pi.getAllTools();
	return {
		offered: all.filter(({ name }) => active.has(name)),
		others: all.flatMap(({ name }) => (active.has(name) ? [] : name)),
		fits: (schema, value) => unlessRefused(() => Value.Check(schema, value)) ?? true,
		taken: (tool, call) =>
			unlessRefused(() => {
				// pi repairs the arguments of `edit` by itself. It does not show what it does for other tools.
				const prepare = tool.name === "edit" ? createEditToolDefinition(".").prepareArguments : undefined;
				const args = prepare?.(structuredClone(call.arguments)) ?? call.arguments;
				return validateToolArguments(tool as PiTool, { ...call, arguments: args } as ToolCall);
			}),
	};
}

/** Both checks throw on a schema that they cannot read, and pi's on a call that it refuses. */
function unlessRefused<Result>(check: () => Result): Result | undefined {
	try {
		return check();
	} catch {
		return undefined;
	}
}
