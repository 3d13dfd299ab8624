import { gatherEvidence } from "../../core/failure/evidence.ts";
import { LOWER_BOUND, WINDOW } from "./kinds/output-cap.ts";
import { numbersIn } from "./repair.ts";

const SMALLEST_WINDOW_TOKENS = 256;

/** The window that an error names, and its other figures. */
export function statedIn(error: string): { stated: number | undefined; numbers: number[] } {
	const { text, words, status } = gatherEvidence({ errorMessage: error }, 0);
	const numbers = [...new Set(numbersIn(text.replace(LOWER_BOUND, "")))].filter(
		(number) => number >= SMALLEST_WINDOW_TOKENS && number !== status,
	);
	const named = words.match(WINDOW)?.slice(1).find(Boolean) ?? words.match(/\bn ctx\W{1,3}(\d+)/)?.[1];
	if (named) return { stated: Number(named.replaceAll(",", "")), numbers };
	const isPair = numbers.length === 2 && words.includes("token");
	return { stated: isPair ? Math.min(...numbers) : undefined, numbers };
}
