import { isPayload } from "../../core/payload.ts";
import { parsedExactly } from "./json.ts";

/** The object in a text that holds it encoded twice, or after copies of it or of its start. Nothing is ever closed. */
export function onlyReadingOf(raw: string, isValid: (args: object) => boolean): object | undefined {
	const text = raw.trim();
	const outer = parsedExactly(text);
	const inner = typeof outer === "string" ? parsedExactly(outer) : undefined;
	if (isPayload(inner)) return inner;
	// `{"a":{"a":1}` is a repeat, or else cut JSON.
	const closed = parsedExactly(`${text}}`);
	if (!text.endsWith("}") || (isPayload(closed) && isValid(closed))) return undefined;
	for (let at = text.lastIndexOf("{"); at > 0; at = text.lastIndexOf("{", at - 1)) {
		const last = parsedExactly(text.slice(at));
		if (isPayload(last)) return isMadeOfStarts(text.slice(0, at), text.slice(at)) ? last : undefined;
	}
	return undefined;
}

function isMadeOfStarts(text: string, whole: string): boolean {
	const starts = new Set([0]);
	for (const from of starts) {
		for (let at = from; text[at] === (whole[at - from] ?? text[at]?.match(/\s/)?.[0]); ) {
			if (++at >= text.length) return true;
			if (text[at] === "{") starts.add(at);
		}
	}
	return false;
}
