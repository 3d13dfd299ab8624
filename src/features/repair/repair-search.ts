import type { Failure } from "../../core/failure/failure.ts";
import type { Target } from "../../core/target.ts";
import { nameOf } from "../../core/target.ts";
import type { Finding, Rejected } from "./diagnosis/diagnose.ts";
import { Controls } from "./diagnosis/hidden-limit.ts";
import type { ProvenRepair } from "./proven-repair.ts";
import { signatureOf } from "./proven-repair.ts";
import type { Change, Rejection } from "./repair.ts";
import { editedHistory, repairsFor, wouldChange } from "./repairs.ts";

export const MAX_NAMED_REPAIRS = 16;
/** A finding that a later diagnosis may overturn is looked into this often. */
const MAX_OPEN_FINDINGS = 3;
/** How often a request goes again unchanged: before a diagnosis, and after one that found no repair. */
const RESENDS = { first: 1, erratic: 6, nothing: 4, untakable: 1 };

/** A rejected request, with the history before any change and the words of the error. */
export type Sent = Rejected & Rejection;

/** Changes to try next: what a diagnosis found, repairs that had expired, or what the error names. */
export interface Lead {
	source: "diagnosis" | "expired" | "error";
	changes: Change[];
}

/** What has been tried on one model for one request. */
export class RepairSearch {
	/** Of the latest diagnosis, until the request changes. */
	finding: Finding | undefined;
	/** The failures of the request as it is now, since the latest diagnosis. */
	failures = 0;
	/** The failure that the latest change answered, and the one that was last diagnosed. */
	changedFor: Failure | undefined;
	diagnosed: Failure | undefined;
	/** A rejection that the request could have caused. An answer with no change shows that it was chance. */
	doubted: Failure | undefined;
	/** The request has gone on to another model or account. */
	wasLeft = false;
	controls = new Controls();
	/** A diagnosis has reached one of its bounds, which another would too. */
	isExhausted = false;
	probes = 0;
	billedChars = 0;
	/** The changes that no answer has proved yet, by their source. */
	readonly found: Change[] = [];
	#named: Change[] = [];
	#renewed: Change[] | undefined;
	#account: string | undefined;
	#namedCount = 0;
	#openFindings = 0;
	readonly #ruledOut = new Set<string>();

	get unproven(): Change[] {
		return [...(this.#renewed ?? []), ...this.found, ...this.#named];
	}

	onFailure(failure: Failure, account: string | undefined): void {
		if (account !== this.#account) this.onOtherRequest();
		this.#account = account;
		this.failures++;
		// The error came again with the expired repairs applied, so drop them.
		if (this.#renewed && this.changedFor && signatureOf(failure) === signatureOf(this.changedFor)) this.#renewed = [];
	}

	onFinding(finding: Finding, failure: Failure): void {
		this.finding = finding;
		this.diagnosed = failure;
		this.failures = 0;
		if (finding.kind === "chance" || finding.kind === "outage") this.#openFindings++;
	}

	/** A smaller request, or one on another account, may be diagnosed anew. */
	onOtherRequest(): void {
		this.finding = undefined;
		this.doubted = undefined;
		this.controls = new Controls();
		this.failures = 0;
		this.billedChars = 0;
		this.isExhausted = false;
	}

	follow({ source, changes }: Lead, failure: Failure): void {
		if (source === "diagnosis") this.found.push(...changes);
		if (source === "expired") this.#renewed = changes;
		if (source === "error") {
			this.#named = [...this.#named.filter(({ repair }) => repair !== changes[0]?.repair), ...changes];
			this.#namedCount++;
		}
		this.changedFor = failure;
		this.finding = undefined;
		this.failures = 0;
	}

	lead(failure: Failure, sent: Sent, inForce: readonly Change[], expired: readonly ProvenRepair[]): Lead | undefined {
		if (this.finding?.kind === "changes") return { source: "diagnosis", changes: this.finding.changes };
		const missed = expired.filter(
			(one) => !this.#renewed && one.sign === signatureOf(failure) && wouldChange(one, sent),
		);
		if (missed.length > 0) return { source: "expired", changes: missed };
		if (this.#namedCount >= MAX_NAMED_REPAIRS) return undefined;
		for (const { name, propose } of repairsFor(sent, failure).filter((repair) => !this.#ruledOut.has(repair.name))) {
			const tried = this.#named.find(({ repair }) => repair === name);
			const history = editedHistory([...inForce, ...this.unproven.filter((change) => change !== tried)], sent.history);
			const edit = propose?.({ ...sent, history }, tried?.edit);
			if (edit !== undefined) return { source: "error", changes: [{ repair: name, edit }] };
		}
		return undefined;
	}

	/** For an error that gives no more leads. It still names these repairs, so their changes have not helped. */
	dropNamed(failure: Failure, sent: Sent): void {
		if (this.#named.length === 0) return;
		for (const { name } of repairsFor(sent, failure))
			if (this.#named.some(({ repair }) => repair === name)) this.#ruledOut.add(name);
		this.#named = this.#named.filter(({ repair }) => !this.#ruledOut.has(repair));
	}

	/** Whether the request should go again as it is, before anything is made of its rejection. */
	isOwedResend(isErratic: boolean): boolean {
		const kind = this.finding?.kind;
		if (kind === "nothing" || kind === "untakable")
			return this.failures < (isErratic ? RESENDS.erratic : RESENDS[kind]);
		return (!kind || kind === "chance") && this.failures <= (isErratic ? RESENDS.erratic : RESENDS.first);
	}

	mayDiagnose(hasAnswered: boolean): boolean {
		if (this.isExhausted) return false;
		const kind = this.finding?.kind;
		// A key that the control request was refused for is not worth more requests.
		if (kind === "outage" && this.diagnosed?.trait === "key_rejected") return false;
		if (kind === "outage") return hasAnswered && this.failures > 0 && this.#openFindings < MAX_OPEN_FINDINGS - 1;
		return !kind || (kind === "chance" && this.#openFindings < MAX_OPEN_FINDINGS);
	}
}

/** In a `RequestState`. They are kept by model, since a change holds for each of its accounts. */
export class RepairSearches {
	readonly #byModel = new Map<string, RepairSearch>();

	on(target: Target): RepairSearch {
		const search = this.#byModel.get(nameOf(target)) ?? new RepairSearch();
		this.#byModel.set(nameOf(target), search);
		return search;
	}
}
