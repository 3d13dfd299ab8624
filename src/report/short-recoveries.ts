import { duration, plural } from "./phrases.ts";
import type { RequestLog } from "./request-log.ts";

const MAX_DETAILS = 10;

/** The recoveries of one prompt that were too short for a line each. */
export class ShortRecoveries {
	readonly #summaries: string[] = [];
	readonly #causes = new Set<string>();
	readonly #details = new Set<string>();
	#waitedMs = 0;

	add(log: RequestLog, summary: string, providerName: (provider: string) => string): void {
		this.#summaries.push(summary);
		this.#waitedMs += log.totalWaitedMs;
		for (const cause of log.causes(providerName)) this.#causes.add(cause);
		for (const detail of [...log.details, ...log.repairs]) this.#details.add(detail);
	}

	recap(): { line: string; details: string[] } | undefined {
		const count = this.#summaries.length;
		if (count === 0) return undefined;
		const waited = this.#waitedMs >= 100 ? `, ${duration(this.#waitedMs)} waited` : "";
		const several = `Recovered ${plural(count, "time")}${waited}: ${[...this.#causes].join(", ")}`;
		return { line: `↻ ${count > 1 ? several : this.#summaries[0]}`, details: [...this.#details].slice(-MAX_DETAILS) };
	}
}
