import { blocksOf, type Message, toolsOf } from "../../../core/message.ts";
import { said, withTools } from "../../../core/probe-messages.ts";

/** By their length. Each is one token in the usual vocabularies. */
const WORDS = [
	"",
	"a",
	"of",
	"the",
	"with",
	"about",
	"people",
	"between",
	"question",
	"important",
	"government",
	"information",
	"relationship",
];
const MARKS = ",;:";
/** For what a message takes beyond its text. */
const FRAME = " and so on with the rest of it, and so on with the next one;\n";

/** As many tokens and characters, with nothing left to object to. */
export function scrambled(text: string): string {
	const longest = String(WORDS.at(-1));
	const wordOf = (length: number): string => longest.repeat(length / longest.length) + WORDS[length % longest.length];
	return text
		.replace(/[a-z]+/gi, ({ length }) => wordOf(length))
		.replace(/\d/g, (digit) => String((Number(digit) + 3) % 10))
		.replace(/[^\p{ASCII}\s]/gu, (letter) => (letter < "\u0800" ? "é" : "的"))
		.replace(/[^\p{L}\d\s"\\]/gu, (_mark, at: number) => String(MARKS[at % MARKS.length]));
}

/** All that the messages say, apart from their images and tools. */
export function writtenIn(messages: readonly Message[]): string {
	const textOf = (message: Message): string[] => [
		...blocksOf(message).map((block) => block.text ?? block.thinking ?? JSON.stringify(block.arguments) ?? ""),
		...Object.values(message.sections ?? {}).map((section) => section ?? ""),
	];
	return messages.flatMap((message) => [...textOf(message), FRAME]).join(" ");
}

/** A conversation as large as this one, in tokens. */
export function fillerFor(messages: readonly Message[]): Message[] {
	const text = `${scrambled(writtenIn(messages))}\nReply with OK.`;
	return withTools(toolsOf(messages), [said(text)]);
}
