export type TargetRow = [measure: string, target: string, measured: string, isMet: boolean];

export function median(values: number[]): number {
	return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? Number.NaN;
}

export function mean(values: number[]): number {
	return values.reduce((sum, value) => sum + value, 0) / values.length;
}

export function ms(value: number, digits = 0): string {
	return `${value.toFixed(digits)} ms`;
}

export function seconds(ms: number): string {
	return `${(ms / 1000).toFixed(ms < 1000 ? 2 : 1)} s`;
}

export function markdownTable([header = [], ...rows]: string[][]): string {
	return [header, header.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

/** Runs the measurements in turn, round after round, so that a slow spell of the machine falls on all alike. */
export async function interleaved(rounds: number, measurements: (() => Promise<number>)[]): Promise<number[][]> {
	const results = measurements.map((): number[] => []);
	// Round 0 warms the caches, and is not counted.
	for (let round = 0; round <= rounds; round++) {
		for (const [index, measure] of measurements.entries()) {
			const value = await measure();
			if (round > 0) results[index]?.push(value);
		}
	}
	return results;
}
