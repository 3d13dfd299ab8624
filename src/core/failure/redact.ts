import { createHash } from "node:crypto";
import { stripVTControlCharacters } from "node:util";

const MAX_STORED_BYTES = 2048;
/** Any run of this many characters from a secret is masked, which also catches one that was cut short. */
const SHORTEST_SECRET = 8;
const REDACTED = "[redacted]";

/** The first group, if there is one, is kept. */
const CREDENTIAL_SHAPES = [
	/(\b(?:Bearer|Basic) )(?=[\w.~+/=-]*[\d_.=-])[\w.~+/=-]{8,}/g,
	/((?:api[_-]?key|access[_-]?token|refresh[_-]?token|secret|password|[?&](?:key|token|sig|signature))\\*["']? ?[:=] ?\\*["']?)(?=[\w.~+/%-]*\d)[\w.~+/%=-]{8,}/gi,
	/(:\/\/)[^\s/@:]{0,200}:[^\s/@]{1,200}(?=@)/g,
	/()\b(?:(?:sk|pk|rk|xai|csk|nvapi)-|(?:gsk|hf|gh[opsu]|github_pat)_|AIza|ya29\.|A[KS]IA)[\w*.-]{12,}/g,
	/()\beyJ[\w-]{8,}\.[\w-]+\.[\w-]*/g,
];

/** One character as an echo may write it: escaped for JSON, a URL or HTML, or plain. Colour codes count for nothing. */
const WRITTEN_CHARACTER =
	/(?<colour>(?:\p{Cc}|\\+u001b|\\+x1b)\[[\d;]*m)|(?:\\+u|%(?:25)?(?=[\da-f]{2}))(?<hex>(?<=u)[\da-f]{4}|[\da-f]{2})|&#(?<number>x[\da-f]{1,4}|\d{1,5});|&(?<entity>[a-z]{2,6});|\\*(?<plain>.)/gisu;
const ENTITIES: Record<string, string> = {
	amp: "&",
	lt: "<",
	gt: ">",
	quot: '"',
	apos: "'",
	sol: "/",
	plus: "+",
	equals: "=",
};

/** Short and one-way, so that it may be stored. */
export function fingerprint(text: string): string {
	return createHash("sha256").update(text).digest("hex").slice(0, 10);
}

/** An error as it may be stored and shown: without credentials, and at most 2 KB of UTF-8. */
export function excerptOf(error: string, secrets: readonly string[]): string {
	// Masked before the last cut, which could otherwise leave the start of a key.
	const text = withoutCredentials(stripVTControlCharacters(error.slice(0, 4 * MAX_STORED_BYTES)), secrets);
	if (Buffer.byteLength(text) <= MAX_STORED_BYTES) return text;
	const { read } = new TextEncoder().encodeInto(text, new Uint8Array(MAX_STORED_BYTES - Buffer.byteLength("…")));
	return `${text.slice(0, read)}…`;
}

export function withoutCredentials(text: string, secrets: readonly string[]): string {
	return CREDENTIAL_SHAPES.reduce((rest, shape) => rest.replace(shape, `$1${REDACTED}`), withoutEchoes(text, secrets));
}

function withoutEchoes(text: string, secrets: readonly string[]): string {
	const runs = new Set<string>();
	for (const secret of secrets.flatMap((secret) => [secret, decoded(secret).characters])) {
		for (let at = 0; at + SHORTEST_SECRET <= secret.length; at++) runs.add(secret.slice(at, at + SHORTEST_SECRET));
	}
	if (runs.size === 0) return text;
	const { characters, starts } = decoded(text);
	let result = "";
	let copiedTo = 0;
	for (let at = 0; at + SHORTEST_SECRET <= characters.length; at++) {
		if (!runs.has(characters.slice(at, at + SHORTEST_SECRET))) continue;
		const start = starts[at] ?? 0;
		if (start > copiedTo || result === "") result += text.slice(copiedTo, start) + REDACTED;
		copiedTo = starts[at + SHORTEST_SECRET] ?? text.length;
	}
	return result + text.slice(copiedTo);
}

/** The text with its escapes undone, and where each of its characters starts in the original. */
function decoded(text: string): { characters: string; starts: number[] } {
	let characters = "";
	const starts: number[] = [];
	for (const { groups = {}, index } of text.matchAll(WRITTEN_CHARACTER)) {
		const { colour, hex, number, entity, plain } = groups;
		if (colour) continue;
		const code = hex ? Number.parseInt(hex, 16) : Number(`0${number}`);
		characters += plain?.[0] ?? (entity ? (ENTITIES[entity] ?? "&") : String.fromCharCode(code));
		starts.push(index);
	}
	return { characters, starts };
}
