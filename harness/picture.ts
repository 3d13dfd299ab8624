// The README's picture: the real TUI during a wait, and after a switch.
import type { IBufferCell } from "@xterm/headless";
import { noCredit, shell, throttle } from "./replies.ts";
import { Sandbox } from "./sandbox.ts";

const PROMPT = "Run the tests, and tell me what fails.";
const ANSWER = "All 42 tests pass.";
const COLUMNS = 80;
const CELL = { width: 8.4, height: 18 };
const MARGIN = 12;
const PLAIN_COLOUR = "#d4d4d4";

export interface Picture {
	svg: string;
	/** What the screens say. */
	text: string;
}

const textOf = (row: IBufferCell[]): string =>
	row.map((cell) => (cell.getWidth() ? cell.getChars() || " " : "")).join("");

/** From the prompt to the footer, with no two blank rows in a row. */
function cropped(rows: IBufferCell[][]): IBufferCell[][] {
	const isBlank = (at: number): boolean => textOf(rows[at] ?? []).trim() === "";
	const from = rows.findIndex((row) => textOf(row).includes(PROMPT));
	const to = rows.findLastIndex((_row, at) => !isBlank(at));
	return rows.filter((_row, at) => at >= from && at <= to && !(isBlank(at) && isBlank(at - 1)));
}

async function screens(): Promise<IBufferCell[][][]> {
	const sandbox = await Sandbox.create({
		models: { prime: [throttle(4), shell("echo 42 passed"), noCredit], spare: { text: ANSWER } },
		resilience: { fallback: { chain: ["bolt/spare"] } },
		settings: { theme: "dark" },
	});
	try {
		const screen = await sandbox.tui({ env: { COLORTERM: "truecolor" } }, COLUMNS);
		await screen.submit(PROMPT);
		await screen.shows(/in [1-3]s · esc to cancel/);
		const waiting = cropped(screen.rows);
		await screen.shows("↻ Recovered");
		await screen.hides("Working");
		return [waiting, cropped(screen.rows)];
	} finally {
		await sandbox.close();
	}
}

function colourOf(cell: IBufferCell): string {
	return cell.isFgRGB() ? `#${cell.getFgColor().toString(16).padStart(6, "0")}` : PLAIN_COLOUR;
}

/** One element for each run of a colour, stretched to its cells so that any monospace font lines up. */
function rowSvg(row: IBufferCell[], top: number): string[] {
	const starts = row.flatMap((cell, at) => (at === 0 || colourOf(cell) !== colourOf(row[at - 1] ?? cell) ? at : []));
	return starts.flatMap((start, at) => {
		const cells = row.slice(start, starts[at + 1]);
		const text = textOf(cells).replace(/[&<>]/g, (mark) => `&#${mark.charCodeAt(0)};`);
		const place = `x="${(MARGIN + start * CELL.width).toFixed(1)}" y="${top}" textLength="${(cells.length * CELL.width).toFixed(1)}"`;
		return text.trim() ? `<text ${place} fill="${colourOf(cells[0] as IBufferCell)}">${text}</text>` : [];
	});
}

export async function takePicture(): Promise<Picture> {
	const panels = await screens();
	const width = COLUMNS * CELL.width + 2 * MARGIN;
	const parts: string[] = [];
	let top = 0;
	for (const rows of panels) {
		const height = rows.length * CELL.height + 2 * MARGIN;
		parts.push(`<rect y="${top}" width="${width}" height="${height}" rx="6" fill="#18181e"/>`);
		parts.push(...rows.flatMap((row, at) => rowSvg(row, top + MARGIN + (at + 0.75) * CELL.height)));
		top += height + MARGIN;
	}
	const opening = `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${top - MARGIN}" font-family="monospace" font-size="14" xml:space="preserve" style="white-space:pre">`;
	return { svg: [opening, ...parts, "</svg>\n"].join("\n"), text: panels.flat().map(textOf).join("\n") };
}
