/** The largest size to which the items can be capped and still add up to no more than the budget. */
export function capWithin(sizes: readonly number[], budget: number): number {
	const ascending = sizes.toSorted((a, b) => a - b);
	let left = budget;
	for (const [index, size] of ascending.entries()) {
		const share = left / (ascending.length - index);
		if (size > share) return Math.max(0, Math.floor(share));
		left -= size;
	}
	return Number.POSITIVE_INFINITY;
}

/** The start and the end of a text, with a word on what is missing between them. */
export function shortened(text: string, maxChars: number, where = ""): string {
	if (text.length <= maxChars) return text;
	const gap = `\n[… left out for room, of ${text.length} characters.${where && ` ${where}`} …]\n`;
	const endChars = Math.max(1, Math.floor((maxChars - gap.length) / 2));
	return (text.slice(0, endChars) + gap + text.slice(-endChars)).toWellFormed();
}
