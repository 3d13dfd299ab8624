// Calls that a server has garbled. One is repaired only where it has one reading, and pi would not read it so by itself.
import { isDeepStrictEqual } from "node:util";
import type { Block, Tool } from "../../core/message.ts";
import { onlyReadingOf } from "./arguments.ts";
import { mayHoldRoundedNumber } from "./json.ts";
import { offeredName } from "./name.ts";
import { type Fits, withValuesUnwrapped } from "./values.ts";

/** pi's `argumentsError` ends with the raw text. */
const RAW_TEXT = "\n\nReceived arguments:\n";

export interface CallBlock extends Block {
	argumentsError?: string;
}

export interface Toolbox {
	offered: readonly Tool[];
	/** The names of those that exist, and are not offered now. */
	others: readonly string[];
	fits: Fits;
	/** What pi would hand to the tool, or nothing if it would refuse the call. */
	taken(tool: Tool, call: CallBlock): unknown;
}

interface CallRepair {
	/** What was wrong, after "a call". */
	fault: string;
	apply(call: CallBlock, toolbox: Toolbox, tool: Tool | undefined): CallBlock | undefined;
}

/** Each works on what those before it have left. */
const CALL_REPAIRS: readonly CallRepair[] = [
	{
		fault: "with more than the tool's name",
		apply(call, { offered, others }, tool) {
			const names = offered.map(({ name }) => name);
			const name = tool ? undefined : offeredName(call.name ?? "", names, others);
			return name === undefined ? undefined : { ...call, name };
		},
	},
	{
		fault: "whose arguments came repeated or encoded twice",
		apply({ argumentsError = "", ...call }, toolbox, tool) {
			const at = argumentsError.indexOf(RAW_TEXT);
			if (!tool || at < 0) return undefined;
			const isValid = (args: object): boolean => toolbox.taken(tool, { ...call, arguments: args }) !== undefined;
			const args = onlyReadingOf(argumentsError.slice(at + RAW_TEXT.length), isValid);
			return args && { ...call, arguments: args };
		},
	},
	{
		fault: "with a value in needless quotes",
		apply(call, toolbox, tool) {
			const args = tool && withValuesUnwrapped(call.arguments ?? {}, tool.parameters, toolbox.fits);
			return args && { ...call, arguments: args };
		},
	},
];

export interface Repaired<Content> {
	content: Content[];
	/** The calls that have changed or gone, as they came. */
	originals: Content[];
	faults: string[];
}

/** Nothing means that the reply stays as it is. */
export function repairCalls<Content extends CallBlock>(
	blocks: readonly Content[],
	toolbox: Toolbox,
): Repaired<Content> | undefined {
	const result: Repaired<Content> = { content: [], originals: [], faults: [] };
	for (const block of blocks) {
		const { call, faults } = block.type === "toolCall" ? repairCall(block, toolbox) : { call: block, faults: [] };
		if (block.type === "toolCall" && result.content.some((earlier) => isSameCall(earlier, call)))
			faults.push("that came twice");
		else result.content.push(call as Content);
		if (faults.length > 0) result.originals.push(block);
		result.faults.push(...faults);
	}
	return result.originals.length > 0 ? result : undefined;
}

function repairCall(original: CallBlock, toolbox: Toolbox): { call: CallBlock; faults: string[] } {
	const toolOf = (call: CallBlock): Tool | undefined => toolbox.offered.find(({ name }) => name === call.name);
	const taken = (call: CallBlock): unknown => {
		const tool = toolOf(call);
		return tool && toolbox.taken(tool, call);
	};
	let call = original;
	const faults: string[] = [];
	for (const { fault, apply } of CALL_REPAIRS) {
		const next = apply(call, toolbox, toolOf(call));
		if (next) faults.push(fault);
		call = next ?? call;
	}
	const meant = faults.length > 0 ? taken(call) : undefined;
	return meant === undefined || mayHoldRoundedNumber(meant) || isDeepStrictEqual(meant, taken(original))
		? { call: original, faults: [] }
		: { call, faults };
}

/** The Responses API's ids are `call|item`, and only the first part pairs a call with its result. */
function isSameCall(a: CallBlock, b: CallBlock): boolean {
	const essence = ({ type, id = "", name, arguments: args, argumentsError }: CallBlock): unknown[] => [
		type,
		id.split("|")[0],
		name,
		args,
		argumentsError,
	];
	return Boolean(b.id) && isDeepStrictEqual(essence(a), essence(b));
}
