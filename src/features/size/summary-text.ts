import { capWithin, shortened } from "./shorten.ts";

const TURN_START = /\n\n(?=\[(?:User|Assistant|Assistant tool calls|Tool result)\]: )/;
const BULKY = /^\[(?:Assistant tool calls|Tool result)\]/;
/** Where pi's prompts end the conversation and go on with their instructions. */
const INSTRUCTIONS = ["\n</conversation>\n", "\n\n# Instructions\n"];
const SHORTEST_BULK_CHARS = 600;
const SHORTEST_PART_CHARS = 400;
/** Of a request: when the summary so far is condensed, and what it is cut to if the model will not do that. */
const CONDENSED_FROM_SHARE = 0.4;
const LONGEST_CONDENSED_SHARE = 0.6;
const CONDENSE = "[There is nothing new. That summary is too long: write it again at a third of its length.]";

/** pi's request for a summary, which can be made smaller: first its bulky calls and results, and then in parts. */
export class SummaryText {
	readonly #opening: string;
	readonly #instructions: string;
	#conversation: string;
	/** The summary of the parts so far. */
	#earlier = "";
	#isCondensing = false;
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
		const part = this.#isCondensing ? CONDENSE : this.#conversation.slice(0, this.#partChars).toWellFormed();
		return this.#opening + this.#earlier + part + this.#instructions;
	}

	get isInParts(): boolean {
		return this.#conversation.length > this.#partChars;
	}

	/** Whether any request can be that small. */
	mayShrinkTo(maxChars: number): boolean {
		return this.#conversation !== "" && maxChars - this.#frameChars >= SHORTEST_PART_CHARS;
	}

	shrink(maxChars: number): void {
		this.#maxChars = Math.floor(maxChars);
		this.#earlier = shortened(this.#earlier, this.#roomChars * LONGEST_CONDENSED_SHARE);
		const turns = this.#conversation.split(TURN_START);
		const bulky = turns.filter((turn) => BULKY.test(turn)).map(({ length }) => length);
		const others = this.#conversation.length - bulky.reduce((sum, chars) => sum + chars, 0);
		const cap = Math.max(SHORTEST_BULK_CHARS, capWithin(bulky, this.#partChars - others));
		this.#conversation = turns.map((turn) => (BULKY.test(turn) ? shortened(turn, cap) : turn)).join("\n\n");
	}

	/** Takes the summary of the latest request. Returns whether there is another. */
	advance(summary: string): boolean {
		const wasCondensing = this.#isCondensing;
		if (!wasCondensing) this.#conversation = this.#conversation.slice(this.#partChars);
		// A summary that grows with each part would leave the parts no room, and so there would be no end to them.
		this.#isCondensing = !wasCondensing && summary.length > this.#roomChars * CONDENSED_FROM_SHARE;
		const kept = shortened(summary, this.#roomChars * (this.#isCondensing ? 0.9 : LONGEST_CONDENSED_SHARE));
		this.#earlier = `[Summary of the conversation so far, all of which must be kept]: ${kept}\n\n`;
		return this.#conversation !== "";
	}

	get #frameChars(): number {
		return this.#opening.length + this.#instructions.length;
	}

	get #roomChars(): number {
		return this.#maxChars - this.#frameChars;
	}

	get #partChars(): number {
		return Math.max(SHORTEST_PART_CHARS, this.#roomChars - this.#earlier.length);
	}
}
