// How much a model really takes. Sizes are in pi's estimate, at four characters a token, unless they say otherwise.
import { gatherEvidence } from "../../core/failure/evidence.ts";
import { LOWER_BOUND, WINDOW } from "../repair/kinds/output-cap.ts";
import { numbersIn } from "../repair/repair.ts";

const SMALLEST_WINDOW_TOKENS = 256;
const LEAST_REPLY_TOKENS = 1024;
/** No tokenizer is further from pi's estimate than this, so figures beyond it are about something else. */
const MAX_SCALE = 6;
const MIN_SCALE = 0.5;
/** Where nothing near it has been answered, the next request is this share of the rejected one. */
const GUESSED_SHARE = 0.6;

export interface Limit {
	/** By the provider's count. */
	tokens: number;
	/** The provider's tokens for each of pi's estimate. */
	scale: number;
	/** The error named it. */
	isStated: boolean;
}

export interface Overflow {
	error: string;
	estimated: number;
	/** Both by the provider's count, as far as that is known. */
	counted: number;
	largestAnswered: number;
}

/** The window that an error names, and its other figures. */
export function statedIn(error: string): { stated: number | undefined; numbers: number[] } {
	const { text, words, status } = gatherEvidence({ errorMessage: error }, 0);
	const numbers = [...new Set(numbersIn(text.replace(LOWER_BOUND, "")))].filter(
		(number) => number >= SMALLEST_WINDOW_TOKENS && number !== status,
	);
	const named = words.match(WINDOW)?.slice(1).find(Boolean) ?? words.match(/\bn ctx\W{1,3}(\d+)/)?.[1];
	const isPair = numbers.length === 2 && words.includes("token");
	return { stated: named ? Number(named.replaceAll(",", "")) : isPair ? Math.min(...numbers) : undefined, numbers };
}

export function limitShownBy({ error, estimated, counted, largestAnswered }: Overflow): Limit {
	const { stated, numbers } = statedIn(error);
	const scaleOf = (tokens: number, least: number): number => Math.min(MAX_SCALE, Math.max(least, tokens / estimated));
	if (stated) {
		const used = numbers.filter((number) => number > stated);
		return {
			tokens: stated,
			scale: scaleOf(used.length > 0 ? Math.min(...used) : Math.max(counted, stated), MIN_SCALE),
			isStated: true,
		};
	}
	const scale = scaleOf(counted, 1);
	const answered = largestAnswered < estimated * scale ? largestAnswered : 0;
	return { tokens: Math.floor(Math.max(answered, GUESSED_SHARE * estimated * scale)), scale, isStated: false };
}

/** What a request may hold and still leave room for the reply. A large system prompt takes from the reply's part too. */
export function roomWithin({ tokens, scale }: Limit, reserveTokens: number, systemTokens = 0): number {
	const share = Math.max(LEAST_REPLY_TOKENS, (tokens - systemTokens * scale) / 4);
	return (tokens - Math.min(reserveTokens, tokens / 4, share)) / scale;
}
