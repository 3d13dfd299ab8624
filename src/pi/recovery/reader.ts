import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { Failed } from "../../core/attempts.ts";
import type { ErrorReport } from "../../core/failure/evidence.ts";
import { type Failure, isAboutAccount } from "../../core/failure/failure.ts";
import { fullestWindow } from "../../core/failure/rate-headers.ts";
import { excerptOf } from "../../core/failure/redact.ts";
import type { Finding } from "../../core/guard/guards.ts";
import type { Treatment } from "../../core/repair/repairs.ts";
import { ownerOf } from "../../core/target.ts";
import { plain } from "../../report/output.ts";
import type { Incident } from "../../report/story.ts";
import type { Credentials } from "../accounts/credentials.ts";
import type { Attempt } from "../attempt/attempt.ts";
import type { Session } from "../session.ts";
import type { SessionWorld } from "./world.ts";

export const RENEWAL = "new-credential";

/** An attempt that is over. `finding` is what a guard has against the reply. */
export interface Ended {
	attempt: Attempt;
	reply: AssistantMessage;
	finding?: Finding;
	endedAtMs: number;
}

/** A failure, with all that `Attempts` and the journal need of it. */
export interface Setback extends Omit<Failed, "mayCompact">, Incident {
	/** The provider reported it, and no guard of ours. */
	isError?: boolean;
	/** The credential had been renewed for this request already. */
	wasRenewed?: boolean;
}

interface Parts {
	session: Session;
	world: SessionWorld;
	credentials: Credentials;
}

/** Names the failures of one request, and finds the quick cure for a cause that the error names. */
export class Reader {
	readonly #parts: Parts;
	readonly #treatment: Treatment;
	/** The owners whose credential we have tried to renew for this request, and whether that gave a new one. */
	readonly #renewed = new Map<string, boolean>();

	constructor(parts: Parts, treatment: Treatment) {
		this.#parts = parts;
		this.#treatment = treatment;
	}

	reset(): void {
		this.#renewed.clear();
	}

	async name({ attempt, reply, finding, endedAtMs }: Ended): Promise<Setback> {
		const { target, sentAtMs, interruption, evidence } = attempt;
		const found = interruption?.kind === "failure" ? interruption.failure : finding;
		if (found && "class" in found) {
			const isShort = found.class === "empty" || found.class === "truncated";
			const what =
				found.class === "context_overflow" ? "request was held" : `reply ${isShort ? `was ${found.class}` : "failed"}`;
			const error = `The ${what}: ${found.reason}.`;
			return { target, sentAtMs, endedAtMs, failure: found, error };
		}
		const report = found ? { ...found, provider: target.provider } : evidence.report(reply);
		const setback = await this.#named(found?.errorMessage ?? evidence.errorText(reply), report, attempt, endedAtMs);
		return { ...setback, isError: !found };
	}

	async read(ended: Ended): Promise<Setback> {
		const { attempt, reply, endedAtMs } = ended;
		const { target, evidence } = attempt;
		const setback = await this.name(ended);
		if (!setback.isError || !attempt.call) return setback;
		const remedy = this.#parts.session.settings.repair.enabled
			? this.#treatment.attempt(evidence.report(reply), setback.failure, { ...evidence, target }, endedAtMs)
			: undefined;
		return remedy || setback.failure.class !== "auth" ? { ...setback, remedy } : this.#withRenewal(setback, attempt);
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
		if (!isRenewable(setback.failure) || this.#renewed.has(owner))
			return { ...setback, wasRenewed: this.#renewed.get(owner) };
		try {
			const description = await this.#parts.credentials.renew(attempt);
			this.#renewed.set(owner, description !== undefined);
			return { ...setback, remedy: description === undefined ? undefined : { name: RENEWAL, description } };
		} catch (error) {
			// A login's host that is down is an outage, and one that refuses adds nothing to what the provider said.
			const errorMessage = (error as Error).message;
			const cause = await this.#named(errorMessage, { errorMessage }, attempt, Date.now());
			return cause.failure.class === "auth" ? { ...setback, wasRenewed: true } : cause;
		}
	}
}

/** A refresh that pi has just made in vain is not made again, and a blocked account is not helped by one. */
function isRenewable({ trait, rule, status }: Failure): boolean {
	return (status === 401 || trait === "key_rejected") && rule !== "login-refused" && !rule.includes("blocked");
}
