import type { Failure } from "../../core/failure/failure.ts";
import { type Health, withRow } from "../../core/health/state.ts";
import type { HealthStore } from "../../core/health/store.ts";
import { nameOf, type Target } from "../../core/target.ts";
import {
	idOf,
	isExpired,
	isShareable,
	LONGEST_TTL_MS,
	type ProvenRepair,
	signatureOf,
	ttlMs,
} from "./proven-repair.ts";
import type { Change } from "./repair.ts";
import { lossOf, repairOf } from "./repairs.ts";

/** ProvenRepairs that fall due together are all renewed if one is still needed, so their next terms differ by this share. */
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
	save(cure: ProvenRepair): void;
}

/** The cures of one session, and those that others have shared. */
export class ProvenRepairs {
	readonly #host: RepairHost;
	readonly #own = new Map<string, ProvenRepair>();

	constructor(host: RepairHost, saved: readonly ProvenRepair[] = []) {
		this.#host = host;
		for (const cure of saved) this.#own.set(idOf(cure), cure);
	}

	/** Those in force, and those that are due, whatever they are for. */
	all(): ProvenRepair[] {
		return this.#withOwn(Object.values(this.#host.store.latest.cures));
	}

	of(target: Target): ProvenRepair[] {
		const shared = Object.values(this.#host.store.latest.cures).filter((cure) => this.#binds(cure, target));
		return this.#withOwn(shared).filter(
			({ scope, endpoint = "" }) =>
				[target.provider, nameOf(target)].includes(scope) &&
				this.#host.endpointOf(target).join("").startsWith(endpoint),
		);
	}

	/** Whether it costs this session quality on another session's word. */
	isBorrowed(cure: ProvenRepair): boolean {
		return lossOf([cure]) === "quality" && !this.#own.has(idOf(cure));
	}

	inForce(target: Target): ProvenRepair[] {
		return this.of(target).filter((cure) => !isExpired(cure, this.#host.now()));
	}

	/** Starts a term for each. Returns those that are news. `diagnosed` are the changes that a diagnosis has found. */
	async keep(
		target: Target,
		changes: readonly Change[],
		cured: Failure,
		diagnosed: readonly Change[] = [],
	): Promise<ProvenRepair[]> {
		const [address, limits] = this.#host.endpointOf(target);
		const [known, sinceMs] = [this.of(target), this.#host.now()];
		const news: ProvenRepair[] = [];
		let renewed = 0;
		for (const { repair, edit } of changes) {
			const isOfModel = repairOf({ repair, edit })?.scope === "model";
			const placed = {
				repair,
				edit,
				scope: isOfModel ? nameOf(target) : target.provider,
				endpoint: isOfModel ? address + limits : address,
			};
			const earlier = known.find((cure) => idOf(cure) === idOf(placed));
			const strikes = earlier ? earlier.strikes + Number(isExpired(earlier, sinceMs)) : 1;
			const lastsMs = ttlMs(placed, strikes, cured.status);
			if (lastsMs === 0) continue;
			const stretchedMs = Math.min(LONGEST_TTL_MS, lastsMs * (1 + (earlier ? STAGGER * renewed++ : 0)));
			const untilMs = Number.isFinite(lastsMs) ? sinceMs + stretchedMs : undefined;
			const cure = { ...placed, sinceMs, untilMs, strikes, sign: signatureOf(cured) };
			if (!earlier) news.push(cure);
			const isProven = strikes > 1 || diagnosed.some((change) => change.edit === edit);
			await this.#write(await this.#withReach(cure, target, isProven));
		}
		return news;
	}

	/** This rejection also comes by chance, so a cure for it that no retest has borne out is due at once. */
	async doubt(target: Target, rejection: Failure): Promise<void> {
		const nowMs = this.#host.now();
		const unsure = this.inForce(target).filter(({ sign, strikes }) => sign === signatureOf(rejection) && strikes === 1);
		if (rejection.class === "content_policy") return;
		for (const cure of unsure) await this.#write({ ...cure, sinceMs: nowMs, untilMs: nowMs });
	}

	async end(cures: readonly ProvenRepair[]): Promise<void> {
		const nowMs = this.#host.now();
		for (const cure of cures) await this.#write({ ...cure, sinceMs: nowMs, untilMs: nowMs, strikes: 0 });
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

	#withOwn(shared: ProvenRepair[]): ProvenRepair[] {
		const newer = shared.filter((cure) => cure.sinceMs > (this.#own.get(idOf(cure))?.sinceMs ?? -1));
		const byId = new Map([...this.#own, ...newer.map((cure) => [idOf(cure), cure] as const)]);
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

	/** A cure that loses quality reaches other sessions once its cause has shown twice, and only on the same credential. */
	async #withReach(cure: ProvenRepair, target: Target, isProven: boolean): Promise<ProvenRepair> {
		const { store } = this.#host;
		const credential = this.#host.credentialOf(target);
		if (!credential || !isShareable(cure) || lossOf([cure]) === "none") return cure;
		const shared = { ...cure, credential, schemas: this.#schemasIn(cure) };
		const key = rowKeyOf(shared);
		const isSecondSession = key in (await store.snapshot()).sightings && !this.#own.has(idOf(cure));
		if (isProven || isSecondSession) return shared;
		const sighting = { sinceMs: cure.sinceMs, untilMs: cure.sinceMs + REJECTION_MEMORY_MS };
		await store.report((health) => withRow(health, "sightings", key, sighting));
		return cure;
	}

	async #write(cure: ProvenRepair): Promise<void> {
		const { store } = this.#host;
		this.#own.set(idOf(cure), cure);
		this.#host.save(cure);
		const isEndOfShared = isExpired(cure, this.#host.now()) && rowKeyOf(cure) in store.latest.cures;
		const isForAll = isShareable(cure) && (lossOf([cure]) === "none" || cure.credential || isEndOfShared);
		if (isForAll) await store.report((health) => withRow(health, "cures", rowKeyOf(cure), cure));
	}
}

function rowKeyOf(cure: ProvenRepair): string {
	return [idOf(cure), cure.credential, cure.schemas].filter(Boolean).join("#");
}
