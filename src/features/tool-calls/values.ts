// Some servers send a list, an object or a choice as a string of JSON. The walk follows the tool's schema and checks
// each value against its own part of it, so the time grows only in line with the call.

import { isDeepStrictEqual } from "node:util";
import type { Payload } from "../../core/payload.ts";
import { isPayload, objectsIn } from "../../core/payload.ts";
import { parsedExactly } from "./json.ts";

/** A schema may refer to itself. */
const MAX_DEPTH = 32;
const LOOKS_LIKE_JSON = /^\s*(?:["[{\d-]|(?:true|false|null)\s*$)/;

/** Whether the value is valid as it is, with no coercion. */
export type Fits = (schema: object, value: unknown) => boolean;

interface Walk {
	root: Payload;
	fits: Fits;
	depth: number;
}

/** Replaces each string that the schema refuses by the value that it spells, if the schema takes that. */
export function withValuesUnwrapped(args: object, schema: object, fits: Fits): object | undefined {
	const root = schema as Payload;
	const { $defs, definitions } = root;
	const fitsPart: Fits = (part, value) => fits({ $defs, definitions, ...part }, value);
	const result = unwrapped(args, root, { root, fits: fitsPart, depth: 0 });
	return isDeepStrictEqual(result, args) ? undefined : (result as object);
}

function unwrapped(value: unknown, schema: unknown, outer: Walk): unknown {
	if (!isPayload(schema) || outer.depth > MAX_DEPTH || !holdsJson(value) || outer.fits(schema, value)) return value;
	const walk = { ...outer, depth: outer.depth + 1 };
	if (typeof value === "string") {
		const spelled = unwrapped(parsedExactly(value), schema, walk);
		return spelled !== undefined && walk.fits(schema, spelled) ? spelled : value;
	}
	const bases = [referencedBy(schema, walk.root), ...objectsIn(schema.allOf)];
	const own = bases.reduce((rest, base) => unwrapped(rest, base, walk), withMembersUnwrapped(value, schema, walk));
	return onlyReadingAmong(objectsIn(schema.anyOf ?? schema.oneOf), own, walk) ?? own;
}

function withMembersUnwrapped(value: unknown, schema: Payload, walk: Walk): unknown {
	if (Array.isArray(value)) {
		const tuple = objectsIn(schema.prefixItems ?? schema.items);
		return value.map((item, at) => unwrapped(item, tuple[at] ?? schema.items, walk));
	}
	const properties = new Map(Object.entries(Object(schema.properties)));
	const members = Object.entries(value as Payload).map(([key, member]) => [
		key,
		unwrapped(member, properties.get(key) ?? schema.additionalProperties, walk),
	]);
	return Object.fromEntries(members);
}

/** Where the branches of a union read the value differently, none is chosen. */
function onlyReadingAmong(branches: Payload[], value: unknown, walk: Walk): unknown {
	const [first, ...others] = branches.flatMap((branch) => {
		const reading = unwrapped(value, branch, walk);
		return walk.fits(branch, reading) ? [reading] : [];
	});
	return others.every((other) => isDeepStrictEqual(other, first)) ? first : undefined;
}

function referencedBy({ $ref }: Payload, root: Payload): unknown {
	if (typeof $ref !== "string" || !$ref.startsWith("#/")) return undefined;
	return $ref
		.split("/")
		.slice(1)
		.reduce((node, key) => Object(node)[key], root);
}

/** It spares most calls a check of their schema. */
function holdsJson(value: unknown): boolean {
	if (typeof value === "string") return LOOKS_LIKE_JSON.test(value);
	return typeof value === "object" && value !== null && Object.values(value).some(holdsJson);
}
