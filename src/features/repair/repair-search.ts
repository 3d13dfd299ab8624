import type { Failure } from "../../core/failure/failure.ts";
import type { Option } from "../../core/policy/options.ts";
import type { Finding, Rejected } from "./diagnosis/diagnose.ts";
import { type ProvenRepair, signatureOf } from "./proven-repair.ts";
import type { Change, Rejection } from "./repair.ts";
import { describe, editedHistory, lossOf, repairsFor, wouldChange } from "./repairs.ts";

export const MAX_NAMED_REPAIRS = 16;
/** A finding that a later diagnosis may overturn is looked into this often. */
const MAX_OPEN_FINDINGS = 3;
/** How often a request goes again unchanged: before a diagnosis, and after one that found no cure. */
const RESENDS = { first: 1, erratic: 6, nothing: 4, untakable: 1 };

/** A rejected request, with the history before any change and the words of the error. */
export type Sent = Rejected & Rejection;

function cureOption(changes: Change[], isProven = false): Option {
	const description = changes.map((change) => describe(change).description).join("; ");
	return { kind: "cure", loss: lossOf(changes), name: changes[0]?.repair, description, changes, isProven };
}

/** What has been tried on one model for one request. */
export class Case {
	/** Of the latest diagnosis, until the request changes. */
	finding: Finding | undefined;
	/** The failures of the request as it is now, since the latest diagnosis. */
	failures = 0;
	/** The failure that the latest change answered, and the one that was last diagnosed. */
	cured: Failure | undefined;
	diagnosed: Failure | undefined;
	/** A rejection that the request could have caused. An answer with no cure shows that it was chance. */
	doubted: Failure | undefined;
	/** The request has gone on to another model or account. */
	wasLeft = false;
	probes = 0;
	billedChars = 0;
	/** On trial: what the error named, what a diagnosis found, and cures that were due. */
	#named: Change[] = [];
	#found: Change[] = [];
	#renewed: Change[] | undefined;
	#account: string | undefined;
	#namedCount = 0;
	#openFindings = 0;
	readonly #spent = new Set<string>();

	get trial(): Change[] {
		return [...(this.#renewed ?? []), ...this.#found, ...this.#named];
	}

	get found(): readonly Change[] {
		return this.#found;
	}

	onFailure(failure: Failure, account: string | undefined): void {
		if (account !== this.#account) this.lookAfresh();
		this.#account = account;
		this.failures++;
		// They have not helped, so they are not what this is about.
		if (this.#renewed && this.cured && signatureOf(failure) === signatureOf(this.cured)) this.#renewed = [];
	}

	onFinding(finding: Finding, failure: Failure): void {
		[this.finding, this.diagnosed, this.failures] = [finding, failure, 0];
		if (finding.kind === "chance" || finding.kind === "outage") this.#openFindings++;
	}

	/** A smaller request, or one on another account, has probes of its own. */
	lookAfresh(): void {
		[this.finding, this.failures, this.doubted, this.billedChars] = [undefined, 0, undefined, 0];
	}

	take({ changes = [], isProven }: Option, failure: Failure): void {
		if (this.finding?.kind === "changes") this.#found.push(...changes);
		else if (isProven) this.#renewed = changes;
		else {
			this.#named = [...this.#named.filter(({ repair }) => repair !== changes[0]?.repair), ...changes];
			this.#namedCount++;
		}
		[this.cured, this.finding, this.failures] = [failure, undefined, 0];
	}

	/** What a diagnosis has found; or the cures that this request went without; or the cause that the error names. */
	cure(failure: Failure, sent: Sent, inForce: readonly Change[], due: readonly ProvenRepair[]): Option | undefined {
		if (this.finding?.kind === "changes") return cureOption(this.finding.changes);
		const missed = this.#renewed
			? []
			: due.filter((cure) => cure.sign === signatureOf(failure) && wouldChange(cure, sent));
		if (missed.length > 0) return cureOption(missed, true);
		const repairs = repairsFor(sent, failure).filter(({ name }) => !this.#spent.has(name));
		for (const { name, propose } of this.#namedCount < MAX_NAMED_REPAIRS ? repairs : []) {
			const tried = this.#named.find(({ repair }) => repair === name);
			const history = editedHistory([...inForce, ...this.trial.filter((change) => change !== tried)], sent.history);
			const edit = propose?.({ ...sent, history }, tried?.edit);
			if (edit !== undefined) return cureOption([{ repair: name, edit }]);
		}
		// The error still names them, so their trials have not helped.
		for (const { name } of repairs) if (this.#named.some(({ repair }) => repair === name)) this.#spent.add(name);
		this.#named = this.#named.filter(({ repair }) => !this.#spent.has(repair));
		return undefined;
	}

	/** Whether the request should go again as it is, before anything is made of its rejection. */
	isOwedResend(isErratic: boolean): boolean {
		const kind = this.finding?.kind;
		if (kind === "nothing" || kind === "untakable")
			return this.failures < (isErratic ? RESENDS.erratic : RESENDS[kind]);
		return (!kind || kind === "chance") && this.failures <= (isErratic ? RESENDS.erratic : RESENDS.first);
	}

	mayDiagnose(hasAnswered: boolean): boolean {
		const kind = this.finding?.kind;
		if (kind === "outage") return hasAnswered && this.failures > 0 && this.#openFindings < MAX_OPEN_FINDINGS - 1;
		return !kind || (kind === "chance" && this.#openFindings < MAX_OPEN_FINDINGS);
	}
}
