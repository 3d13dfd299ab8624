import type { Failure } from "../../core/failure/failure.ts";
import type { Incident } from "../../core/incident.ts";
import type { Applied, Proposal } from "../../core/policy/proposal.ts";
import type { Remedy, RemedyContext } from "../../core/ports.ts";
import { ownerOf } from "../../core/target.ts";
import type { Attempt } from "../../pi/attempt/attempt.ts";
import type { Exchange, Feature } from "../../pi/feature.ts";
import type { Reader } from "../../pi/recovery/reader.ts";
import type { Services } from "../../pi/services.ts";
import { Renewal } from "./renewal.ts";

/** In a `RequestState`: how each owner's one renewal went. */
class Renewals {
	readonly byOwner = new Map<string, { result: "new" | "same" | "refused"; description: string }>();
}

/** Renews a login, or runs a key's command again, when the provider refuses the credential. */
export class CredentialsFeature implements Feature {
	readonly remedy: Remedy<Exchange> = {
		explain(incident, { request, hasAnswered }) {
			const renewal = request.stateOf(Renewals).byOwner.get(ownerOf(incident.target));
			// For a login that has never worked, the renewal was the only experiment worth making.
			const isSettled = incident.failure.class === "auth" && renewal && renewal.result !== "same" && !hasAnswered();
			return isSettled ? { ...incident, isCauseKnown: true } : incident;
		},
		propose: (incident, context) => this.#propose(incident, context),
		onAnswer({ target }, { attempt, request }) {
			const renewal = request.stateOf(Renewals).byOwner.get(ownerOf(target));
			if (renewal?.result === "new") attempt.requester.journal.noteRepairs(target, [renewal]);
		},
	};
	readonly #reader: Reader;
	readonly #renewal: Renewal;

	constructor({ session, credentials, reader }: Services) {
		this.#reader = reader;
		this.#renewal = new Renewal(session.access, credentials);
	}

	#propose(incident: Incident, { attempt: { attempt }, request }: RemedyContext<Exchange>): Proposal[] {
		const { target, failure } = incident;
		const renewals = request.stateOf(Renewals);
		const isOpen = attempt.call && isRenewable(failure) && !renewals.byOwner.has(ownerOf(target));
		const description = isOpen && this.#renewal.describe(target);
		if (!description) return [];
		const apply = (): Promise<Applied> => this.#apply(incident, attempt, renewals, description);
		return [{ kind: "change", loss: "none", name: "new-credential", description, isImmediate: true, apply }];
	}

	async #apply(incident: Incident, attempt: Attempt, { byOwner }: Renewals, description: string): Promise<Applied> {
		const owner = ownerOf(incident.target);
		try {
			const isNew = await this.#renewal.renew(attempt);
			byOwner.set(owner, { result: isNew ? "new" : "same", description });
			return isNew ? { kind: "resend" } : { kind: "reconsider", incident };
		} catch (error) {
			const errorMessage = (error as Error).message;
			const cause = await this.#reader.fromError(errorMessage, { errorMessage }, attempt, Date.now());
			// A login's host that is down is an outage, and one that refuses adds nothing to what the provider said.
			if (cause.failure.class !== "auth") return { kind: "reconsider", incident: { ...cause, isCauseKnown: true } };
			byOwner.set(owner, { result: "refused", description });
			return { kind: "reconsider", incident };
		}
	}
}

function isRenewable({ class: failureClass, trait, isLockedOut, status }: Failure): boolean {
	return failureClass === "auth" && (status === 401 || trait === "key_rejected") && !isLockedOut;
}
