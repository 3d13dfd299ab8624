// One request from its first failure to its end. A diagnosis only finds, `decide` alone chooses, and an answer from the
// same target makes a cure.
import { isDeepStrictEqual } from "node:util";
import { type Ask, diagnose, diagnoseSize } from "../features/repair/diagnosis/diagnose.ts";
import { charsOf } from "../features/repair/diagnosis/excerpts.ts";
import { describeFinding } from "../features/repair/diagnosis/finding-text.ts";
import { isRejection, neededDiagnosis } from "../features/repair/diagnosis/need.ts";
import { SMALLER_WINDOW } from "../features/repair/kinds/window.ts";
import { isExpired, type ProvenRepair, signatureOf } from "../features/repair/proven-repair.ts";
import type { ProvenRepairs } from "../features/repair/proven-repairs.ts";
import type { Change } from "../features/repair/repair.ts";
import { Case, type Sent } from "../features/repair/repair-search.ts";
import { editedHistory, REPAIRS } from "../features/repair/repairs.ts";
import { type Limit, statedIn } from "../features/size/limit.ts";
import type { Attempts } from "./attempts.ts";
import type { Failure } from "./failure/failure.ts";
import type { Incident } from "./incident.ts";
import type { Message } from "./message.ts";
import { backoffMs } from "./policy/backoff.ts";
import type { Prospects } from "./policy/decide.ts";
import type { Option } from "./policy/options.ts";
import type { StepAfterFailure } from "./step.ts";
import { nameOf, type Target } from "./target.ts";
import type { World } from "./world.ts";

export const MAX_PROBES = 40;
/** Of the rejected request: what the probes that are answered may add up to. */
const MAX_BILLED_SHARE = 3;
export const DIAGNOSIS: Option = {
	kind: "diagnose",
	loss: "none",
	name: "diagnosis",
	description: "looking for the cause",
};
export const MAKING_ROOM: Option = {
	kind: "make_room",
	loss: "content",
	name: "make-room",
	description: "making room",
};
const TOO_LARGE = {
	class: "context_overflow",
	rule: "found-too-large",
	reason: "only a smaller request is answered",
} as const;

/** Ends a diagnosis early. `step` answers a probe's own failure; `why` says that no more probes may go. */
export class Halt extends Error {
	readonly outcome: { step?: StepAfterFailure; why?: string };

	constructor(outcome: Halt["outcome"] = {}) {
		super("The diagnosis was halted.");
		this.outcome = outcome;
	}
}

/** For `catch`, where a probe that cannot go simply shows nothing. */
export function unlessHalt(error: unknown): undefined {
	if (!(error instanceof Halt)) throw error;
}

/** What the caller can do about one failure. */
export interface Means {
	/** Absent where no request reached a provider through us, or repairs are off. */
	sent?: Sent;
	/** Gives the failure, or nothing for an answer. Throws a `Halt` if the probe cannot go. Absent if none may. */
	probe?(history: readonly Message[], changes: readonly Change[], number: number): Promise<Incident | undefined>;
	/** TargetFailures for a new credential. The login's host may fail in a way of its own. */
	renew?(incident: Incident): Promise<{ incident: Incident; option?: Option; wasRenewed?: boolean }>;
	/** Whether pi would compact for this error by itself. */
	isPisOverflow?: boolean;
	/** How room could be made, once the size is shown to be the cause. */
	room?(incident: Incident): Promise<{ mayCompact?: boolean; hasStep?: boolean; verdict?: string }>;
	/** The last chance to change something before a stop. It may give another failure in this one's place. */
	beforeStop?(incident: Incident): Promise<Failure>;
	/** Hears of each decision, before anything is done about it. */
	tell(incident: Incident, step: StepAfterFailure): void;
}

export interface Decision {
	incident: Incident;
	step: StepAfterFailure;
	option?: Option;
}

export class Episode {
	readonly #attempts: Attempts;
	readonly #cures: ProvenRepairs;
	readonly #world: World;
	/** By model, since what is on trial holds for each of its accounts. */
	readonly #cases = new Map<string, Case>();

	constructor(attempts: Attempts, cures: ProvenRepairs, world: World) {
		this.#attempts = attempts;
		this.#cures = cures;
		this.#world = world;
	}

	/** For the next request to the target: the cures in force, and what is on trial. */
	changesFor(target: Target): Change[] {
		return [...this.#cures.inForce(target), ...this.trialOn(target)];
	}

	trialOn(target: Target): Change[] {
		return this.#cases.get(nameOf(target))?.trial ?? [];
	}

	async onFailure(first: Incident, means: Means): Promise<Decision> {
		const record = this.#cases.get(nameOf(first.target)) ?? new Case();
		this.#cases.set(nameOf(first.target), record);
		record.onFailure(first.failure, first.target.account);
		for (let [met, mayOffer] = [first, true]; ; ) {
			const incident = await this.#withProspects(met, record, means);
			const verdict = await this.#attempts.weigh(incident, this.#world.random());
			const { option, step } = verdict;
			if (step.action === "stop" && mayOffer && means.beforeStop) {
				[met, mayOffer] = [{ ...met, failure: await means.beforeStop({ ...incident, failure: met.failure }) }, false];
				continue;
			}
			await this.#attempts.recordFailure(incident, verdict);
			means.tell(incident, step);
			if (option?.kind !== "diagnose") {
				await this.#note(incident, record, step, option);
				return { incident, step, option };
			}
			const halt = await this.#diagnose(met, record, means);
			if (halt && !halt.why) return { incident, step: halt.step ?? step };
			met = { ...met, endedAtMs: this.#world.now(), verdict: halt?.why };
		}
	}

	/** Returns the cures that are news. `carried` are the request's changes, if it was one that tests the cures. */
	async onAnswer(
		target: Target,
		carried?: { changes: readonly Change[]; inputTokens: number },
	): Promise<ProvenRepair[]> {
		const record = this.#cases.get(nameOf(target));
		const changes = record?.trial ?? [];
		const news = record?.cured ? await this.#cures.keep(target, changes, record.cured, record.found) : [];
		const isNeedless = (cure: ProvenRepair): boolean =>
			cure.repair === SMALLER_WINDOW.name
				? Number(carried?.inputTokens) > (cure.edit as Limit).tokens
				: !carried?.changes.some(({ repair, edit }) => repair === cure.repair && isDeepStrictEqual(edit, cure.edit));
		if (carried) await this.#cures.end(this.#dueOn(target).filter(isNeedless));
		if (record?.doubted && !record.cured) {
			this.#world.failureRate.noteChance(target);
			await this.#cures.doubt(target, record.doubted);
		}
		return news;
	}

	#dueOn(target: Target): ProvenRepair[] {
		return this.#cures.of(target).filter((cure) => isExpired(cure, this.#world.now()));
	}

	async #withProspects(met: Incident, record: Case, means: Means): Promise<Incident & Prospects> {
		const { target, failure } = met;
		const { sent } = means;
		const isErratic = this.#world.failureRate.isErratic(target);
		const cure = sent && record.cure(failure, sent, this.#cures.inForce(target), this.#dueOn(target));
		const isAsDiagnosed = record.diagnosed && signatureOf(record.diagnosed) === signatureOf(failure);
		const finding = isAsDiagnosed ? record.finding : undefined;
		const known = { ...met, verdict: met.verdict ?? (finding && describeFinding(finding, sent?.foreign)) };
		const prospects = {
			mayCompact: false,
			isSecondRejection: isRejectionAtAll(failure) && !record.wasLeft && this.#cures.awaitsDiagnosis(target),
		};
		if (cure) {
			// The words of a pool that rejects at random may name anything.
			const isInDoubt = isErratic && cure.loss !== "none" && record.isOwedResend(true);
			return { ...known, ...prospects, options: [isInDoubt ? this.#resend(record) : cure] };
		}
		const renewal = failure.class === "auth" ? await means.renew?.(met) : undefined;
		if (renewal?.option || (renewal && renewal.incident !== met))
			return { ...renewal.incident, mayCompact: false, options: renewal.option && [renewal.option] };

		const overflow = finding?.kind === "size" ? asOverflow(met) : this.#shownOverflow(met, sent);
		if (overflow) {
			const { mayCompact = false, hasStep, verdict } = (await means.room?.(overflow)) ?? {};
			return { ...overflow, verdict, mayCompact, options: hasStep ? [MAKING_ROOM] : [] };
		}
		const incident = finding?.kind === "outage" ? { ...known, failure: { ...failure, isOutage: true } } : known;
		const hasAnswered = this.#world.hasAnswered(target.provider);
		// A provider that has worked is not taken at its word, and a renewal was the experiment for a login that has not.
		const what = !hasAnswered && sent && REPAIRS.map((repair) => repair.hopeless?.(sent)).find(Boolean);
		if (what) return { ...incident, mayCompact: false, verdict: describeFinding({ kind: "untakable", what }) };
		const isSettled = met.verdict !== undefined || (renewal?.wasRenewed && !hasAnswered);
		const look = isSettled ? undefined : this.#look(met, record, means, isErratic);
		const isSecondRejection = prospects.isSecondRejection && look !== undefined;
		return { ...incident, mayCompact: means.isPisOverflow === true, isSecondRejection, options: look ? [look] : [] };
	}

	/** A size needs a stated figure or a documented code, or else a window that this same rejection has shown before. */
	#shownOverflow(met: Incident, sent: Sent | undefined): Incident | undefined {
		const { failure, error, target } = met;
		const isShown =
			failure.basis === "code" || failure.status === 413 || failure.trait === "outgrown" || failure.limit || !sent;
		if (failure.class === "context_overflow" && (isShown || statedIn(error).stated))
			return this.#attempts.needsTime(met) ? undefined : met;
		const window = this.#cures
			.of(target)
			.find(({ repair, sign }) => repair === SMALLER_WINDOW.name && sign === signatureOf(failure));
		const { tokens = Number.POSITIVE_INFINITY, scale = 1 } = (window?.edit ?? {}) as Partial<Limit>;
		const isOver = sent && sent.size.counted + sent.size.uncounted * scale > tokens;
		return isOver && !this.#attempts.needsTime(met, true) ? asOverflow(met) : undefined;
	}

	#look({ failure, target }: Incident, record: Case, { sent, probe }: Means, isErratic: boolean): Option | undefined {
		const depth = sent && probe && this.#depthFor(failure, sent);
		if (!depth) return undefined;
		if (depth === "whole") record.doubted = failure;
		const hasAnswered = this.#world.hasAnswered(target.provider);
		// What has never worked is likely to be the key or the model's name, and the control shows that as well.
		const isLongShot = !hasAnswered && ["auth", "model_unavailable", "quota"].includes(failure.class);
		const mayResend = depth === "whole" && !failure.retryForbidden && (!isLongShot || record.finding);
		if (mayResend && record.isOwedResend(isErratic)) return this.#resend(record);
		return record.mayDiagnose(hasAnswered)
			? { ...DIAGNOSIS, isLongShot: isLongShot && failure.trait === "key_rejected" }
			: undefined;
	}

	#resend(record: Case): Option {
		const delayMs = backoffMs(this.#world.limits().transientBackoff, Math.max(1, record.failures));
		return {
			kind: "resend",
			loss: "none",
			description: "it may be chance, so the request goes again as it is",
			delayMs,
		};
	}

	#depthFor(failure: Failure, { history, isLargest, size, provider }: Sent): ReturnType<typeof neededDiagnosis> {
		return neededDiagnosis(failure, {
			hasAnswered: this.#world.hasAnswered(provider),
			endsInResults: history.findLast(({ role }) => role !== "system")?.role === "toolResult",
			largestTokens: isLargest ? size.counted + size.uncounted : 0,
		});
	}

	async #diagnose(
		{ target, failure }: Incident,
		record: Case,
		{ sent, probe, tell }: Means,
	): Promise<Halt["outcome"] | undefined> {
		if (!sent || !probe) return {};
		const carried = this.changesFor(target);
		const request = { ...sent, history: editedHistory(carried, sent.history) };
		const ask: Ask = async (history, changes = []) => {
			const chars = charsOf(editedHistory(changes, history));
			if (record.probes >= MAX_PROBES || record.billedChars + chars > MAX_BILLED_SHARE * charsOf(sent.history) + 2000)
				throw new Halt({ why: `No cause was found in ${record.probes} probes.` });
			const failed = await probe(history, [...carried, ...changes], record.probes + 1);
			if (failed && !isRejection(failed.failure, failure)) {
				const step = await this.#attempts.recordFailure({ ...failed, mayCompact: false });
				tell(failed, step);
				if (step.action !== "retry") throw new Halt({ step });
				return ask(history, changes);
			}
			record.probes++;
			if (!failed) record.billedChars += chars;
			return !failed;
		};
		try {
			const finding = await (this.#depthFor(failure, sent) === "size" ? diagnoseSize : diagnose)(request, ask);
			record.onFinding(finding, failure);
			if (finding.kind === "chance") this.#world.failureRate.noteChance(target);
			return undefined;
		} catch (error) {
			if (error instanceof Halt) return error.outcome;
			throw error;
		}
	}

	async #note(
		incident: Incident & Prospects,
		record: Case,
		step: StepAfterFailure,
		option: Option | undefined,
	): Promise<void> {
		const { target, failure, options = [] } = incident;
		if (option?.kind === "cure") record.take(option, failure);
		if (option?.kind === "make_room" || step.action === "hand_over") record.lookAfresh();
		const isLeft = step.action === "switch" && isRejectionAtAll(failure) && (options.length > 0 || record.diagnosed);
		record.wasLeft ||= step.action === "switch";
		if (isLeft) await this.#cures.noteLeft(target, record.diagnosed !== undefined || options[0]?.loss === "content");
	}
}

function asOverflow(met: Incident): Incident {
	return { ...met, disguise: met.failure, failure: { ...TOO_LARGE, status: met.failure.status } };
}

function isRejectionAtAll({ class: failureClass }: Failure): boolean {
	return ["invalid_request", "unknown", "auth", "context_overflow"].includes(failureClass);
}
