/** What is meant as a limit on money, however it is misspelt or misplaced. */
export const SPEND_LIMIT = /max.?(?:spen[dt]|cost)|spend(?:ing)?.?(?:limit|usd)|usd.?per.?day/i;

const AMOUNT = /^(?:US)?\$?\s*(\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d*)?|\.\d+)\s*(?:\$|usd|dollars?)?$/i;

/** Reads dollars as people type them: `5`, `"5"`, `"$5"`. Anything else is NaN, which allows no spending. */
export function amountUsd(typed: unknown): number {
	if (typeof typed === "number") return typed >= 0 ? typed : Number.NaN;
	const amount = typeof typed === "string" ? typed.normalize("NFKC").trim().match(AMOUNT)?.[1] : undefined;
	// "0,500" has a decimal comma, or is a slip.
	return amount?.startsWith("0,") ? Number.NaN : Number(amount?.replaceAll(",", ""));
}
