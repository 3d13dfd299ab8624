/** A count that no usual tokenizer exceeds by much: prose has 4 characters a token, figures 1.5 and Chinese 1. */
export function tokensAtMost(text: string): number {
	const dense = text.length - text.replace(/[\d\p{P}\p{S}]/gu, "").length;
	return Math.ceil((Buffer.byteLength(text) + 1.5 * dense) / 3.3);
}
