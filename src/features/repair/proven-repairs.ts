import type { Failure } from "../../core/failure/failure.ts";
import { type Health, LONGEST_TTL_MS, withRow } from "../../core/health/state.ts";
import type { HealthStore } from "../../core/health/store.ts";
import { nameOf, type Target } from "../../core/target.ts";
import { idOf, isExpired, isShareable, isSoundRow, type ProvenRepair, signatureOf, ttlMs } from "./proven-repair.ts";
import type { Change } from "./repair.ts";
import { lossOf, repairOf } from "./repairs.ts";

/** Repairs that expire together are all renewed if one is still needed, so their next lifetimes differ by this share. */
const STAGGER = 0.25;
const REJECTION_MEMORY_MS = 24 * 3_600_000;
/** After a diagnosis that did not win the work back, the next rejections go straight to the chain. */
const DIAGNOSIS_MEMORY_MS = 3_600_000;

export interface RepairHost {
	store: HealthStore;
	now(): number;
	/** Fingerprints of the address and protocol, and of the model's listed limits. */
	endpointOf(target: Target): [address: string, limits: string];
	/** The fingerprint of the credential that the latest request to the target carried, if it is a lasting one. */
	credentialOf(target: Target): string | undefined;
	/** The fingerprint of these tools' schemas. */
	schemasOf(tools: readonly string[]): string;
	/** Keeps it with the session. */
	save(proven: ProvenRepair): void;
}

/** The proven repairs of one session, and those that others have shared. */
export class ProvenRepairs {
	readonly #host: RepairHost;
	readonly #own = new Map<string, ProvenRepair>();

	constructor(host: RepairHost, saved: readonly ProvenRepair[] = []) {
		this.#host = host;
		for (const proven of saved) this.#own.set(idOf(proven), proven);
	}

	/** Those in force, and those that have expired, whatever they are for. */
	all(): ProvenRepair[] {
		return this.#withOwn(this.#shared());
	}

	of(target: Target): ProvenRepair[] {
		const shared = this.#shared().filter((proven) => this.#binds(proven, target));
		return this.#withOwn(shared).filter(
			({ scope, endpoint = "" }) =>
				[target.provider, nameOf(target)].includes(scope) &&
				this.#host.endpointOf(target).join("").startsWith(endpoint),
		);
	}

	/** Whether it costs this session quality on another session's word. */
	isBorrowed(proven: ProvenRepair): boolean {
		return lossOf([proven]) === "quality" && !this.#own.has(idOf(proven));
	}

	inForce(target: Target): ProvenRepair[] {
		return this.of(target).filter((proven) => !isExpired(proven, this.#host.now()));
	}

	expired(target: Target): ProvenRepair[] {
		return this.of(target).filter((proven) => isExpired(proven, this.#host.now()));
	}

	/** Puts each in force. Returns those that are news. `diagnosed` are the changes that a diagnosis has found. */
	async keep(
		target: Target,
		changes: readonly Change[],
		answered: Failure,
		diagnosed: readonly Change[] = [],
	): Promise<ProvenRepair[]> {
		const known = this.of(target);
		const sinceMs = this.#host.now();
		const news: ProvenRepair[] = [];
		let renewed = 0;
		for (const change of changes) {
			const placed = this.#placed(change, target);
			const earlier = known.find((proven) => idOf(proven) === idOf(placed));
			const strikes = earlier ? earlier.strikes + Number(isExpired(earlier, sinceMs)) : 1;
			const lastsMs = ttlMs(placed, strikes, answered.status);
			if (lastsMs === 0) continue;
			const stretch = earlier ? 1 + STAGGER * renewed++ : 1;
			const untilMs = Number.isFinite(lastsMs) ? sinceMs + Math.min(LONGEST_TTL_MS, lastsMs * stretch) : undefined;
			const proven = { ...placed, sinceMs, untilMs, strikes, sign: signatureOf(answered) };
			if (!earlier) news.push(proven);
			await this.#write(await this.#withReach(proven, target, strikes > 1 || diagnosed.includes(change)));
		}
		return news;
	}

	/** This rejection also comes by chance, so a repair for it that no retest has borne out expires at once. */
	async doubt(target: Target, rejection: Failure): Promise<void> {
		const nowMs = this.#host.now();
		const unsure = this.inForce(target).filter(({ sign, strikes }) => sign === signatureOf(rejection) && strikes === 1);
		if (rejection.class === "content_policy") return;
		for (const proven of unsure) await this.#write({ ...proven, sinceMs: nowMs, untilMs: nowMs });
	}

	async end(repairs: readonly ProvenRepair[]): Promise<void> {
		const nowMs = this.#host.now();
		for (const proven of repairs) await this.#write({ ...proven, sinceMs: nowMs, untilMs: nowMs, strikes: 0 });
	}

	/** Whether some session has left the target over a rejection, and none has looked for the cause since. */
	awaitsDiagnosis(target: Target): boolean {
		return this.#rejectionOf(this.#host.store.latest, target)?.isDiagnosed === false;
	}

	noteLeft(target: Target, isDiagnosed: boolean): Promise<void> {
		const sinceMs = this.#host.now();
		const row = { sinceMs, untilMs: sinceMs + (isDiagnosed ? DIAGNOSIS_MEMORY_MS : REJECTION_MEMORY_MS), isDiagnosed };
		const key = this.#keyOf(target);
		return this.#host.store.report((health) =>
			this.#rejectionOf(health, target)?.isDiagnosed ? health : withRow(health, "rejections", key, row),
		);
	}

	#rejectionOf({ rejections }: Health, target: Target): Health["rejections"][string] | undefined {
		const row = rejections[this.#keyOf(target)];
		return row && row.untilMs > this.#host.now() ? row : undefined;
	}

	#keyOf(target: Target): string {
		return `${nameOf(target)}#${this.#host.endpointOf(target).join("")}`;
	}

	#placed(change: Change, target: Target): Pick<ProvenRepair, "repair" | "edit" | "scope" | "endpoint"> {
		const { repair, edit } = change;
		const [address, limits] = this.#host.endpointOf(target);
		if (repairOf(change)?.scope === "model") return { repair, edit, scope: nameOf(target), endpoint: address + limits };
		return { repair, edit, scope: target.provider, endpoint: address };
	}

	#shared(): ProvenRepair[] {
		return Object.values(this.#host.store.latest.cures).filter(isSoundRow);
	}

	#withOwn(shared: ProvenRepair[]): ProvenRepair[] {
		const newer = shared.filter((proven) => proven.sinceMs > (this.#own.get(idOf(proven))?.sinceMs ?? -1));
		const byId = new Map([...this.#own, ...newer.map((proven) => [idOf(proven), proven] as const)]);
		return [...byId.values()].filter(({ strikes }) => strikes > 0);
	}

	#binds(shared: ProvenRepair, target: Target): boolean {
		if (lossOf([shared]) === "none") return true;
		// Version 0.4.0 shared these with no credential.
		if (!shared.credential) return !isExpired(shared, this.#host.now());
		return shared.credential === this.#host.credentialOf(target) && shared.schemas === this.#schemasIn(shared);
	}

	#schemasIn(change: Change): string | undefined {
		const tools = repairOf(change)?.toolsIn?.(change.edit);
		return tools && this.#host.schemasOf(tools);
	}

	/** A repair that loses quality reaches other sessions once its cause has shown twice, and only on the same credential. */
	async #withReach(proven: ProvenRepair, target: Target, isProven: boolean): Promise<ProvenRepair> {
		const { store } = this.#host;
		const credential = this.#host.credentialOf(target);
		if (!credential || !isShareable(proven) || lossOf([proven]) === "none") return proven;
		const shared = { ...proven, credential, schemas: this.#schemasIn(proven) };
		const key = rowKeyOf(shared);
		const isSecondSession = key in (await store.snapshot()).sightings && !this.#own.has(idOf(proven));
		if (isProven || isSecondSession) return shared;
		const sighting = { sinceMs: proven.sinceMs, untilMs: proven.sinceMs + REJECTION_MEMORY_MS };
		await store.report((health) => withRow(health, "sightings", key, sighting));
		return proven;
	}

	async #write(proven: ProvenRepair): Promise<void> {
		const { store } = this.#host;
		this.#own.set(idOf(proven), proven);
		this.#host.save(proven);
		const isEndOfShared = isExpired(proven, this.#host.now()) && rowKeyOf(proven) in store.latest.cures;
		const isForAll = isShareable(proven) && (lossOf([proven]) === "none" || proven.credential || isEndOfShared);
		if (isForAll) await store.report((health) => withRow(health, "cures", rowKeyOf(proven), proven));
	}
}

function rowKeyOf(proven: ProvenRepair): string {
	return [idOf(proven), proven.credential, proven.schemas].filter(Boolean).join("#");
}
