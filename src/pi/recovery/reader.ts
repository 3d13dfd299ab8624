import type { Means } from "../../core/episode.ts";
import { type ErrorReport, gatherEvidence } from "../../core/failure/evidence.ts";
import { type Failure, isAboutAccount } from "../../core/failure/failure.ts";
import { fullestWindow } from "../../core/failure/rate-headers.ts";
import { excerptOf } from "../../core/failure/redact.ts";
import type { Incident } from "../../core/incident.ts";
import { ownerOf } from "../../core/target.ts";
import type { Sent } from "../../features/repair/repair-search.ts";
import { plain } from "../../report/output.ts";
import type { Credentials } from "../accounts/credentials.ts";
import type { Attempt, Ended } from "../attempt/attempt.ts";
import { largestAnsweredTokens } from "../models/conversation-size.ts";
import type { Session } from "../session.ts";
import type { SessionWorld } from "./world.ts";

interface Parts {
	session: Session;
	world: SessionWorld;
	credentials: Credentials;
}

/** Turns the failed attempts at one request into what an episode goes by. */
export class Reader {
	readonly #parts: Parts;
	/** The owners whose credential we have tried to renew for this request, and whether that gave a new one. */
	readonly #renewed = new Map<string, boolean>();

	constructor(parts: Parts) {
		this.#parts = parts;
	}

	async incidentOf({ attempt, reply, objection, endedAtMs }: Ended): Promise<Incident> {
		const { target, sentAtMs, interruption, evidence } = attempt;
		const found = interruption?.kind === "failure" ? interruption.failure : objection;
		this.#parts.credentials.lookAtLogins();
		if (found && "class" in found) {
			const isShort = found.class === "empty" || found.class === "truncated";
			const what =
				found.trait === "outgrown" ? "request was held" : `reply ${isShort ? `was ${found.class}` : "failed"}`;
			return { target, sentAtMs, endedAtMs, failure: found, error: `The ${what}: ${found.reason}.` };
		}
		const report = found ? { ...found, provider: target.provider } : evidence.report(reply);
		return this.#named(found?.errorMessage ?? evidence.errorText(reply), report, attempt, endedAtMs);
	}

	/** The request as it left, if it went through us and may be repaired. Only a provider's own error has words. */
	sentIn({ attempt, reply, objection }: Ended): Sent | undefined {
		const { session } = this.#parts;
		const { target, evidence, call, interruption } = attempt;
		if (!call || !session.settings.repair.enabled) return undefined;
		const { text, words, status } = gatherEvidence(objection || interruption ? {} : evidence.report(reply), 0);
		const { history, payload, foreign, api, effort } = evidence;
		const size = attempt.size();
		const isLargest = size.counted + size.uncounted > largestAnsweredTokens(session.ctx, target);
		return { text, words, status, provider: target.provider, history, payload, foreign, api, effort, size, isLargest };
	}

	async renew(incident: Incident, attempt: Attempt): ReturnType<NonNullable<Means["renew"]>> {
		const owner = ownerOf(attempt.target);
		if (!attempt.call || !isRenewable(incident.failure) || this.#renewed.has(owner))
			return { incident, wasRenewed: this.#renewed.get(owner) };
		try {
			const description = await this.#parts.credentials.renew(attempt);
			this.#renewed.set(owner, description !== undefined);
			return {
				incident,
				option: description ? { kind: "renew", loss: "none", name: "new-credential", description } : undefined,
			};
		} catch (error) {
			// A login's host that is down is an outage, and one that refuses adds nothing to what the provider said.
			const errorMessage = (error as Error).message;
			const cause = await this.#named(errorMessage, { errorMessage }, attempt, Date.now());
			if (cause.failure.class !== "auth") return { incident: cause };
			this.#renewed.set(owner, true);
			return { incident, wasRenewed: true };
		}
	}

	async #named(text: string, report: ErrorReport, attempt: Attempt, endedAtMs: number): Promise<Incident> {
		const { session, world, credentials } = this.#parts;
		const { target, sentAtMs, evidence } = attempt;
		const failure = world.classify(report, endedAtMs);
		const hasWindow = session.settings.accounts[target.provider] && isAboutAccount(failure.class);
		const planWindow = hasWindow ? fullestWindow(evidence.headers, endedAtMs) : undefined;
		const credential = await credentials.blamedBy(failure, attempt);
		const secrets = attempt.call ? evidence.secrets : await credentials.secretsOf(target);
		return { target, sentAtMs, endedAtMs, failure, error: plain(excerptOf(text, secrets)), credential, planWindow };
	}
}

/** A refresh that pi has just made in vain is not made again, and a blocked account is not helped by one. */
function isRenewable({ trait, isLockedOut, status }: Failure): boolean {
	return (status === 401 || trait === "key_rejected") && !isLockedOut;
}
