import { capWithin, shortened } from "./shorten.ts";

const TURN_START = /\n\n(?=\[(?:User|Assistant|Assistant tool calls|Tool result)\]: )/;
const BULKY = /^\[(?:Assistant tool calls|Tool result)\]/;
/** Where pi's prompts end the conversation and go on with their instructions. */
const INSTRUCTIONS = ["\n</conversation>\n", "\n\n# Instructions\n"];
const SHORTEST_BULK_CHARS = 600;
const SHORTEST_PART_CHARS = 400;

/** pi's request for a summary, which can be made smaller: first its bulky calls and results, and then in parts. */
export class SummaryText {
	readonly #opening: string;
	readonly #instructions: string;
	#conversation: string;
	/** The summary of the parts so far. */
	#earlier = "";
	#maxChars = Number.POSITIVE_INFINITY;

	constructor(text: string) {
		const end = Math.max(...INSTRUCTIONS.map((mark) => text.lastIndexOf(mark)));
		const start = end < 0 ? 0 : text.indexOf("\n") + 1;
		this.#opening = text.slice(0, start);
		this.#conversation = end < 0 ? "" : text.slice(start, end);
		this.#instructions = end < 0 ? text : text.slice(end);
	}

	/** The text of the next request. */
	get next(): string {
		return (
			this.#opening + this.#earlier + this.#conversation.slice(0, this.#partChars).toWellFormed() + this.#instructions
		);
	}

	get isInParts(): boolean {
		return this.#conversation.length > this.#partChars;
	}

	/** Returns false if no request can be that small. */
	shrink(maxChars: number): boolean {
		this.#maxChars = Math.floor(maxChars);
		const turns = this.#conversation.split(TURN_START);
		const bulky = turns.filter((turn) => BULKY.test(turn)).map(({ length }) => length);
		const others = this.#conversation.length - bulky.reduce((sum, chars) => sum + chars, 0);
		const cap = Math.max(SHORTEST_BULK_CHARS, capWithin(bulky, this.#freeChars - others));
		this.#conversation = turns.map((turn) => (BULKY.test(turn) ? shortened(turn, cap) : turn)).join("\n\n");
		return this.#conversation !== "" && this.#freeChars >= SHORTEST_PART_CHARS;
	}

	/** Takes the summary of the latest request. Returns whether there is another part. */
	advance(summary: string): boolean {
		this.#conversation = this.#conversation.slice(this.#partChars);
		this.#earlier = `[Summary of the conversation so far, all of which must be kept]: ${summary}\n\n`;
		return this.#conversation !== "";
	}

	get #freeChars(): number {
		return this.#maxChars - this.#opening.length - this.#earlier.length - this.#instructions.length;
	}

	get #partChars(): number {
		return Math.max(SHORTEST_PART_CHARS, this.#freeChars);
	}
}
