import { seconds } from "./figures.ts";

export interface ChartRow {
	label: string;
	earliestMs: number;
	/** For each series; absent where no run finished. */
	valuesMs: (number | undefined)[];
}

const COLORS = ["#9aa0a6", "#e69f00", "#0072b2"];
const [WIDTH, PLOT_LEFT, PLOT_WIDTH, PLOT_TOP, BAR_HEIGHT, ROW_GAP] = [800, 220, 500, 64, 12, 12];

/** Bars of the time to recover, with a mark at the earliest possible. */
export function chart(series: string[], rows: ChartRow[]): string {
	const longestMs = Math.max(...rows.flatMap(({ valuesMs }) => valuesMs.map((valueMs) => valueMs ?? 0)));
	const xOf = (ms: number): number => Math.round(PLOT_LEFT + (ms / longestMs) * PLOT_WIDTH);
	const barsHeight = series.length * BAR_HEIGHT;
	const height = PLOT_TOP + rows.length * (barsHeight + ROW_GAP);
	const box = (x: number, y: number, width: number, boxHeight: number, color = "#000"): string =>
		`<rect x="${x}" y="${y}" width="${width}" height="${boxHeight}" fill="${color}"/>`;
	const text = (x: number, y: number, words: string, style = ""): string =>
		`<text x="${x}" y="${y}" ${style}>${words}</text>`;

	const legend = [...series, "earliest possible"].flatMap((name, index) => [
		box(PLOT_LEFT + index * 130, 36, index < series.length ? 10 : 1, 10, COLORS[index]),
		text(PLOT_LEFT + index * 130 + 14, 45, name),
	]);
	const bars = rows.flatMap(({ label, earliestMs, valuesMs }, row) => {
		const top = PLOT_TOP + row * (barsHeight + ROW_GAP);
		const marks = valuesMs.flatMap((valueMs, index) => {
			const [x, y] = [xOf(valueMs ?? 0), top + index * BAR_HEIGHT];
			if (valueMs === undefined)
				return text(x + 5, y + 9, "did not finish", `fill="${COLORS[index]}" font-style="italic"`);
			return [
				box(PLOT_LEFT, y, Math.max(2, x - PLOT_LEFT), BAR_HEIGHT - 2, COLORS[index]),
				text(x + 6, y + 9, seconds(valueMs)),
			];
		});
		const name = text(PLOT_LEFT - 10, top + barsHeight / 2 + 3, label, 'text-anchor="end" font-size="13"');
		return [name, ...marks, box(xOf(earliestMs), top - 2, 1, barsHeight + 2)];
	});
	return [
		`<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" font-family="sans-serif" font-size="11">`,
		box(0, 0, WIDTH, height, "#fff"),
		text(PLOT_LEFT, 22, "Time to recover (shorter is better)", 'font-size="15" font-weight="bold"'),
		...legend,
		...bars,
		"</svg>\n",
	].join("\n");
}
