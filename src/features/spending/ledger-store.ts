// Version 1 of the ledger; see docs/formats.md. It is kept apart from health, which is safe to delete.
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { hostname } from "node:os";
import { isDeepStrictEqual } from "node:util";
import { fingerprint } from "../../core/failure/redact.ts";
import { rewriteLocked } from "../../locked-file.ts";
import type { Server } from "../../store/valkey.ts";
import { type Ledger, merged, type Sightings, sightingsIn, spentInDayUsd, withSpending } from "./ledger.ts";

export const LEDGER_KEY = "pi-resilience:v1:spend";
const VERSION = 1;

export interface StoredLedger {
	/** Only in the file. With the host's name it makes this machine's id, so that clones of one disk differ. */
	seed?: string;
	machines: Ledger;
	/** Only in the file. */
	seen?: Sightings;
}

function parsed(text: string): StoredLedger {
	const { version, seed, machines, seen } = JSON.parse(text);
	const sums: unknown[] = Object.values(machines).flatMap((slots) => Object.values(slots as object));
	if (version !== VERSION || !sums.every((micros) => Number.isFinite(micros))) throw new SyntaxError();
	return { seed, machines, seen };
}

const serialized = (stored: StoredLedger): string => `${JSON.stringify({ version: VERSION, ...stored })}\n`;

/** The machine's file has its own spending, and the last that it knew of the others'. A server joins the machines. */
export class LedgerStore {
	spentInDayUsd = 0;
	/** Why the sum is not known. */
	problem: string | undefined;
	isServerAway = false;
	/** The path of the file, or what stands in its place. */
	readonly #place: string | StoredLedger;
	readonly #server: Server | undefined;
	/** What the file has not taken yet. */
	#unwrittenUsd = 0;
	/** A ledger that only reads would let every new process spend its first request. */
	#hasWritten = false;
	#work: Promise<void> = Promise.resolve();

	constructor(place: string | StoredLedger, server?: Server) {
		this.#place = place;
		this.#server = server;
	}

	/** Resolves once the file has it, and the server if that answers. It never rejects. */
	add(usd: number): Promise<void> {
		this.#unwrittenUsd += usd;
		return this.refresh();
	}

	/** Before a request: it also proves that the file can be written. */
	refresh(): Promise<void> {
		return this.#queue(!this.#hasWritten);
	}

	/** For a command that only shows the sum. */
	look(): Promise<void> {
		return this.#queue(false);
	}

	#queue(mustWrite: boolean): Promise<void> {
		this.#work = this.#work.then(async () => {
			try {
				await this.#sync(mustWrite);
				this.problem = undefined;
			} catch (error) {
				const isDamaged = error instanceof SyntaxError || error instanceof TypeError;
				this.problem = `${this.#place} ${isDamaged ? "is damaged; delete it to count anew" : `cannot be used: ${(error as Error).message}`}`;
			}
		});
		return this.#work;
	}

	async #sync(mustWrite: boolean): Promise<void> {
		const usd = this.#unwrittenUsd;
		let own =
			usd > 0 || mustWrite
				? await this.#rewrite((ledger, machine) => (usd > 0 ? withSpending(ledger, machine, usd, Date.now()) : ledger))
				: this.#read();
		this.#unwrittenUsd -= usd;
		const current = merged(own.machines, {}, Date.now());
		const shared = (await this.#exchange(current)) ?? current;
		const isSeen = isDeepStrictEqual(sightingsIn(current, own.seen ?? {}, Date.now()), own.seen ?? {});
		if (!isSeen || !isDeepStrictEqual(shared, current))
			own = await this.#rewrite((ledger) => merged(ledger, shared, Date.now()));
		this.spentInDayUsd = spentInDayUsd(own.machines, Date.now(), own.seen);
	}

	async #exchange(own: Ledger): Promise<Ledger | undefined> {
		if (!this.#server) return undefined;
		const heldIn = (text: string): Ledger => {
			try {
				return merged(parsed(text).machines, {}, Date.now());
			} catch {
				// It is not there yet, or is damaged. Each machine brings back what it knows.
				return {};
			}
		};
		const withOwn = (text: string): Ledger => merged(heldIn(text), own, Date.now());
		let text = await this.#server.read(LEDGER_KEY);
		if (text !== undefined && !isDeepStrictEqual(withOwn(text), heldIn(text))) {
			text = await this.#server.update(LEDGER_KEY, (latest) => serialized({ machines: withOwn(latest) }));
		}
		this.isServerAway = text === undefined;
		return text === undefined ? undefined : withOwn(text);
	}

	#read(): StoredLedger {
		const place = this.#place;
		if (typeof place !== "string") return place;
		return existsSync(place) ? parsed(readFileSync(place, "utf8")) : { machines: {} };
	}

	async #rewrite(change: (ledger: Ledger, machine: string) => Ledger): Promise<StoredLedger> {
		let stored: StoredLedger = { machines: {} };
		const rewrite = (): string => {
			const { seed = randomUUID(), machines: before, seen: earlier = {} } = this.#read();
			const machines = change(before, fingerprint(hostname() + seed));
			const seen = sightingsIn(machines, earlier, Date.now());
			stored = { seed, machines, seen: Object.keys(seen).length > 0 ? seen : undefined };
			return serialized(stored);
		};
		if (typeof this.#place === "string") await rewriteLocked(this.#place, rewrite, { fsync: true });
		else Object.assign(this.#place, parsed(rewrite()));
		this.#hasWritten = true;
		return stored;
	}
}
