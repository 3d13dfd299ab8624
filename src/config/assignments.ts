import { likelyMeaning } from "../core/spelling.ts";
import { Value } from "../sdk.ts";
import { type Document, isDocument } from "./document.ts";
import { durationMs } from "./duration.ts";
import { LEGACY_KEYS } from "./legacy.ts";
import { amountUsd, SPEND_LIMIT } from "./money.ts";
import { type SchemaNode, SETTINGS_SCHEMA } from "./schema.ts";
import type { Source } from "./sources.ts";

/** One valid value that a file gives to one setting. */
export interface Assignment {
	/** The setting's place in `Settings`. */
	keys: string[];
	value: unknown;
	source: Source;
	/** Its place in the file, which differs in another extension's format. */
	fileKeys: string[];
}

type Report = (problem: string) => void;

const NUMBER = /^\s*\d+(?:\.\d+)?\s*$/;

/** Allows no paid request. `--max-spend` replaces the session's limit, so one that is meant for the day closes that too. */
export function unreadableLimits(source: Source, meant: string): Assignment[] {
	const names = ["maxSpendUsd", ...(/day|daily/i.test(meant) ? ["maxSpendUsdPerDay"] : [])];
	return names.map((name) => ({ keys: ["fallback", name], value: Number.NaN, source, fileKeys: ["fallback", name] }));
}

function limitsIn(value: unknown, keys: string[] = []): string[][] {
	if (typeof value !== "object" || value === null) return [];
	return Object.entries(value).flatMap(([key, member]) =>
		SPEND_LIMIT.test(key) ? [[...keys, key]] : limitsIn(member, [...keys, key]),
	);
}

/** The valid values in a file. Each bad one is reported and left out, and the rest still apply. */
export function assignmentsIn(document: Document, source: Source, report: Report): Assignment[] {
	const assignments: Assignment[] = [];
	const complain = (fileKeys: string[], problem: string): void =>
		report(`${source.path}: "${fileKeys.join(".")}" ${problem}`);

	function visit(schema: SchemaNode, value: unknown, keys: string[], fileKeys: string[]): void {
		if (schema.userOnly && source.scope !== "user") {
			complain(fileKeys, "is ignored: it is read only from your own resilience.json, never from a project.");
		} else if (schema.format === "money") {
			const usd = amountUsd(value);
			const given = JSON.stringify(value).slice(0, 80);
			if (Number.isNaN(usd))
				complain(fileKeys, `should be dollars, such as 5 or "$5", not ${given}. Nothing is spent meanwhile.`);
			assignments.push({ keys, value: usd, source, fileKeys });
		} else if (typeof value === "string" && isQuotedNumber(schema, value)) {
			visit(schema, Number(value), keys, fileKeys);
		} else if (schema.format === "duration" && typeof value === "string") {
			const ms = durationMs(value);
			if (ms === undefined)
				complain(fileKeys, `should be ${expectation(schema)}, not ${JSON.stringify(value).slice(0, 80)}.`);
			else assignments.push({ keys, value: ms, source, fileKeys });
		} else if (schema.type === "object" && isDocument(value)) {
			for (const [key, member] of Object.entries(value)) {
				const memberSchema = childOf(schema, key);
				if (memberSchema) visit(memberSchema, member, [...keys, key.trim()], [...fileKeys, key]);
				else complain([...fileKeys, key], `is not a setting.${suggestion(key, schema)}`);
			}
		} else if (schema.items && Array.isArray(value)) {
			const { items } = schema;
			const valid = value.filter((item) => accepts(items, item, fileKeys, "has an entry that is skipped; it "));
			const cleaned = items.format === "regex" ? valid : valid.map((name: string) => name.trim());
			assignments.push({ keys, value: cleaned, source, fileKeys });
		} else if (accepts(schema, value, fileKeys, "")) {
			assignments.push({ keys, value, source, fileKeys });
		}
	}

	function accepts(schema: SchemaNode, value: unknown, fileKeys: string[], lead: string): boolean {
		const valid = schema.format === "regex" ? compiles(value) : Value.Check(schema, value);
		// A misplaced value in these sections may be a credential.
		const isSecret = childOf(SETTINGS_SCHEMA, fileKeys[0] ?? "")?.userOnly;
		const given = isSecret ? "" : `, not ${JSON.stringify(value).slice(0, 80)}`;
		if (!valid) complain(fileKeys, `${lead}should be ${expectation(schema)}${given}.`);
		return valid;
	}

	if (source.format === "resilience") visit(SETTINGS_SCHEMA, document, [], []);
	for (const [fileKey, keys] of Object.entries(source.format === "resilience" ? {} : LEGACY_KEYS[source.format])) {
		const schema = keys.reduce<SchemaNode | undefined>(
			(parent, key) => parent && childOf(parent, key),
			SETTINGS_SCHEMA,
		);
		if (schema && fileKey in document) visit(schema, document[fileKey], keys, [fileKey]);
	}
	const isRead = (path: string[]): boolean => assignments.some(({ fileKeys }) => fileKeys.join(".") === path.join("."));
	for (const path of limitsIn(document).filter((one) => !isRead(one))) {
		complain(
			path,
			'reads like a limit, and is not "fallback.maxSpendUsd" or "fallback.maxSpendUsdPerDay" of resilience.json. Nothing is spent meanwhile.',
		);
		assignments.push(...unreadableLimits(source, path.join()));
	}
	return assignments;
}

function isQuotedNumber({ type }: SchemaNode, text: string): boolean {
	return NUMBER.test(text) && [type].flat().some((name) => name === "integer" || name === "number");
}

function childOf({ properties = {}, additionalProperties }: SchemaNode, key: string): SchemaNode | undefined {
	return Object.hasOwn(properties, key) ? properties[key] : additionalProperties || undefined;
}

/** The schema's own `regex` format compiles in Unicode mode, which refuses patterns that JavaScript takes. */
function compiles(pattern: unknown): boolean {
	try {
		return typeof pattern === "string" && pattern !== "" && new RegExp(pattern, "i") instanceof RegExp;
	} catch {
		return false;
	}
}

function expectation(schema: SchemaNode): string {
	if (schema.enum) return schema.enum.map((choice) => `"${choice}"`).join(" or ");
	if (schema.format === "duration") return 'milliseconds as a whole number, 0 or more, or a duration such as "6h"';
	if (schema.format === "regex") return "a regular expression that compiles";
	const byType: Record<string, string> = {
		boolean: "true or false",
		integer: `a whole number, ${schema.minimum} or more`,
		number: schema.minimum === 0 ? "a number, 0 or more" : "a number above 0",
		string: "text",
		array: "a list",
	};
	return byType[String(schema.type)] ?? "an object";
}

/** The nearest key beside it, or the same key in another section, or else the keys that there are. */
function suggestion(key: string, schema: SchemaNode): string {
	const siblings = Object.keys(schema.properties ?? {});
	const nearest = likelyMeaning(key, siblings);
	if (nearest) return ` Did you mean "${nearest}"?`;
	const elsewhere = Object.entries(SETTINGS_SCHEMA.properties ?? {}).find(([, { properties = {} }]) =>
		Object.hasOwn(properties, key),
	);
	if (elsewhere) return ` Did you mean "${elsewhere[0]}.${key}"?`;
	return ` Did you mean one of ${siblings.filter((sibling) => sibling !== "$schema").join(", ")}?`;
}
