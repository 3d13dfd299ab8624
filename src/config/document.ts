import { readFileSync, statSync } from "node:fs";
import { type ParseError, parse, printParseErrorCode } from "jsonc-parser";
import { DEFAULT_SETTINGS } from "./settings.ts";

const MAX_FILE_BYTES = 1024 * 1024;

export type Document = Record<string, unknown>;

export function isDocument(value: unknown): value is Document {
	return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function valueAt(root: object, keys: readonly string[]): unknown {
	return keys.reduce<unknown>((parent, key) => (parent as Document | undefined)?.[key], root);
}

/** Throws, with the cause in words, for anything but a plain file within the size limit. */
export function readBytes(path: string): Uint8Array {
	const stats = statSync(path);
	if (!stats.isFile()) throw new Error("it is not a file");
	if (stats.size > MAX_FILE_BYTES) throw new Error("it is larger than 1 MB");
	return readFileSync(path);
}

/** Throws, with the cause in words, for anything but one JSON object of a version that we know. */
export function parseDocument(text: string): Document {
	const errors: ParseError[] = [];
	const value: unknown = parse(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
	if (errors[0]) {
		const line = text.slice(0, errors[0].offset).split("\n").length;
		throw new Error(`line ${line} is not valid JSON in UTF-8 (${printParseErrorCode(errors[0].error)})`);
	}
	if (value === undefined) return {};
	if (!isDocument(value)) throw new Error("it does not hold a JSON object");
	if (Number(value.version) > DEFAULT_SETTINGS.version) {
		throw new Error(
			`its version is ${Number(value.version)}, and this release reads version ${DEFAULT_SETTINGS.version}`,
		);
	}
	return value;
}
