import type { KeybindingsManager, Theme } from "@earendil-works/pi-coding-agent";
import type { Keybinding } from "@earendil-works/pi-tui";
import { DynamicBorder, keyText, truncateToWidth, visibleWidth, wrapTextWithAnsi } from "../../sdk.ts";

const VISIBLE_ROWS = 8;

/** What the screens draw with. */
export interface Look {
	theme: Theme;
	keys: KeybindingsManager;
}

export interface Page {
	title: string;
	subtitle: string;
	body: string[];
	hints: string[];
}

/** Such as `Ctrl+S`, as pi's own pickers write it. */
export function keyName(binding: Keybinding): string {
	return keyText(binding).replace(/(?<=^|[+/])[a-z]/g, (letter) => letter.toUpperCase());
}

/** The frame of pi's own pickers. Body lines are cut to the width, so prose must be wrapped first. */
export function renderFrame(
	{ title, subtitle, body, hints }: Page,
	footnotes: string[],
	theme: Theme,
	width: number,
): string[] {
	const border = new DynamicBorder((text) => theme.fg("border", text)).render(width);
	const lines = [
		"",
		theme.fg("accent", theme.bold(title)),
		...wrapTextWithAnsi(subtitle, width),
		"",
		...body,
		"",
		...footnotes.flatMap((note) => indented(note, width)),
		...packHints(hints, width - 2).map((line) => theme.fg("dim", `  ${line}`)),
	];
	return [...border, ...lines.map((line) => truncateToWidth(line, width, "…")), ...border];
}

export function indented(text: string, width: number): string[] {
	return wrapTextWithAnsi(text, Math.max(1, width - 2)).map((line) => `  ${line}`);
}

/** Wraps between hints, never between a key and what it does. */
function packHints(hints: string[], width: number): string[] {
	const lines: string[] = [];
	for (const hint of hints) {
		const joined = `${lines.at(-1)} · ${hint}`;
		if (lines.length > 0 && visibleWidth(joined) <= width) lines[lines.length - 1] = joined;
		else lines.push(hint);
	}
	return lines;
}

/** The rows round the cursor, and the position if there are more. */
export function renderList<Item>(
	items: readonly Item[],
	cursor: number,
	theme: Theme,
	row: (item: Item, isSelected: boolean) => string,
): string[] {
	const start = Math.max(0, Math.min(cursor - VISIBLE_ROWS / 2, items.length - VISIBLE_ROWS));
	const rows = items.slice(start, start + VISIBLE_ROWS).map((item, offset) => {
		const isSelected = start + offset === cursor;
		return (isSelected ? theme.fg("accent", "→ ") : "  ") + row(item, isSelected);
	});
	return items.length > VISIBLE_ROWS ? [...rows, theme.fg("muted", `  (${cursor + 1}/${items.length})`)] : rows;
}

/** Where a navigation key puts the cursor, or nothing if it is another key. */
export function navigate(keys: KeybindingsManager, data: string, cursor: number, count: number): number | undefined {
	const last = Math.max(0, count - 1);
	if (keys.matches(data, "tui.select.up")) return cursor === 0 ? last : cursor - 1;
	if (keys.matches(data, "tui.select.down")) return cursor === last ? 0 : cursor + 1;
	if (keys.matches(data, "tui.select.pageUp")) return Math.max(0, cursor - VISIBLE_ROWS);
	if (keys.matches(data, "tui.select.pageDown")) return Math.min(last, cursor + VISIBLE_ROWS);
	return undefined;
}
