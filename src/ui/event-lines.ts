import type { ExtensionAPI, Theme } from "@earendil-works/pi-coding-agent";
import type { Component } from "@earendil-works/pi-tui";
import { dataOf } from "../report/entries.ts";
import { oneLine } from "../report/output.ts";
import { LASTING_FIX } from "../report/phrases.ts";
import { keyText, Text, truncateToWidth } from "../sdk.ts";

/** Shows each event as one quiet line, whose details expand along with tool output. */
export function registerEventLines(pi: ExtensionAPI): void {
	pi.registerEntryRenderer("resilience.burst", (entry, { expanded }, theme) => {
		const burst = dataOf(entry, "resilience.burst");
		return burst?.line
			? eventLine(burst.line, [...burst.details, ...(burst.repairs ?? [])], expanded, theme)
			: undefined;
	});
	pi.registerEntryRenderer("resilience.recap", (entry, { expanded }, theme) => {
		const recap = dataOf(entry, "resilience.recap");
		return recap && eventLine(recap.line, recap.details, expanded, theme);
	});
	pi.registerEntryRenderer("resilience.note", (entry, { expanded }, theme) => {
		const note = dataOf(entry, "resilience.note");
		return note && !note.isQuiet ? eventLine(`↻ ${note.line}`, note.details, expanded, theme) : undefined;
	});
}

function eventLine(line: string, details: readonly string[], isExpanded: boolean, theme: Theme): Component {
	const dim = (text: string): string => theme.fg("dim", text);
	if (isExpanded)
		return new Text([oneLine(line), ...details.map((detail) => `  ${oneLine(detail)}`)].map(dim).join("\n"), 1, 0);
	const hint = details.some((detail) => detail.startsWith(LASTING_FIX))
		? ` ${keyText("app.tools.expand")}: lasting fix`
		: "";
	return {
		render: (width) => [
			` ${truncateToWidth(dim(oneLine(line)), Math.max(1, width - 1 - hint.length), dim("…"))}${dim(hint)}`,
		],
		invalidate() {},
	};
}
