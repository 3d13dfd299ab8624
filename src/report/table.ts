/** Lines up the cells of each column, two spaces apart. */
export function tableLines(rows: readonly (readonly string[])[]): string[] {
	const widths = (rows[0] ?? []).map((_cell, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0)));
	return rows.map((row) =>
		row
			.map((cell, column) => cell.padEnd(widths[column] ?? 0))
			.join("  ")
			.trimEnd(),
	);
}

/** Keeps the end, which tells one model from another. */
export function shortened(name: string, maxChars: number): string {
	return name.length > maxChars ? `…${name.slice(1 - maxChars)}` : name;
}
