import { isDeepStrictEqual } from "node:util";
import { type Message, type Tool, toolsOf } from "../message.ts";
import { type Change, isPayload, objectsIn, type Payload, type Rejection, type Repair, type Trials } from "./repair.ts";

type Fate = "mended" | "omitted";

const MAX_SCHEMA_DEPTH = 8;
/** A model is of little use without these, so words alone do not take them away. */
const CORE_TOOLS = ["read", "bash", "edit", "write"];
const NAMED =
	/\b(?:tools?|function)\b.{0,120}\b(?:schema|parameters|declarations?|name)\b|schema.{0,60}\b(?:tool|function)\b/;
const PLACE = /(?:function_?declarations|\btools)(?:\[|\.)(\d+)/gi;

/** The schema in the few keywords that every provider takes. pi still checks a call against the original. */
export function plainSchema(schema: unknown, root: unknown = schema, depth = 0): Payload {
	if (!isPayload(schema) || depth > MAX_SCHEMA_DEPTH) return { type: "string" };
	const { $ref, anyOf, oneOf, allOf, ...own } = schema;
	const path = typeof $ref === "string" ? $ref.split("/").slice(1) : undefined;
	const choices = objectsIn(anyOf ?? oneOf ?? allOf).filter(({ type }) => type !== "null");
	const base = path ? path.reduce((node, key) => Object(node)[key], root) : choices[0];
	if (isPayload(base)) {
		const values = choices.flatMap((choice) => choice.const ?? choice.enum ?? []);
		return plainSchema({ ...base, ...(values.length > 0 && { enum: values }), ...own }, root, depth + 1);
	}
	const values = [own.enum ?? own.const ?? []].flat();
	const guess = own.properties ? "object" : own.items ? "array" : typeof values[0] === "number" ? "number" : "string";
	const type = [own.type].flat().find((name) => name && name !== "null") ?? guess;
	const isListed =
		type === "string" && values.length > 0 && values.every((value) => typeof value === "string" && value);
	const words = [own.description, values.length > 0 && !isListed && `Values: ${JSON.stringify(values)}`];
	const description = words.filter(Boolean).join(" ");
	const members = Object.entries(isPayload(own.properties) ? own.properties : {});
	const required = [own.required ?? []].flat().filter((name) => members.some(([key]) => key === name));
	return {
		type,
		...(description && { description }),
		...(isListed && { enum: values }),
		...(type === "array" && { items: plainSchema([own.items].flat()[0], root, depth + 1) }),
		...(type === "object" && {
			properties: Object.fromEntries(members.map(([key, member]) => [key, plainSchema(member, root, depth + 1)])),
		}),
		...(required.length > 0 && { required }),
	};
}

function canMend({ parameters }: Tool): boolean {
	return !isDeepStrictEqual(plainSchema(parameters), JSON.parse(JSON.stringify(parameters)));
}

function namedTool({ text, history, payload }: Rejection): Tool | undefined {
	const tools = toolsOf(history);
	const list = objectsIn(payload.tools ?? Object(payload.config ?? payload.toolConfig).tools);
	const declared = list.flatMap((one) => objectsIn(one.functionDeclarations ?? [one]));
	const placed = declared[Number([...text.matchAll(PLACE)].at(-1)?.[1])];
	const name = String(Object(placed?.function ?? placed?.toolSpec ?? placed).name).toLowerCase();
	const isQuoted = (tool: Tool): boolean => [..."'\"`"].some((mark) => text.includes(mark + tool.name + mark));
	return tools.find((tool) => tool.name.toLowerCase() === name) ?? tools.find(isQuoted);
}

export const TOOL_SCHEMA: Repair<Record<string, Fate>> = {
	name: "tool-schema",
	scope: "model",
	evidence: ({ words }) => NAMED.test(words) && !/tool (?:calls?|use|result)\b/.test(words),
	propose(rejection, tried = {}) {
		const tool = namedTool(rejection);
		if (!tool || tried[tool.name] === "omitted") return undefined;
		if (!tried[tool.name] && canMend(tool)) return { ...tried, [tool.name]: "mended" };
		return CORE_TOOLS.includes(tool.name) ? undefined : { ...tried, [tool.name]: "omitted" };
	},
	suspects: ({ history }) =>
		toolsOf(history).map((tool) => {
			const change = (fate: Fate): Change[] => [{ repair: "tool-schema", edit: { [tool.name]: fate } }];
			function* soften(): Trials<Change[]> {
				return change(canMend(tool) && (yield change("mended")) ? "mended" : "omitted");
			}
			return { change: change("omitted")[0] as Change, soften };
		}),
	describe: (fates) =>
		Object.entries(fates)
			.map(([name, fate]) => (fate === "mended" ? `simplified the schema of ${name}` : `left out the tool ${name}`))
			.join(", "),
	advise(fates) {
		const omitted = Object.keys(fates).filter((name) => fates[name] === "omitted");
		return omitted.length > 0 ? `--exclude-tools ${omitted.join(",")}` : undefined;
	},
	editHistory: (history, fates) =>
		history.map((message): Message => {
			if (message.role !== "system") return message;
			const isKept = ({ name }: { name: string }): boolean => fates[name] !== "omitted";
			const mend = (tool: Tool): Tool =>
				fates[tool.name] === "mended" ? { ...tool, parameters: plainSchema(tool.parameters) } : tool;
			const { toolsAdded, toolsRemoved } = message;
			return {
				...message,
				toolsAdded: toolsAdded?.filter(isKept).map(mend),
				toolsRemoved: toolsRemoved?.filter(isKept),
			};
		}),
};
