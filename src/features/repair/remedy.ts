// Proposes a change to a request that is rejected, or an experiment that may find one. An answer from the same target
// then proves the change.

import { isDeepStrictEqual } from "node:util";
import type { Failure } from "../../core/failure/failure.ts";
import type { Answer, Incident } from "../../core/incident.ts";
import { backoffMs } from "../../core/policy/backoff.ts";
import type { Decision } from "../../core/policy/decide.ts";
import type { Limits } from "../../core/policy/limits.ts";
import type { Applied, Proposal } from "../../core/policy/proposal.ts";
import type { Remedy, RemedyContext } from "../../core/ports.ts";
import type { RequestState } from "../../core/request-state.ts";
import type { Target } from "../../core/target.ts";
import type { ContextWindow } from "../../core/window.ts";
import type { Assessment, RejectedAttempt } from "./assessment.ts";
import { assess, findingFor } from "./assessment.ts";
import { ChanceRejections } from "./chance-rejections.ts";
import { describeFinding } from "./diagnosis/finding-text.ts";
import { mayHideLimit } from "./diagnosis/hidden-limit.ts";
import type { Depth } from "./diagnosis/need.ts";
import type { DiagnosisPlan } from "./diagnosis/run.ts";
import { runDiagnosis } from "./diagnosis/run.ts";
import { SMALLER_WINDOW } from "./kinds/window.ts";
import type { ProvenRepair } from "./proven-repair.ts";
import type { ProvenRepairs } from "./proven-repairs.ts";
import type { Change } from "./repair.ts";
import type { Lead, RepairSearch, Sent } from "./repair-search.ts";
import { RepairSearches } from "./repair-search.ts";
import { describe, lossOf } from "./repairs.ts";

/** What the repairs need to know of an attempt, and to do in its name. */
export interface AttemptPort<Attempt> {
	/** Nothing if it did not reach a provider through us, or repairs are off. */
	sentIn(attempt: Attempt): Sent | undefined;
	mayProbe(attempt: Attempt, failure: Failure): boolean;
	probe(attempt: Attempt, ...probe: Parameters<DiagnosisPlan["probe"]>): ReturnType<DiagnosisPlan["probe"]>;
	/** What an answered attempt carried. Nothing if its answer shows no repair to be needless. */
	carriedBy(attempt: Attempt): { changes: readonly Change[]; inputTokens: number } | undefined;
	announce(attempt: Attempt, proven: readonly ProvenRepair[]): void;
}

export class RepairRemedy<Attempt> implements Remedy<Attempt> {
	readonly #proven: ProvenRepairs;
	readonly #port: AttemptPort<Attempt>;
	readonly #chance = new ChanceRejections();

	constructor(proven: ProvenRepairs, port: AttemptPort<Attempt>) {
		this.#proven = proven;
		this.#port = port;
	}

	/** For the next attempt on the target: the repairs in force, and the changes that are being tried. */
	changesFor(target: Target, request: RequestState): Change[] {
		return [...this.#proven.inForce(target), ...request.stateOf(RepairSearches).on(target).unproven];
	}

	onFailure(incident: Incident, context: RemedyContext<Attempt>): void {
		const { failure, target } = incident;
		context.request.stateOf(RepairSearches).on(target).onFailure(failure, target.account);
		const rejected = this.#rejected(incident, context);
		if (!rejected) return;
		const { search, sent, inForce, expired } = rejected;
		if (search.unproven.length > 0 && !search.lead(failure, sent, inForce, expired)) search.dropNamed(failure, sent);
	}

	explain(incident: Incident, context: RemedyContext<Attempt>): Incident {
		const rejected = this.#rejected(incident, context);
		if (!rejected) return incident;
		const assessment = assess(rejected, context);
		if (assessment.kind === "overflow") return { ...assessment.incident, isUnproven: false };
		const finding = findingFor(rejected);
		const failure = {
			...incident.failure,
			...(finding?.kind === "outage" && { isOutage: true }),
			retryWithinMs: (!finding && rejected.search.controls.proofLeftMs(incident.endedAtMs)) || undefined,
		};
		const known = { ...incident, failure, isUnproven: failure.class === "context_overflow" };
		if (assessment.kind === "hopeless")
			return {
				...known,
				mayCompact: false,
				explanation: describeFinding({ kind: "untakable", what: assessment.what }),
			};
		return {
			...known,
			explanation: incident.explanation ?? (finding && describeFinding(finding, rejected.sent.foreign)),
		};
	}

	propose(incident: Incident, context: RemedyContext<Attempt>): Proposal[] {
		const rejected = this.#rejected(incident, context);
		const proposal = rejected && this.#proposalFor(rejected, context);
		if (!proposal) return [];
		const isOverdue =
			isRejectionAtAll(incident.failure) && !rejected.search.wasLeft && this.#proven.awaitsDiagnosis(incident.target);
		return [{ ...proposal, isOverdue }];
	}

	async onDecision(
		incident: Incident,
		{ step, proposal, proposals }: Decision,
		context: RemedyContext<Attempt>,
	): Promise<void> {
		const { target, failure } = incident;
		const search = context.request.stateOf(RepairSearches).on(target);
		const rejected = this.#rejected(incident, context);
		if (rejected && this.#depthFor(rejected, assess(rejected, context), context) === "whole") search.doubted = failure;
		const getsSmaller = failure.class === "context_overflow" && proposal?.kind === "change" && !incident.isUnproven;
		if (getsSmaller || step.action === "hand_over") search.onOtherRequest();
		if (step.action !== "switch") return;
		search.wasLeft = true;
		if (isRejectionAtAll(failure) && (proposals.length > 0 || search.diagnosed))
			await this.#proven.noteLeft(target, search.diagnosed !== undefined || proposals[0]?.loss === "content");
	}

	async onAnswer(
		{ target }: Answer,
		{ attempt, request }: Pick<RemedyContext<Attempt>, "attempt" | "request">,
	): Promise<void> {
		const { changedFor, unproven, found, doubted } = request.stateOf(RepairSearches).on(target);
		this.#chance.onAnswer(target);
		if (changedFor) this.#port.announce(attempt, await this.#proven.keep(target, unproven, changedFor, found));
		const expired = this.#proven.expired(target);
		const carried = expired.length > 0 && this.#port.carriedBy(attempt);
		if (carried) await this.#proven.end(expired.filter((proven) => isNeedless(proven, carried)));
		if (doubted && !changedFor) {
			this.#chance.add(target, doubted);
			await this.#proven.doubt(target, doubted);
		}
	}

	/** It goes by the error as the provider sent it, whatever has been made of that since. */
	#rejected(explained: Incident, { attempt, request }: RemedyContext<Attempt>): RejectedAttempt | undefined {
		const { target, disguise } = explained;
		const sent = this.#port.sentIn(attempt);
		const incident = disguise ? { ...explained, failure: disguise } : explained;
		const search = request.stateOf(RepairSearches).on(target);
		return (
			sent && { incident, sent, search, inForce: this.#proven.inForce(target), expired: this.#proven.expired(target) }
		);
	}

	#proposalFor(rejected: RejectedAttempt, context: RemedyContext<Attempt>): Proposal | undefined {
		const { incident, search } = rejected;
		const { target, failure } = incident;
		const assessment = assess(rejected, context);
		const isErratic = this.#chance.has(target, failure);
		if (assessment.kind === "lead") {
			const change = changeProposal(assessment.lead, search, failure);
			// The words of a pool that rejects at random may name anything.
			return isErratic && change.loss !== "none" && search.isOwedResend(true)
				? resendProposal(search, context.limits)
				: change;
		}
		const depth = this.#depthFor(rejected, assessment, context);
		if (!depth) return undefined;
		if (depth === "size" && mayHideLimit(failure) && context.needsTime(incident))
			return this.#earlyLook(rejected, context);
		const hasAnswered = context.hasAnswered();
		// What has never worked is likely to be the key or the model's name, and the control request shows that as well.
		const isLongShot = !hasAnswered && ["auth", "model_unavailable", "quota"].includes(failure.class);
		const mayResend = depth === "whole" && !failure.retryForbidden && (!isLongShot || search.finding);
		if (mayResend && search.isOwedResend(isErratic)) return resendProposal(search, context.limits);
		if (!search.mayDiagnose(hasAnswered)) return undefined;
		return {
			kind: "diagnosis",
			loss: "none",
			name: "diagnosis",
			description: "looking for the cause",
			isLongShot: isLongShot && failure.trait === "key_rejected",
			apply: () => this.#diagnose(rejected, depth, context),
		};
	}

	/** While retries are left: a control request, or the diagnosis that an answered one has led to. */
	#earlyLook(rejected: RejectedAttempt, context: RemedyContext<Attempt>): Proposal | undefined {
		const { incident, search } = rejected;
		const isProved = search.controls.proofLeftMs(incident.endedAtMs) === 0;
		const isSettled = search.isExhausted || (search.finding !== undefined && search.finding.kind !== "outage");
		if (isSettled || context.isPiStillTrying(incident) || !(isProved || search.controls.isDue(incident.endedAtMs)))
			return undefined;
		return {
			kind: "diagnosis",
			loss: "none",
			name: "diagnosis",
			description: isProved ? "looking for the cause" : "trying a short request",
			isImmediate: true,
			isLongShot: true,
			apply: () => this.#diagnose(rejected, isProved ? "size" : "control", context),
		};
	}

	#depthFor(
		{ incident }: RejectedAttempt,
		assessment: Assessment,
		{ attempt }: RemedyContext<Attempt>,
	): Depth | undefined {
		const isOpen = assessment.kind === "open" && !incident.isCauseKnown;
		return isOpen && this.#port.mayProbe(attempt, incident.failure) ? assessment.depth : undefined;
	}

	async #diagnose(
		{ incident, sent, search }: RejectedAttempt,
		depth: Depth,
		context: RemedyContext<Attempt>,
	): Promise<Applied> {
		const { target } = incident;
		const { isOutage: _earlierFinding, ...failure } = incident.failure;
		const { attempt, request, retryOrSwitch } = context;
		const probe: DiagnosisPlan["probe"] = (...given) => this.#port.probe(attempt, ...given);
		const carried = this.changesFor(target, request);
		const result = await runDiagnosis({ failure, sent, depth, carried, probe, retryOrSwitch }, search);
		const met = { ...incident, failure, explanation: undefined };
		if (result.kind === "halt") {
			if (!result.why) return result;
			search.isExhausted = true;
			return { kind: "reconsider", incident: { ...met, isCauseKnown: true, explanation: result.why } };
		}
		if (depth === "control" || result.kind === "outage")
			search.controls.record(incident.endedAtMs, result.kind !== "outage");
		if (depth !== "control") search.onFinding(result, failure);
		if (result.kind === "chance") this.#chance.add(target, failure);
		return { kind: "reconsider", incident: met };
	}
}

function changeProposal(lead: Lead, search: RepairSearch, failure: Failure): Proposal {
	const { changes, source } = lead;
	return {
		kind: "change",
		loss: lossOf(changes),
		name: changes[0]?.repair,
		description: changes.map((change) => describe(change).description).join("; "),
		isProven: source === "expired",
		async apply() {
			search.follow(lead, failure);
			return { kind: "resend" };
		},
	};
}

function resendProposal({ failures }: RepairSearch, limits: Limits): Proposal {
	return {
		kind: "resend",
		loss: "none",
		description: "it may be chance, so the request goes again as it is",
		delayMs: backoffMs(limits.transientBackoff, Math.max(1, failures)),
		apply: async () => ({ kind: "resend" }),
	};
}

/** Whether a request has been answered without the repair. */
function isNeedless(proven: ProvenRepair, carried: { changes: readonly Change[]; inputTokens: number }): boolean {
	if (proven.repair === SMALLER_WINDOW.name) return carried.inputTokens > (proven.edit as ContextWindow).tokens;
	return !carried.changes.some(({ repair, edit }) => repair === proven.repair && isDeepStrictEqual(edit, proven.edit));
}

function isRejectionAtAll({ class: failureClass }: Failure): boolean {
	return ["invalid_request", "unknown", "auth", "context_overflow"].includes(failureClass);
}
