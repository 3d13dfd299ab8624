import { closeCircuit, coolDown } from "./circuit-breaker.ts";
import type { Failure } from "./failure/failure.ts";
import { limitKeyOf, withoutLimits, withRow } from "./health/state.ts";
import type { Answer, Incident } from "./incident.ts";
import { nextStep } from "./next-step.ts";
import { alternatives, firstHealthy, switchTo } from "./policy/candidates.ts";
import { type Decision, decide, retryInputOf } from "./policy/decide.ts";
import { needsTime, type Proposal } from "./policy/proposal.ts";
import type { RetryInput } from "./policy/retry-delay.ts";
import { isPiStillTrying } from "./policy/retry-delay.ts";
import { policyInput, withCredential } from "./policy-input.ts";
import type { Permit, Ports, Remedy, RemedyContext } from "./ports.ts";
import { recordFailure } from "./record-failure.ts";
import { NO_HOLD, RequestState } from "./request-state.ts";
import type { StepAfterFailure, Stop, Switch, Wait } from "./step.ts";
import { keyOf, nameOf, type Target, targetOf } from "./target.ts";

/** How far a request is to get: to its target, past its waits too, or on to its permits. */
export type Stage = "choose" | "wait" | "send";

/** The request may go. Whoever sends it releases the permits when the attempt ends. */
export interface Send {
	action: "send";
	permits: readonly Permit[];
}

/** What the caller does for the steps that come before an attempt. */
export interface Controls {
	/** Makes the step's model the active one. Returns false if that fails. */
	move(step: Switch, isRequestAtFault: boolean): Promise<boolean>;
	/** Returns false if the user cancels. */
	sleep(step: Wait): Promise<boolean>;
}

/** Hears of each decision. A diagnosis is told of as it starts, and the decision that follows it is told too. */
export type Listener = (incident: Incident, step: StepAfterFailure, isDiagnosis: boolean) => void;

export interface Resolution {
	/** As the remedies have explained it. */
	incident: Incident;
	step: StepAfterFailure;
	/** Present if the step takes it. */
	proposal?: Proposal;
}

const NOT_SELECTABLE: Failure = { class: "auth", rule: "not-selectable", reason: "pi has no credentials for it" };

/**
 * Takes requests, one after another, from their first attempt to their last. The caller calls `advance`, makes the
 * attempt, and reports it to `onAnswer` or `onFailure`. It knows nothing of pi, and no feature by name.
 */
export class Recovery<Attempt = unknown> {
	readonly #ports: Ports;
	readonly #remedies: readonly Remedy<Attempt>[];
	#request = new RequestState();

	constructor(ports: Ports, remedies: readonly Remedy<Attempt>[] = []) {
		this.#ports = ports;
		this.#remedies = remedies;
	}

	get request(): RequestState {
		return this.#request;
	}

	/** Switches and waits until the request has reached `stage`. Nothing means that the user has cancelled. */
	async advance(stage: Stage, controls: Controls): Promise<Send | Stop | undefined> {
		let permits: readonly Permit[] = [];
		for (let switches = 0; ; ) {
			const held = await nextStep(this.#ports, this.#request, { choosesOnly: stage === "choose", switches });
			// A request keeps its place in a queue only while nothing else holds it.
			if (held) releaseAll(permits);
			permits = held || stage !== "send" ? [] : await this.#admit(permits);
			const step = held ?? permits.find(({ wait }) => wait)?.wait;
			if (!step) return this.#send(stage, permits);
			if (step.action === "stop") return step;
			switches = step.action === "switch" ? switches + 1 : 0;
			if (await this.#carryOut(step, controls)) continue;
			releaseAll(permits);
			return undefined;
		}
	}

	/** Gives the request that is now over. `attempt` is absent where the remedies are to hear nothing of it. */
	async onAnswer(answer: Answer, attempt?: Attempt): Promise<RequestState> {
		const { store, failureRate, admissions } = this.#ports;
		const request = this.#request;
		const target = await withCredential(answer.target, this.#ports);
		if (!request.history[keyOf(target)]) failureRate.add(target, false);
		const lessons = admissions.map((admission) => admission.learn({ ...answer, target }, request));
		await store.report((health) =>
			closeCircuit(
				lessons.reduce((rest, learn) => learn(rest), health),
				target,
				answer.sentAtMs,
			),
		);
		if (attempt) for (const remedy of this.#remedies) await remedy.onAnswer?.(answer, { attempt, request });
		this.#request = answer.isNoProgress ? new RequestState(request.history, request.log) : new RequestState();
		return request;
	}

	/** Decides what follows a failure, and puts that into effect. Without `attempt`, the remedies have no say. */
	async onFailure(first: Incident, tell: Listener, attempt?: Attempt): Promise<Resolution> {
		const remedies = this.#remediesFor(first, tell, attempt);
		for (const [remedy, context] of remedies) remedy.onFailure?.(first, context);
		for (let met = first; ; ) {
			const { incident, proposals } = consult(remedies, met);
			const decision = await this.weigh(incident, proposals);
			for (const [remedy, context] of remedies) await remedy.onDecision?.(incident, decision, context);
			const result = await this.#act(incident, decision, tell);
			if ("step" in result) return result;
			met = { ...result, endedAtMs: this.#ports.clock.now() };
		}
	}

	/** What the remedies would propose now. It changes nothing. */
	proposalsFor(incident: Incident, attempt: Attempt): readonly Proposal[] {
		return consult(
			this.#remediesFor(incident, () => {}, attempt),
			incident,
		).proposals;
	}

	/** What a failure would lead to. It changes nothing. */
	async weigh(incident: Incident, proposals: readonly Proposal[] = []): Promise<Decision> {
		const { target, failure, mayCompact, windowTokens, endedAtMs: nowMs } = incident;
		const { targets, failureRate, clock } = this.#ports;
		const input = await policyInput(this.#ports, this.#request, true);
		const firstAttempt = input.history[keyOf(target)] ? [] : [failure.class === "transient"];
		const decision = decide(failure, {
			...input,
			...{ active: target, nowMs, random: clock.random(), mayCompact, windowTokens, proposals },
			hasAnswered: targets.hasAnswered(target.provider),
			isFlaky: failureRate.isFlaky(target, ...firstAttempt),
		});
		if (nameOf(input.active) === nameOf(target) || failure.class === "content_policy") return decision;
		const step = switchTo({ target: input.active, contextWindow: 0 }, nowMs, "you chose it");
		return { ...decision, step, proposal: undefined, hasAlternative: true };
	}

	/** For a failure that we do not retry ourselves. A wait that the provider stated still binds every request. */
	async shareStatedWait(incident: Incident): Promise<void> {
		if (!incident.failure.waitMs) return;
		const trip = { ...incident, target: await withCredential(incident.target, this.#ports), nowMs: incident.endedAtMs };
		await this.#ports.store.report((health) => coolDown(health, trip));
	}

	/** The target has answered a request that was no attempt. */
	async shareAnswer(answered: Target, sentAtMs: number): Promise<void> {
		const target = await withCredential(answered, this.#ports);
		await this.#ports.store.report((health) => closeCircuit(health, target, sentAtMs));
	}

	/** The user says to send it, whatever we know. */
	sendNow(): void {
		if (this.#request.hold.kind !== "switch") this.#request.hold = { kind: "now" };
	}

	waitUntil(untilMs: number): void {
		this.#request.hold = { kind: "delay", untilMs };
	}

	/** The user has chosen the target, so what we knew against it is forgotten, and the budgets are full again. */
	async startAfresh(chosen: Target): Promise<void> {
		const { store, failureRate, clock } = this.#ports;
		this.#request = new RequestState({}, this.#request.log);
		failureRate.forget(chosen);
		const target = await withCredential(chosen, this.#ports);
		await store.report((health) => withoutLimits(closeCircuit(health, target, clock.now()), target));
	}

	/** The user says to leave the active model, until the next prompt. Returns false if no other is ready. */
	async leave(): Promise<boolean> {
		const input = await policyInput(this.#ports, this.#request, true);
		const others = alternatives(input).filter(({ target }) => nameOf(target) !== nameOf(input.active));
		const next = firstHealthy(others, input.history);
		if (!next) return false;
		this.#request.hold = { kind: "switch", step: switchTo(next, input.nowMs, "you left it") };
		this.#request.isAtFault = true;
		return true;
	}

	/** Drops the request, which has had no answer. Whoever else waits on its targets sends the next trial request. */
	async abandon(): Promise<void> {
		const tried = Object.values(this.#request.history);
		this.#request = new RequestState();
		if (tried.length === 0) return;
		const targets = await Promise.all(tried.map(({ target }) => withCredential(target, this.#ports)));
		await this.#ports.store.report((health) =>
			targets.reduce((rest, target) => withRow(rest, "outages", limitKeyOf(rest, target), undefined), health),
		);
	}

	async #admit(earlier: readonly Permit[]): Promise<Permit[]> {
		const { admissions, targets } = this.#ports;
		if (this.#request.hold.kind === "now") {
			releaseAll(earlier);
			return [];
		}
		const target = await withCredential(targets.active(), this.#ports);
		const permits = await Promise.all(admissions.map((admission) => admission.admit(target, this.#request)));
		return permits.filter((permit) => permit !== undefined);
	}

	#send(stage: Stage, permits: readonly Permit[]): Send {
		if (stage === "send") this.#request.hold = NO_HOLD;
		return { action: "send", permits };
	}

	/** Returns false if the user cancels. A target that pi will not switch to is out for this request. */
	async #carryOut(step: Switch | Wait, controls: Controls): Promise<boolean> {
		if (step.action === "wait") return controls.sleep(step);
		if (await controls.move(step, this.#request.isAtFault)) return true;
		const target = targetOf(step.model, step.account);
		const nowMs = this.#ports.clock.now();
		const refused = { target, failures: {}, firstAtMs: nowMs, lastAtMs: nowMs, delayedMs: 0, last: NOT_SELECTABLE };
		this.#request.history = { ...this.#request.history, [keyOf(target)]: refused };
		return true;
	}

	/** Gives the response, or an incident that is to be decided again. */
	async #act(incident: Incident, decision: Decision, tell: Listener): Promise<Resolution | Incident> {
		const { step, proposal } = decision;
		if (!proposal) {
			await recordFailure(this.#ports, this.#request, incident, decision);
			tell(incident, step, false);
			return { incident, step };
		}
		if (proposal.kind === "diagnosis") tell(incident, step, true);
		const applied = await proposal.apply();
		if (applied.kind === "reconsider") return applied.incident;
		if (applied.kind === "halt") return { incident, step: applied.step ?? step };
		if (proposal.delayMs) this.waitUntil(incident.endedAtMs + proposal.delayMs);
		tell(incident, step, false);
		return { incident, step, proposal };
	}

	#remediesFor({ target }: Incident, tell: Listener, attempt: Attempt | undefined): Consulted<Attempt>[] {
		if (!attempt) return [];
		const request = this.#request;
		const limits = this.#ports.limits();
		const hasAnswered = (): boolean => this.#ports.targets.hasAnswered(target.provider);
		const retrying = ({ failure, endedAtMs: nowMs }: Incident): RetryInput =>
			retryInputOf(failure, {
				history: request.history,
				active: target,
				nowMs,
				hasAnswered: hasAnswered(),
				random: 0.5,
				limits,
			});
		const context: RemedyContext<Attempt> = {
			...{ attempt, request, limits, hasAnswered },
			needsTime: (incident, isProven) => needsTime(retrying(incident), isProven),
			isPiStillTrying: (incident) => isPiStillTrying(retrying(incident)),
			retryOrSwitch: async (incident) => (await this.onFailure(incident, tell)).step,
		};
		return this.#remedies.map((remedy) => [remedy, context]);
	}
}

type Consulted<Attempt> = [remedy: Remedy<Attempt>, context: RemedyContext<Attempt>];

/** Every remedy explains before any proposes, so that each proposes with all that is known. */
function consult<Attempt>(
	remedies: Consulted<Attempt>[],
	met: Incident,
): { incident: Incident; proposals: Proposal[] } {
	const incident = remedies.reduce((known, [remedy, context]) => remedy.explain?.(known, context) ?? known, met);
	return { incident, proposals: remedies.flatMap(([remedy, context]) => remedy.propose?.(incident, context) ?? []) };
}

export function releaseAll(permits: readonly Permit[]): void {
	for (const permit of permits) permit.release();
}
