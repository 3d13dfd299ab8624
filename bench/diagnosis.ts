// What it costs to find each cause behind an error that names none.
import { conversation, diagnose, HIDDEN_CAUSES } from "../harness/hidden-causes.ts";

const RESULT_CHARS = [200, 100_000];

export async function diagnosis(): Promise<string[][]> {
	const rows = Object.entries(HIDDEN_CAUSES).map(([name, [holds]]) => [
		name,
		...RESULT_CHARS.map((chars) => {
			const { outcome, requests, billedTokens } = diagnose(conversation(chars), holds);
			return `${requests}/${billedTokens.toLocaleString("en")}${Array.isArray(outcome) ? "" : ", not found"}`;
		}),
	]);
	return [["Cause", "Short history", "600 KB"], ...rows];
}
