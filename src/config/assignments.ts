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
	const reader = new ValueReader(source, report);
	if (source.format === "resilience") reader.visit(SETTINGS_SCHEMA, document, { keys: [], fileKeys: [] });
	for (const [fileKey, keys] of Object.entries(source.format === "resilience" ? {} : LEGACY_KEYS[source.format])) {
		const schema = keys.reduce<SchemaNode | undefined>(
			(parent, key) => parent && childOf(parent, key),
			SETTINGS_SCHEMA,
		);
		if (schema && fileKey in document) reader.visit(schema, document[fileKey], { keys, fileKeys: [fileKey] });
	}
	const { assignments } = reader;
	const isRead = (path: string[]): boolean => assignments.some(({ fileKeys }) => fileKeys.join(".") === path.join("."));
	for (const path of limitsIn(document).filter((one) => !isRead(one))) {
		reader.complain(
			path,
			'reads like a limit, and is not "fallback.maxSpendUsd" or "fallback.maxSpendUsdPerDay" of resilience.json. Nothing is spent meanwhile.',
		);
		assignments.push(...unreadableLimits(source, path.join()));
	}
	return assignments;
}

type Place = Pick<Assignment, "keys" | "fileKeys">;

const shown = (value: unknown): string => JSON.stringify(value).slice(0, 80);

/** Walks one file's values beside the schema. */
class ValueReader {
	readonly assignments: Assignment[] = [];
	readonly #source: Source;
	readonly #report: Report;

	constructor(source: Source, report: Report) {
		this.#source = source;
		this.#report = report;
	}

	complain(fileKeys: string[], problem: string): void {
		this.#report(`${this.#source.path}: "${fileKeys.join(".")}" ${problem}`);
	}

	visit(schema: SchemaNode, value: unknown, place: Place): void {
		if (schema.userOnly && this.#source.scope !== "user")
			this.complain(place.fileKeys, "is ignored: it is read only from your own resilience.json, never from a project.");
		else if (schema.format === "money") this.#visitMoney(value, place);
		else if (typeof value === "string" && isQuotedNumber(schema, value)) this.visit(schema, Number(value), place);
		else if (schema.format === "duration" && typeof value === "string") this.#visitDuration(schema, value, place);
		else if (schema.type === "object" && isDocument(value)) this.#visitSection(schema, value, place);
		else if (schema.items && Array.isArray(value)) this.#visitList(schema.items, value, place);
		else if (this.#accepts(schema, value, place, "")) this.#assign(value, place);
	}

	#visitMoney(value: unknown, place: Place): void {
		const usd = amountUsd(value);
		if (Number.isNaN(usd))
			this.complain(
				place.fileKeys,
				`should be dollars, such as 5 or "$5", not ${shown(value)}. Nothing is spent meanwhile.`,
			);
		this.#assign(usd, place);
	}

	#visitDuration(schema: SchemaNode, text: string, place: Place): void {
		const ms = durationMs(text);
		if (ms === undefined) this.complain(place.fileKeys, `should be ${expectation(schema)}, not ${shown(text)}.`);
		else this.#assign(ms, place);
	}

	#visitSection(schema: SchemaNode, section: Document, { keys, fileKeys }: Place): void {
		for (const [key, member] of Object.entries(section)) {
			const memberSchema = childOf(schema, key);
			if (memberSchema) this.visit(memberSchema, member, { keys: [...keys, key.trim()], fileKeys: [...fileKeys, key] });
			else this.complain([...fileKeys, key], `is not a setting.${suggestion(key, schema)}`);
		}
	}

	#visitList(items: SchemaNode, list: unknown[], place: Place): void {
		const valid = list.filter((item) => this.#accepts(items, item, place, "has an entry that is skipped; it "));
		this.#assign(items.format === "regex" ? valid : valid.map((name) => String(name).trim()), place);
	}

	#accepts(schema: SchemaNode, value: unknown, { fileKeys }: Place, lead: string): boolean {
		const isValid = schema.format === "regex" ? compiles(value) : Value.Check(schema, value);
		// A misplaced value in these sections may be a credential.
		const isSecret = childOf(SETTINGS_SCHEMA, fileKeys[0] ?? "")?.userOnly;
		if (!isValid)
			this.complain(fileKeys, `${lead}should be ${expectation(schema)}${isSecret ? "" : `, not ${shown(value)}`}.`);
		return isValid;
	}

	#assign(value: unknown, place: Place): void {
		this.assignments.push({ ...place, value, source: this.#source });
	}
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
	if (schema.maximum !== undefined) return `a number from ${schema.minimum} to ${schema.maximum}`;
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
