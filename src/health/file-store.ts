import { existsSync, readFileSync } from "node:fs";
import { setImmediate as nextTick } from "node:timers/promises";
import { rewriteLocked } from "../locked-file.ts";
import { parseHealth, prune, serializeHealth } from "./format.ts";
import { HEALTHY, type Health, type HealthChange, type HealthStore } from "./state.ts";

/** After the disk has failed us, we go by memory for this long before we try it again. */
const DISK_RETRY_MS = 5 * 60_000;

/** Passing the gate asks several questions at once, and one look at the disk answers them all. */
const FRESH_MS = 2;

/** Health shared through one small file. Reading takes no lock, since the file is only ever replaced whole. */
export class FileHealthStore implements HealthStore {
	readonly #path: string;
	readonly #report: (problem: string) => void;
	readonly #unwritten: HealthChange[] = [];
	#known: Health = HEALTHY;
	#writing: Promise<void> = Promise.resolve();
	#loadedAtMs = Number.NEGATIVE_INFINITY;
	#diskRetryAtMs = 0;
	#reported = false;

	constructor(path: string, report: (problem: string) => void) {
		this.#path = path;
		this.#report = report;
	}

	read(): Health {
		if (performance.now() - this.#loadedAtMs > FRESH_MS) this.#load();
		return this.#unwritten.reduce((health, change) => change(health), this.#known);
	}

	update(change: HealthChange): Promise<void> {
		this.#unwritten.push(change);
		// A tick later, so that a request which is ready to go is sent first.
		this.#writing = this.#writing.then(() => nextTick()).then(() => this.#write(change));
		return this.#writing;
	}

	flush(): Promise<void> {
		return this.#writing;
	}

	#usesDisk(): boolean {
		return performance.now() >= this.#diskRetryAtMs;
	}

	#load(): Health {
		try {
			if (this.#usesDisk()) {
				this.#known = existsSync(this.#path) ? parseHealth(readFileSync(this.#path, "utf8")) : HEALTHY;
			}
		} catch (error) {
			this.#reportOnce(
				`cannot be read (${(error as Error).name === "SyntaxError" ? "it is damaged" : (error as Error).message})`,
			);
		}
		if (this.#known !== HEALTHY) this.#known = prune(this.#known, Date.now());
		this.#loadedAtMs = performance.now();
		return this.#known;
	}

	async #write(change: HealthChange): Promise<void> {
		let applied = false;
		const apply = (): string | undefined => {
			const before = this.#load();
			this.#known = change(before);
			this.#unwritten.shift();
			applied = true;
			return this.#known === before ? undefined : serializeHealth(this.#known);
		};
		try {
			if (this.#usesDisk()) await rewriteLocked(this.#path, apply, { fsync: false });
		} catch (error) {
			this.#diskRetryAtMs = performance.now() + DISK_RETRY_MS;
			this.#reportOnce(`cannot be written (${(error as Error).message})`);
		}
		if (!applied) apply();
	}

	#reportOnce(problem: string): void {
		if (!this.#reported) this.#report(`${this.#path} ${problem}. Cooldowns and pace go on from memory.`);
		this.#reported = true;
	}
}
