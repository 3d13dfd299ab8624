import { isDeepStrictEqual } from "node:util";
import { applyEdits, createScanner, findNodeAtLocation, modify, parseTree } from "jsonc-parser";
import { parseDocument, valueAt } from "./document.ts";

/** JSON with comments, with one value set, or removed if it is undefined. Throws rather than return other changes. */
export function edited(text: string, keys: string[], value: unknown): string {
	parseDocument(text);
	const indent = text.match(/^[ \t]+(?=")/m)?.[0] ?? "\t";
	const formattingOptions = { insertSpaces: !indent.includes("\t"), tabSize: indent.length };
	// Added first, since after the last key a new one would take over that line's comment.
	const options = { formattingOptions, getInsertionIndex: () => 0 };
	const result = value === undefined ? withoutKey(text, keys) : applyEdits(text, modify(text, keys, value, options));
	const saved = JSON.parse(JSON.stringify([valueAt(parseDocument(result), keys)]));
	if (!isDeepStrictEqual(saved, [value ?? null])) throw new Error(`it sets "${keys.join(".")}" more than once`);
	return result;
}

/** jsonc-parser's own removal takes the neighbours' comments along, and can leave a comma with nothing before it. */
function withoutKey(text: string, keys: string[]): string {
	const root = parseTree(text, [], { allowTrailingComma: true });
	const property = root && findNodeAtLocation(root, keys)?.parent;
	if (!property) return text;
	const cuts = [[property.offset, property.offset + property.length]];
	const previous = property.parent?.children?.[property.parent.children.indexOf(property) - 1];
	const commaAt =
		commaAfter(text, property.offset + property.length) ??
		(previous && commaAfter(text, previous.offset + previous.length));
	if (commaAt !== undefined) cuts.push([commaAt, commaAt + 1]);
	const marked = cuts
		.sort(([a = 0], [b = 0]) => b - a)
		.reduce((rest, [from, to]) => `${rest.slice(0, from)}\0${rest.slice(to)}`, text);
	return marked.replace(/^[ \t]*\0[ \t\0]*\r?\n/m, "").replaceAll("\0", "");
}

function commaAfter(text: string, offset: number): number | undefined {
	const scanner = createScanner(text, true);
	scanner.setPosition(offset);
	scanner.scan();
	return text[scanner.getTokenOffset()] === "," ? scanner.getTokenOffset() : undefined;
}
