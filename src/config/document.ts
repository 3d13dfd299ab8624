import { readFileSync, statSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { getNodeValue, type Node, type ParseError, parseTree, printParseErrorCode } from "jsonc-parser";
import { amountUsd, SPEND_LIMIT } from "./money.ts";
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

/**
 * Throws, with the cause in words, for anything but one JSON object of a version that we know. A section that is given
 * twice is merged. `onConflict` hears of a key that has two values.
 */
export function parseDocument(text: string, onConflict: (keys: string[], kept: unknown) => void = () => {}): Document {
	const errors: ParseError[] = [];
	const root = parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
	if (errors[0]) {
		const line = text.slice(0, errors[0].offset).split("\n").length;
		throw new Error(`line ${line} is not valid JSON in UTF-8 (${printParseErrorCode(errors[0].error)})`);
	}
	if (!root) return {};
	const value = valueIn(root, [], onConflict);
	if (!isDocument(value)) throw new Error("it does not hold a JSON object");
	if (Number(value.version) > DEFAULT_SETTINGS.version) {
		throw new Error(
			`its version is ${Number(value.version)}, and this release reads version ${DEFAULT_SETTINGS.version}`,
		);
	}
	return value;
}

type OnConflict = NonNullable<Parameters<typeof parseDocument>[1]>;

function valueIn(node: Node, keys: string[], onConflict: OnConflict): unknown {
	if (node.type !== "object") return getNodeValue(node);
	const members = (node.children ?? []).map(({ children: [key, value] = [] }): [string, unknown] => [
		key?.value,
		value && valueIn(value, [...keys, key?.value], onConflict),
	]);
	return merged(members, keys, onConflict);
}

function merged(members: [string, unknown][], keys: string[], onConflict: OnConflict): Document {
	const values = new Map<string, unknown>();
	for (const [key, later] of members) {
		const earlier = values.has(key) ? values.get(key) : later;
		if (earlier !== later && isDocument(earlier) && isDocument(later)) {
			values.set(key, merged([...Object.entries(earlier), ...Object.entries(later)], [...keys, key], onConflict));
		} else if (isDeepStrictEqual(earlier, later)) values.set(key, later);
		else {
			values.set(key, ofTwo(key, earlier, later));
			onConflict([...keys, key], values.get(key));
		}
	}
	return Object.fromEntries(values);
}

/** The lower of two limits, or one that cannot be read; a section rather than a slip; otherwise the later. */
function ofTwo(key: string, earlier: unknown, later: unknown): unknown {
	if (SPEND_LIMIT.test(key))
		return Number.isNaN(amountUsd(earlier)) || amountUsd(earlier) < amountUsd(later) ? earlier : later;
	const isLower = /^(?:max[A-Z]|requestsPerMinute)/.test(key) && Number(earlier) < Number(later);
	return isLower || isDocument(earlier) ? earlier : later;
}
