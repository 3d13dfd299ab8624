import { classify } from "../../core/failure/classify.ts";
import type { ErrorReport } from "../../core/failure/evidence.ts";
import type { Failure } from "../../core/failure/failure.ts";
import { excerptOf } from "../../core/failure/redact.ts";
import { UserPatterns } from "../../core/failure/user-patterns.ts";
import type { Incident } from "../../core/incident.ts";
import { plain } from "../../report/output.ts";
import type { Credentials } from "../accounts/credentials.ts";
import type { Attempt, Ended } from "../attempt/attempt.ts";
import type { Session } from "../session.ts";
import { piReading } from "../transcript/replacements.ts";

/** Turns an attempt that has failed into an incident. */
export class Reader {
	readonly #session: Session;
	readonly #credentials: Credentials;
	#patterns: UserPatterns | undefined;

	constructor(session: Session, credentials: Credentials) {
		this.#session = session;
		this.#credentials = credentials;
	}

	classify(report: ErrorReport, nowMs: number): Failure {
		const { settings, output } = this.#session;
		if (this.#patterns?.sources !== settings.retry.patterns)
			this.#patterns = new UserPatterns(settings.retry.patterns, (problem) => output.warnOnce(problem));
		return classify(report, nowMs, piReading, this.#patterns);
	}

	async incidentOf({ attempt, reply, objection, endedAtMs }: Ended): Promise<Incident> {
		const { target, sentAtMs, interruption, evidence } = attempt;
		const found = interruption?.kind === "failure" ? interruption.failure : objection;
		this.#credentials.lookAtLogins();
		if (!found) return this.fromError(evidence.errorText(reply), evidence.report(reply), attempt, endedAtMs);
		if ("class" in found) return { target, sentAtMs, endedAtMs, failure: found, error: inWords(found) };
		return this.fromError(found.errorMessage, { ...found, provider: target.provider }, attempt, endedAtMs);
	}

	/** `text` is what the user is shown, and `report` all that the error is classified by. */
	async fromError(text: string, report: ErrorReport, attempt: Attempt, endedAtMs: number): Promise<Incident> {
		const { target, sentAtMs, evidence } = attempt;
		const failure = this.classify(report, endedAtMs);
		const credential = await this.#credentials.blamedBy(failure, attempt);
		const secrets = attempt.call ? evidence.secrets : await this.#credentials.secretsOf(target);
		return { target, sentAtMs, endedAtMs, failure, error: plain(excerptOf(text, secrets)), credential };
	}
}

/** For a failure that we have found, and for which no provider has given words. */
function inWords({ class: failureClass, trait, reason }: Failure): string {
	if (trait === "outgrown") return `The request was held: ${reason}.`;
	const isShort = failureClass === "empty" || failureClass === "truncated";
	return `The reply ${isShort ? `was ${failureClass}` : "failed"}: ${reason}.`;
}
