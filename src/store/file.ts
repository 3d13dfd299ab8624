import { existsSync, readFileSync } from "node:fs";
import { HEALTHY, type Health } from "../core/health/state.ts";
import type { HealthChange } from "../core/health/store.ts";
import { rewriteLocked } from "../locked-file.ts";
import { parseHealth, serializeHealth } from "./format.ts";
import type { Medium } from "./shared.ts";

/** After the disk has failed us, we go by memory for this long before we try it again. */
const DISK_RETRY_MS = 5 * 60_000;

/** Health in one small file. Reading takes no lock, since the file is only ever replaced whole. */
export class HealthFile implements Medium {
	readonly #path: string;
	readonly #report: (problem: string) => void;
	#lastGood: Health = HEALTHY;
	#needsRewrite = false;
	#retryAtMs = 0;
	#reported = false;

	constructor(path: string, report: (problem: string) => void) {
		this.#path = path;
		this.#report = report;
	}

	async load(): Promise<Health | undefined> {
		if (performance.now() < this.#retryAtMs) return undefined;
		const health = this.#read();
		return this.#needsRewrite ? this.commit((latest) => latest) : health;
	}

	async commit(change: HealthChange): Promise<Health | undefined> {
		if (performance.now() < this.#retryAtMs) return undefined;
		try {
			const rewrite = (): string | undefined => {
				const before = this.#read();
				this.#lastGood = change(before);
				return this.#lastGood === before && !this.#needsRewrite ? undefined : serializeHealth(this.#lastGood);
			};
			await rewriteLocked(this.#path, rewrite, { fsync: false });
			return this.#lastGood;
		} catch (error) {
			this.#retryAtMs = performance.now() + DISK_RETRY_MS;
			this.#reportOnce(`cannot be written (${(error as Error).message})`);
			return undefined;
		}
	}

	#read(): Health {
		try {
			const stored = existsSync(this.#path) ? parseHealth(readFileSync(this.#path, "utf8"), Date.now()) : undefined;
			this.#lastGood = stored?.health ?? HEALTHY;
			this.#needsRewrite = stored?.isSound === false;
		} catch (error) {
			this.#needsRewrite = true;
			this.#reportOnce(`cannot be read (${error instanceof SyntaxError ? "it is damaged" : (error as Error).message})`);
		}
		return this.#lastGood;
	}

	#reportOnce(problem: string): void {
		if (!this.#reported) this.#report(`${this.#path} ${problem}. Cooldowns and pace go on from memory.`);
		this.#reported = true;
	}
}
