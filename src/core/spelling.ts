import { distance } from "fastest-levenshtein";

/** The known word that a mistyped one is nearest to, if any is near. */
export function likelyMeaning(
	typed: string,
	known: readonly string[],
	as: (word: string) => string = String,
): string | undefined {
	let best: string | undefined;
	let bestDistance = Math.max(2, typed.length / 3) + 0.01;
	for (const word of known) {
		const apart = distance(typed.toLowerCase(), as(word).toLowerCase());
		if (apart < bestDistance) [best, bestDistance] = [word, apart];
	}
	return best;
}
