// What it costs to find each cause behind an error that names none.
import { billedTokens, Clinic, Machine } from "../harness/clinic.ts";
import { conversation, HIDDEN_CAUSES } from "../harness/hidden-causes.ts";

const RESULT_CHARS = [200, 100_000];

export async function diagnosis(): Promise<string[][]> {
	const rows = [["Cause", "Short history", "600 KB", "Next session"]];
	for (const [name, [holds]] of Object.entries(HIDDEN_CAUSES)) {
		const cells: string[] = [];
		let nextSession = 0;
		for (const chars of RESULT_CHARS) {
			const machine = new Machine((request) => holds(request) && "400 The call could not be completed.");
			const { outcome, requests } = await new Clinic(machine).ask(conversation(chars));
			cells.push(
				`${requests.length - 1}/${billedTokens(requests).toLocaleString("en")}${outcome === "answered" ? "" : ", not found"}`,
			);
			nextSession = (await new Clinic(machine).ask(conversation(chars))).requests.length - 1;
		}
		rows.push([name, ...cells, String(nextSession)]);
	}
	return rows;
}
