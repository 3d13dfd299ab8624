/** The digits that give a number its value: `-1.50e3` and `1500` both have `15`. */
const significantDigits = (literal: string): string => literal.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");

/** Gives nothing for text that is not JSON, or that has a number which JavaScript would round. */
export function parsedExactly(text: string): unknown {
	function refuseRounding(_key: string, value: unknown, literal?: { source?: string }): unknown {
		const isRounded =
			typeof value === "number" && significantDigits(String(value)) !== significantDigits(literal?.source ?? "");
		if (isRounded) throw new RangeError("The number would be rounded.");
		return value;
	}
	try {
		return JSON.parse(text, refuseRounding);
	} catch {
		return undefined;
	}
}

/** pi has read such a number before we see the call, so nothing shows whether it is the one that the model wrote. */
export function mayHoldRoundedNumber(value: unknown): boolean {
	if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER;
	return typeof value === "object" && value !== null && Object.values(value).some(mayHoldRoundedNumber);
}
