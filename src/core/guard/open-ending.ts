// Whether a text has the shape of one that was cut off. It only raises a question, so it goes by shape and not by sense.

const SHORTEST_PROSE_CHARS = 120;
const FENCE = /^\s*(?:>\s*|[-*+] |\d+[.)] )*(`{3,}|~{3,})(.*)$/;
const BARE_MARKER = /^\s*(?:[-*+]|\d{1,2}[.)]|#{1,6})$/;
/** Not a smiley. */
const OPEN_MARK = /(?:[:,，、：،]|(?<![:;]|:-|:')\p{Ps})$/u;
const GLOB_OR_POWER = /\/\*\*|\*\*\/|\s\*\*\s|\w\*\*\d/g;
const FUNCTION_WORD = /\S (?:the|an|and|or|but|of|than|because|whose|via|which|if|its|were|with)$/;
/** A list item, a heading, a quote, a table, indented code, markup, or a label with a short value. */
const NOT_PROSE = /^(?:\s*(?:[-*+•]\s|\d+[.)]\s|[#>|<])| {4}|\t|[^:.]{1,40}:\**\s+\S+(?: \S+)?$)/;
/** An address, a path, a name from code, or a verdict in capitals. */
const NOT_A_WORD = /[_/\\@=]|\w\.\w|^[A-Z]{2,}$/;
/** These scripts end a sentence with no mark. */
const LAST_LETTER = /(?![\p{sc=Thai}\p{sc=Lao}])\p{L}$/u;

/** `text` is trimmed. */
export function hasOpenEnding(text: string): boolean {
	const lines = text.split("\n");
	const last = lines.at(-1) ?? "";
	if (lines.reduce(fenceAfter, "")) return true;
	if (FENCE.test(last)) return false;
	// Only the end of a very long line is read, so that no pattern is slow.
	const end = last.slice(-200);
	if (hasOpenSpan(last) || isOpenRow(last, lines.at(-2) ?? "") || OPEN_MARK.test(end) || FUNCTION_WORD.test(end))
		return true;
	if (lines.length > 1 && BARE_MARKER.test(last) && (!/\d/.test(last) || /^\s*\d+[.)] /m.test(text))) return true;
	const isPunctuated = /[.!?:](?:\s|\*)|[。！？：]/.test(text);
	const word = end.split(/\s/).at(-1) ?? "";
	return (
		text.length > SHORTEST_PROSE_CHARS &&
		isPunctuated &&
		LAST_LETTER.test(word) &&
		!NOT_A_WORD.test(word) &&
		!NOT_PROSE.test(last)
	);
}

/** The fence that is open after the line, if any. */
function fenceAfter(open: string, line: string): string {
	const [, fence = "", rest = ""] = line.trimEnd().match(FENCE) ?? [];
	if (open) return (fence.startsWith(open) && rest === "") || line.trimEnd().endsWith(open) ? "" : open;
	return rest.includes("`") ? "" : fence;
}

function hasOpenSpan(line: string): boolean {
	const outside = line.replace(/(`+).*?\1(?!`)/g, "x").replace(/\\./g, "");
	const bolds = outside.replace(GLOB_OR_POWER, "").split("**").length - 1;
	const isInBrackets = outside.lastIndexOf(" (") > outside.lastIndexOf(")") && /\p{L}$/u.test(outside);
	return (
		/(?:^|[\s(])`[^\s`).]/.test(outside) ||
		(bolds % 2 === 1 && !/^\s*\*{3,}$/.test(line) && !/[.!?]$/.test(line)) ||
		isInBrackets
	);
}

function isOpenRow(line: string, above: string): boolean {
	const cells = (row: string): number => row.split(/(?<!\\)\|/).length;
	return line.startsWith("|") && above.trimEnd().endsWith("|") && (!line.endsWith("|") || cells(line) < cells(above));
}
