import { MAX_INSPECTED_CHARS } from "./evidence.ts";

const MAX_STORED_BYTES = 2048;
const SHORTEST_SECRET = 8;
const REDACTED = "[redacted]";

/** The first group, if there is one, is kept. */
const CREDENTIAL_SHAPES = [
	/(\b(?:Bearer|Basic) )(?=[\w.~+/=-]*[\d_.=-])[\w.~+/=-]{8,}/g,
	/((?:api[_-]?key|access[_-]?token|refresh[_-]?token|secret|password|[?&](?:key|token|sig|signature))\\*["']? ?[:=] ?\\*["']?)(?=[\w.~+/%-]*\d)[\w.~+/%=-]{8,}/gi,
	/(:\/\/)[^\s/@:]{1,200}:[^\s/@]{1,200}(?=@)/g,
	/()\b(?:(?:sk|pk|rk|xai|csk|nvapi)-|(?:gsk|hf|gh[opsu]|github_pat)_|AIza|ya29\.|A[KS]IA)[\w*.-]{12,}/g,
	/()\beyJ[\w-]{8,}\.[\w-]+\.[\w-]*/g,
];

/** An error as it may be stored and shown: without credentials, and at most 2 KB of UTF-8. */
export function excerptOf(error: string, secrets: readonly string[]): string {
	// Redacted before the cut, which could otherwise leave half a key.
	let text = error.slice(0, MAX_INSPECTED_CHARS);
	for (const secret of secrets.filter(({ length }) => length >= SHORTEST_SECRET))
		text = text.replaceAll(secret, REDACTED);
	text = CREDENTIAL_SHAPES.reduce(
		(rest, shape) => rest.replace(shape, `$1${REDACTED}`),
		text.slice(0, 2 * MAX_STORED_BYTES),
	);
	if (Buffer.byteLength(text) <= MAX_STORED_BYTES) return text;
	const { read } = new TextEncoder().encodeInto(text, new Uint8Array(MAX_STORED_BYTES - Buffer.byteLength("…")));
	return `${text.slice(0, read)}…`;
}
