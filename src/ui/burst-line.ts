import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { dataOf } from "../report/entries.ts";
import { plain } from "../report/output.ts";
import { Text } from "../sdk.ts";

/** Shows a finished burst as one quiet line, which expands along with tool output. */
export function registerBurstLine(pi: ExtensionAPI): void {
	pi.registerEntryRenderer("resilience.burst", (entry, { expanded }, theme) => {
		const burst = dataOf(entry, "resilience.burst");
		if (!burst?.line) return undefined;
		const lines = [
			burst.line,
			...(expanded ? [...burst.details, ...(burst.repairs ?? [])].map((detail) => `  ${detail}`) : []),
		];
		return new Text(lines.map((line) => theme.fg("dim", plain(line))).join("\n"), 1, 0);
	});
}
