import type { Attempts } from "../../core/attempts.ts";
import { Inquiry, needsDiagnosis } from "../../core/diagnosis/inquiry.ts";
import type { Experiment } from "../../core/diagnosis/ladder.ts";
import type { Failure } from "../../core/failure/failure.ts";
import type { Treatment } from "../../core/repair/repairs.ts";
import { keyOf, type Target } from "../../core/target.ts";
import { DIAGNOSIS } from "../../report/entries.ts";
import { describeCause } from "../../report/giving-up.ts";
import type { Attempt } from "../attempt/attempt.ts";
import type { Call } from "../attempt/wrapper.ts";
import type { Setback } from "./reader.ts";

const LOOKING = { name: DIAGNOSIS, description: "looking for the cause" };
const TOO_LARGE: Failure = {
	class: "context_overflow",
	rule: "found-too-large",
	reason: "only a smaller request is answered",
};

export interface Facts {
	isAllowed(): boolean;
	hasAnswered(provider: string): boolean;
	/** Whether the target has answered no larger request than this one. */
	isLargest(target: Target): boolean;
}

export interface Probe {
	experiment: Extract<Experiment, { history: unknown }>;
	number: number;
	/** The rejected call, which the probe imitates. */
	like: Call;
}

/** Opens an inquiry where a request would otherwise stop, and turns each failure into its next experiment. */
export class Diagnosis {
	readonly #attempts: Attempts;
	readonly #treatment: Treatment;
	readonly #facts: Facts;
	readonly #inquiries = new Map<string, { inquiry: Inquiry; like: Call }>();
	/** The targets that were left for a healthy one without a diagnosis, and those that have had their second turn. */
	readonly #passedOver = new Map<string, Target | undefined>();

	constructor(attempts: Attempts, treatment: Treatment, facts: Facts) {
		this.#attempts = attempts;
		this.#treatment = treatment;
		this.#facts = facts;
	}

	reset(): void {
		this.#inquiries.clear();
		this.#passedOver.clear();
	}

	forget(target: Target): void {
		this.#inquiries.delete(keyOf(target));
	}

	/** The probe that must go to the target before the real request does. */
	probeFor(target: Target): Probe | undefined {
		const open = this.#inquiries.get(keyOf(target));
		const experiment = open?.inquiry.next;
		if (!open || !experiment || !("history" in experiment)) return undefined;
		return { experiment, number: open.inquiry.experiments + 1, like: open.like };
	}

	/** Takes a probe's result. Returns the failure, if that is one for the policy to answer. */
	afterProbe(target: Target, setback: Setback | undefined): Setback | undefined {
		const inquiry = this.#inquiries.get(keyOf(target))?.inquiry;
		if (!inquiry || (setback && !inquiry.isRejection(setback.failure))) return setback;
		const isControl = inquiry.next?.kind === "control";
		this.#record(inquiry, target, setback === undefined);
		return setback && isControl ? asOutage(setback) : undefined;
	}

	/** The real request has failed. Gives the setback as the policy should see it. */
	async afterFailure(setback: Setback, attempt: Attempt, mayCompact: boolean): Promise<Setback> {
		const { target, failure } = setback;
		if (setback.remedy || !this.#facts.isAllowed()) return setback;
		const inquiry = this.#inquiries.get(keyOf(target))?.inquiry;
		const isFromProvider = attempt.call !== undefined && !attempt.interruption && setback.isError;
		if (inquiry?.next && isFromProvider && inquiry.isRejection(failure))
			return this.#goOn(inquiry, setback, mayCompact);

		const { step, hasAlternative } = await this.#attempts.weigh({ ...setback, mayCompact }, 0);
		const hasAnswered = this.#facts.hasAnswered(target.provider);
		const { history } = attempt.evidence;
		const circumstances = {
			repeats: this.#attempts.timesMet(target, failure.class),
			hasAnswered,
			endsInResults: history.findLast(({ role }) => role !== "system")?.role === "toolResult",
		};
		// A renewal was the experiment for a login that has never worked.
		const isDue =
			!inquiry && isFromProvider && needsDiagnosis(failure, circumstances) && (hasAnswered || !setback.wasRenewed);
		if (isDue && attempt.call && (step.action === "stop" || !hasAlternative)) {
			const cured = this.#treatment.edits(target).history(history);
			const request = {
				...attempt.evidence,
				provider: target.provider,
				history: cured,
				isLargest: this.#facts.isLargest(target),
			};
			this.#inquiries.set(keyOf(target), { inquiry: new Inquiry(request, failure), like: attempt.call });
			return { ...setback, remedy: LOOKING };
		}
		const isHopeful = hasAnswered || failure.trait !== "key_rejected";
		if (isDue && isHopeful && step.action === "switch" && !this.#passedOver.has(keyOf(target))) {
			this.#passedOver.set(keyOf(target), target);
		}
		if (step.action === "stop") this.#reconsider();
		return setback;
	}

	async #goOn(inquiry: Inquiry, setback: Setback, mayCompact: boolean): Promise<Setback> {
		const isOutage = inquiry.next?.kind === "retry";
		this.#record(inquiry, setback.target, false);
		if (isOutage) return asOutage(setback);
		if (!inquiry.cause) return { ...setback, remedy: LOOKING };
		if (inquiry.cause === "size") return { ...setback, failure: { ...TOO_LARGE, status: setback.failure.status } };
		const concluded = { ...setback, verdict: describeCause(inquiry.cause, inquiry.findings.cleared) };
		const { step } = await this.#attempts.weigh({ ...concluded, mayCompact }, 0);
		// A model that rejects the user's words is not the only one that will.
		if (step.action === "stop" && inquiry.cause !== "prompt") this.#reconsider();
		return concluded;
	}

	#record(inquiry: Inquiry, target: Target, isAnswered: boolean): void {
		inquiry.record(isAnswered);
		const { next, cause, findings } = inquiry;
		// What the request needed apart from room stays on trial while room is made.
		const lasting = cause === "size" ? findings.kept : [];
		this.#treatment.suspect(target, next?.kind === "trial" ? next.changes : lasting, Date.now());
	}

	/** Nothing else is left, so the first target that was not diagnosed gets its turn. */
	#reconsider(): void {
		const target = [...this.#passedOver.values()].find(Boolean);
		if (!target) return;
		this.#passedOver.set(keyOf(target), undefined);
		this.#attempts.reconsider(target);
	}
}

function asOutage(setback: Setback): Setback {
	return { ...setback, remedy: undefined, failure: { ...setback.failure, isOutage: true } };
}
