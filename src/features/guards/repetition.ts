export type Channel = "text" | "thinking" | "arguments";

const KB = 1024;
const LONGEST_BLOCK_CHARS = 4 * KB;
const WINDOW_CHARS = 2 * LONGEST_BLOCK_CHARS;
/** A user may ask for a line a thousand times, but never for repeated thoughts or for blanks. */
const TOLERATED_CHARS: Record<Channel | "blank", number> = {
	text: 64 * KB,
	arguments: 64 * KB,
	thinking: 16 * KB,
	blank: 8 * KB,
};
/** The ends of a reply that are looked at when it has reached the output limit. Each must hold its block four times. */
const TAIL_CHARS = [1 * KB, 4 * KB, 16 * KB];

/** Whether the text is one block of at most `blockChars`, again and again. */
function repeats(text: string, blockChars: number): boolean {
	return text.slice(0, -1).includes(text.slice(blockChars));
}

export function endsInRepetition(text: string): boolean {
	return TAIL_CHARS.some((chars) => text.length >= chars && repeats(text.slice(-chars), chars / 4));
}

/** Follows one reply as it streams. It keeps 8 KB, and looks at them once for every 4 KB that arrive. */
export class RepetitionWatch {
	#channel: Channel = "text";
	#window = "";
	#repeatedChars = 0;

	/** Returns whether the stream is now beyond doubt a loop. */
	add(channel: Channel, chunk: string): boolean {
		if (channel !== this.#channel) [this.#channel, this.#window, this.#repeatedChars] = [channel, "", 0];
		this.#window += chunk;
		while (this.#window.length >= WINDOW_CHARS) {
			const window = this.#window.slice(0, WINDOW_CHARS);
			this.#window = this.#window.slice(LONGEST_BLOCK_CHARS);
			const isBlank = window.trim() === "";
			const isRepeated = isBlank || repeats(window, LONGEST_BLOCK_CHARS);
			this.#repeatedChars = isRepeated ? (this.#repeatedChars || LONGEST_BLOCK_CHARS) + LONGEST_BLOCK_CHARS : 0;
			if (this.#repeatedChars >= TOLERATED_CHARS[isBlank ? "blank" : channel]) return true;
		}
		return false;
	}
}
