// How much a model really takes. Sizes are in pi's estimate, at four characters a token, unless they say otherwise.
import type { ContextWindow } from "../../core/window.ts";
import { statedIn } from "../repair/stated-window.ts";

/** No tokenizer is further from pi's estimate than this, so figures beyond it are about something else. */
const MAX_SCALE = 6;
const MIN_SCALE = 0.5;
/** Where nothing near it has been answered, the next request is this share of the rejected one. */
const GUESSED_SHARE = 0.6;

export interface Overflow {
	error: string;
	estimated: number;
	/** Both by the provider's count, as far as that is known. */
	counted: number;
	largestAnswered: number;
}

export function limitShownBy({ error, estimated, counted, largestAnswered }: Overflow): ContextWindow {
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
