import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { Failed } from "../../core/attempts.ts";
import type { ErrorReport } from "../../core/failure/evidence.ts";
import { type Failure, isAboutAccount } from "../../core/failure/failure.ts";
import { fullestWindow } from "../../core/failure/rate-headers.ts";
import { excerptOf } from "../../core/failure/redact.ts";
import type { Finding } from "../../core/guard/guards.ts";
import type { Treatment } from "../../core/repair/repairs.ts";
import { ownerOf } from "../../core/target.ts";
import type { Incident } from "../../report/journal.ts";
import { plain } from "../../report/output.ts";
import type { Credentials } from "../accounts/credentials.ts";
import type { Attempt } from "../attempt/attempt.ts";
import type { Session } from "../session.ts";
import type { SessionWorld } from "./world.ts";

/** An attempt that is over. `finding` is what a guard has against the reply. */
export interface Ended {
	attempt: Attempt;
	reply: AssistantMessage;
	finding?: Finding;
	endedAtMs: number;
}

/** A failure, with all that `Attempts` and the journal need of it. */
export type Setback = Omit<Failed, "mayCompact"> & Incident;

interface Parts {
	session: Session;
	world: SessionWorld;
	credentials: Credentials;
}

/** Names the failures of one request, and finds the quick cure for a cause that the error names. */
export class Reader {
	readonly #parts: Parts;
	readonly #treatment: Treatment;
	/** The owners whose credential has been renewed for this request. */
	readonly #renewed = new Set<string>();

	constructor(parts: Parts, treatment: Treatment) {
		this.#parts = parts;
		this.#treatment = treatment;
	}

	reset(): void {
		this.#renewed.clear();
	}

	async read({ attempt, reply, finding, endedAtMs }: Ended): Promise<Setback> {
		const { session } = this.#parts;
		const { target, sentAtMs, interruption, evidence } = attempt;
		const found = interruption?.kind === "failure" ? interruption.failure : finding;
		if (found && "class" in found) {
			const isShort = found.class === "empty" || found.class === "truncated";
			const error = `The reply ${isShort ? `was ${found.class}` : "failed"}: ${found.reason}.`;
			return { target, sentAtMs, endedAtMs, failure: found, error };
		}
		const report = found ? { ...found, provider: target.provider } : evidence.report(reply);
		const setback = await this.#named(found?.errorMessage ?? evidence.errorText(reply), report, attempt, endedAtMs);
		if (found || !attempt.call) return setback;
		if (setback.failure.class === "auth") return this.#withRenewal(setback, attempt);
		if (!session.settings.repair.enabled) return setback;
		return { ...setback, remedy: this.#treatment.attempt(report, setback.failure, { ...evidence, target }, endedAtMs) };
	}

	async #named(text: string, report: ErrorReport, attempt: Attempt, endedAtMs: number): Promise<Setback> {
		const { session, world, credentials } = this.#parts;
		const { target, sentAtMs, evidence } = attempt;
		const failure = world.classify(report, endedAtMs);
		const hasWindow = session.settings.accounts[target.provider] && isAboutAccount(failure.class);
		const planWindow = hasWindow ? fullestWindow(evidence.headers, endedAtMs) : undefined;
		const credential = await credentials.blamedBy(failure, attempt);
		const secrets = attempt.call ? evidence.secrets : await credentials.secretsOf(target);
		return { target, sentAtMs, endedAtMs, failure, error: plain(excerptOf(text, secrets)), credential, planWindow };
	}

	async #withRenewal(setback: Setback, attempt: Attempt): Promise<Setback> {
		const owner = ownerOf(attempt.target);
		if (!isRenewable(setback.failure) || this.#renewed.has(owner)) return setback;
		try {
			const description = await this.#parts.credentials.renew(attempt);
			this.#renewed.add(owner);
			return { ...setback, remedy: description === undefined ? undefined : { name: "new-credential", description } };
		} catch (error) {
			// A login's host that is down is an outage, and one that refuses adds nothing to what the provider said.
			const errorMessage = (error as Error).message;
			const cause = await this.#named(errorMessage, { errorMessage }, attempt, Date.now());
			return cause.failure.class === "auth" ? setback : cause;
		}
	}
}

/** A refresh that pi has just made in vain is not made again, and a blocked account is not helped by one. */
function isRenewable({ trait, rule, status }: Failure): boolean {
	return (status === 401 || trait === "key_rejected") && rule !== "login-refused" && !rule.includes("blocked");
}
