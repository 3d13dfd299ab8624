import { isDeepStrictEqual } from "node:util";
import { callsOf, type Message, type Tool, textOf, toolsOf } from "../../../core/message.ts";
import type { Payload } from "../../../core/payload.ts";
import { isPayload, objectsIn } from "../../../core/payload.ts";
import { numbersIn, type Rejection, type Repair } from "../repair.ts";

/** These are stored. `mended` is a schema that is simplified. */
type Fate = "mended" | "omitted";

const MAX_SCHEMA_DEPTH = 8;
/** A model is of little use without these, so they are never taken away. */
const CORE_TOOLS = ["read", "bash", "edit", "write"];
const NAMED =
	/\b(?:tools?|function)\b.{0,120}\b(?:schema|parameters|declarations?|name)\b|schema.{0,60}\b(?:tool|function)\b/;
const NO_TOOLS =
	/\bnot support (?:tools|tool (?:use|calling)|function calling)|no endpoints found that support tool use/;
const TOO_MANY =
	/\b(?:tools|functions|declarations)\b.{0,80}(?:too (?:many|long)|maximum|max length|at most|exceed|limit)|(?:too many|maximum|at most|up to|more than).{0,30}\b(?:tools|functions|function declarations)\b/;
const PLACE = /(?:function_?declarations|\btools)(?:\[|\.)(\d+)/gi;

/** The schema in the few keywords that every provider takes. pi still checks a call against the original. */
export function plainSchema(schema: unknown, root: unknown = schema, depth = 0): Payload {
	if (!isPayload(schema) || depth > MAX_SCHEMA_DEPTH) return { type: "string" };
	const inlined = inlinedBase(schema, root);
	return inlined
		? plainSchema(inlined, root, depth + 1)
		: plainNode(schema, (member) => plainSchema(member, root, depth + 1));
}

/** The schema with what it refers to, or the first of its choices, written out. Nothing if it has neither. */
function inlinedBase({ $ref, anyOf, oneOf, allOf, ...own }: Payload, root: unknown): Payload | undefined {
	const path = typeof $ref === "string" ? $ref.split("/").slice(1) : undefined;
	const choices = objectsIn(anyOf ?? oneOf ?? allOf).filter(({ type }) => type !== "null");
	const base = path ? path.reduce((node, key) => Object(node)[key], root) : choices[0];
	const values = choices.flatMap((choice) => choice.const ?? choice.enum ?? []);
	return isPayload(base) ? { ...base, ...(values.length > 0 && { enum: values }), ...own } : undefined;
}

function impliedType({ properties, items }: Payload, firstValue: unknown): string {
	if (properties) return "object";
	if (items) return "array";
	return typeof firstValue === "number" ? "number" : "string";
}

function plainNode(own: Payload, plainMember: (member: unknown) => Payload): Payload {
	const values = [own.enum ?? own.const ?? []].flat();
	const type = [own.type].flat().find((name) => name && name !== "null") ?? impliedType(own, values[0]);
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
		...(type === "array" && { items: plainMember([own.items].flat()[0]) }),
		...(type === "object" && {
			properties: Object.fromEntries(members.map(([key, member]) => [key, plainMember(member)])),
		}),
		...(required.length > 0 && { required }),
	};
}

export function canSimplify({ parameters }: Tool): boolean {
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

export function mayLeaveOut({ name }: Tool, tools: readonly Tool[]): boolean {
	return !CORE_TOOLS.includes(name) && tools.length > 1;
}

function keywordsOf(schema: unknown): string[] {
	if (!isPayload(schema)) return Array.isArray(schema) ? schema.flatMap(keywordsOf) : [];
	return Object.entries(schema).flatMap(([key, value]) => [
		key,
		...keywordsOf(/^(?:properties|\$defs|definitions)$/.test(key) ? Object.values(Object(value)) : value),
	]);
}

/** A provider names one bad schema at a time. Those that share its rarest odd keyword are likely to be next. */
export function simplifiedWithKin(tool: Tool, tools: readonly Tool[]): Record<string, Fate> {
	const plain = keywordsOf(plainSchema(tool.parameters));
	const odd = new Set(keywordsOf(tool.parameters).filter((keyword) => !plain.includes(keyword)));
	const held = tools.filter(canSimplify).map(({ name, parameters }) => ({ name, keywords: keywordsOf(parameters) }));
	const [kin = [tool]] = Array.from(odd, (keyword) => held.filter(({ keywords }) => keywords.includes(keyword))).sort(
		(a, b) => a.length - b.length,
	);
	return Object.fromEntries(kin.map(({ name }) => [name, "mended"]));
}

function withTools(
	history: readonly Message[],
	isKept: (name: string) => boolean,
	change = (tool: Tool): Tool => tool,
): readonly Message[] {
	return history.map((message): Message => {
		if (message.role !== "system") return message;
		const toolsAdded = message.toolsAdded?.filter(({ name }) => isKept(name)).map(change);
		return { ...message, toolsAdded, toolsRemoved: message.toolsRemoved?.filter(({ name }) => isKept(name)) };
	});
}

const MAX_TOOLS_NAMED = 4;

export const TOOL_SCHEMA: Repair<Record<string, Fate>> = {
	name: "tool-schema",
	scope: "model",
	loss: (fates) => (Object.values(fates).includes("omitted") ? "content" : "quality"),
	toolsIn: (fates) => Object.keys(fates),
	evidence: ({ words }) => NAMED.test(words) && !/tool (?:calls?|use|result)\b/.test(words),
	propose(rejection, tried = {}) {
		const tool = namedTool(rejection);
		const tools = toolsOf(rejection.history).filter(({ name }) => tried[name] !== "omitted");
		if (!tool || tried[tool.name] === "omitted") return undefined;
		if (!tried[tool.name] && canSimplify(tool)) return { ...simplifiedWithKin(tool, tools), ...tried };
		return mayLeaveOut(tool, tools) ? { ...tried, [tool.name]: "omitted" } : undefined;
	},
	hopeless: ({ words }) => (NO_TOOLS.test(words) ? "tools" : undefined),
	describe(fates) {
		const list = (fate: Fate, verb: string): string[] => {
			const names = Object.keys(fates).filter((name) => fates[name] === fate);
			const more = names.length > MAX_TOOLS_NAMED ? ` and ${names.length - MAX_TOOLS_NAMED} more` : "";
			return names.length > 0 ? [`${verb} ${names.slice(0, MAX_TOOLS_NAMED).join(", ")}${more}`] : [];
		};
		return [...list("mended", "simplified the schema of"), ...list("omitted", "left out the tool")].join(", ");
	},
	advise(fates) {
		const omitted = Object.keys(fates).filter((name) => fates[name] === "omitted");
		return omitted.length > 0 ? `--exclude-tools ${omitted.join(",")}` : undefined;
	},
	editHistory(history, fates) {
		const tools = toolsOf(history);
		const isOmitted = (name: string): boolean => fates[name] === "omitted" && !CORE_TOOLS.includes(name);
		// The tools on offer may have changed since, and the last always stays.
		const spared = tools.every(({ name }) => isOmitted(name)) ? tools[0]?.name : undefined;
		return withTools(
			history,
			(name) => !isOmitted(name) || name === spared,
			(tool) => (fates[tool.name] === "mended" ? { ...tool, parameters: plainSchema(tool.parameters) } : tool),
		);
	},
};

export const TOOL_COUNT: Repair<{ max: number }> = {
	name: "too-many-tools",
	scope: "model",
	loss: () => "content",
	evidence: ({ words, text }) => TOO_MANY.test(words) && !text.match(PLACE) && !/\b(?:characters|tokens)\b/.test(words),
	propose({ text, history, status }, tried) {
		const sent = toolsOf(history).length;
		const limits = numbersIn(text).filter(
			(number) => number >= CORE_TOOLS.length && number < sent && number !== status,
		);
		return tried || limits.length === 0 ? undefined : { max: Math.max(...limits) };
	},
	describe: ({ max }) => `left out tools that are not in use, to offer ${max}`,
	advise: () =>
		'"exposure": "deferred" in mcp.json, which puts a server\'s tools behind pi\'s search; or --exclude-tools',
	editHistory(history, { max }) {
		const tools = toolsOf(history).map(({ name }) => name);
		if (tools.length <= max) return history;
		const said = history.flatMap((message) => (message.role === "user" ? textOf(message) : [])).join("\n");
		const called = history.flatMap(callsOf).map(({ name = "" }) => name);
		// A tool that came later was searched for, or switched on for this work.
		const added = history
			.filter(({ role }) => role === "system")
			.slice(1)
			.flatMap(({ toolsAdded = [] }) => toolsAdded);
		const wanted = [
			...CORE_TOOLS,
			...["tool_search", "codemode", ...called.reverse(), ...tools.filter((name) => said.includes(name))],
			...added.map(({ name }) => name),
			...tools,
		];
		const kept = [...new Set(wanted)].filter((name) => tools.includes(name)).slice(0, Math.max(max, CORE_TOOLS.length));
		return withTools(history, (name) => kept.includes(name) || !tools.includes(name));
	},
};
