import { othersUnderWay } from "../features/pace/queue.ts";
import { type Failure, type FailureClass, passesWithTime } from "./failure/failure.ts";
import { Gate } from "./gate.ts";
import { claimProbe, coolDown, mustWaitOut, reopen } from "./health/cooldown.ts";
import { type FailureReport, forget, forgive, learnFromFailure, learnFromReply } from "./health/learn.ts";
import { type Health, limitKeyOf, withRow } from "./health/state.ts";
import type { Incident, Outcome } from "./incident.ts";
import {
	alternatives,
	type Candidate,
	firstHealthy,
	isActive,
	type PolicyInput,
	switchTo,
} from "./policy/candidates.ts";
import { deadlineMs, decide, type Prospects, retryInputOf, type Verdict } from "./policy/decide.ts";
import { type FailureHistory, NO_BURST } from "./policy/failure-history.ts";
import { FLAKY_COOLDOWN_MS } from "./policy/failure-rate.ts";
import { statedLimits } from "./policy/limits.ts";
import { needsTime } from "./policy/options.ts";
import { whenOverBudget } from "./policy/over-budget.ts";
import { backoffFor } from "./policy/retry-delay.ts";
import { steer } from "./policy/steer.ts";
import {
	type HandOver,
	REOPENED,
	type Send,
	type Step,
	type StepAfterFailure,
	type Stop,
	type Switch,
	type Wait,
} from "./step.ts";
import { keyOf, nameOf, type Target, targetOf } from "./target.ts";
import { type World, withCooldowns } from "./world.ts";

export interface GoodReply extends Outcome {
	affordableGapMs?: number;
	/** It goes on with a loop that is being dealt with, so the budgets stay as they are. */
	isNoProgress?: boolean;
}

/** How far a request may get: to its target, past its waits too, or on to a permit to be sent. */
export type Stage = "choose" | "wait" | "send";

/** What the caller does for the steps that come before a request. */
export interface Steps {
	/** Makes the step's model the active one. Returns false if that fails. */
	move(step: Switch, isRequestAtFault: boolean): Promise<boolean>;
	/** Returns false if the user cancels. */
	sleep(step: Wait): Promise<boolean>;
}

/** One request that has to succeed, from its first attempt to its last. It knows nothing of pi. */
export class Attempts {
	readonly #gate: Gate;
	readonly #world: World;
	#burst: FailureHistory = NO_BURST;
	#pendingSwitch: Switch | undefined;
	#isRequestAtFault = false;
	/** Switches since the latest attempt or wait. */
	#moves = 0;
	/** The key of the target whose probe we hold, and which is therefore open to us alone. */
	#probing: string | undefined;

	constructor(world: World) {
		this.#world = world;
		this.#gate = new Gate(world);
	}

	/** How each target has failed last, the latest failure at the end. */
	get failures(): Failure[] {
		return Object.values(this.#burst)
			.sort((a, b) => a.lastAtMs - b.lastAtMs)
			.map(({ last }) => last);
	}

	timesMet(target: Target, failureClass: FailureClass): number {
		return this.#burst[keyOf(target)]?.failures[failureClass] ?? 0;
	}

	/** Present while the request under way holds a permit that lapses unless it is renewed. */
	get renewPermit(): (() => void) | undefined {
		const { permit } = this.#gate;
		return permit?.isLeased ? permit.renew : undefined;
	}

	onPrompt(): void {
		this.#gate.onPrompt();
	}

	/** The last short wait of a paced request, as it is about to leave. */
	lastWait(target: Target): Promise<Wait | undefined> {
		return this.#gate.distance(target);
	}

	/** The target has answered a request that was no attempt. */
	async noteAnswer(answered: Target, sentAtMs: number): Promise<void> {
		const target = await this.#identified(answered);
		await this.#world.store.report((health) => reopen(health, target, sentAtMs));
	}

	/** The attempt is over, or was never made, and says nothing about its target. */
	release(): void {
		this.#gate.reset();
	}

	/** The one loop. It takes steps until the request has reached `stage`; nothing means that it was cancelled. */
	async advance(stage: Stage, driver: Steps): Promise<Send | Stop | undefined> {
		for (;;) {
			const step = await this.#next(stage);
			if (step.action === "send" || step.action === "stop") return step;
			if (step.action === "switch") {
				this.#gate.giveBack();
				this.#moves++;
				if (!(await driver.move(step, this.#isRequestAtFault))) this.#ruleOut(targetOf(step.model, step.account));
			} else if (!(await driver.sleep(step))) {
				this.#gate.giveBack();
				return undefined;
			} else this.#moves = 0;
		}
	}

	async recordReply(reply: GoodReply): Promise<void> {
		const { store, failureRate, limits } = this.#world;
		const report = {
			...reply,
			target: await this.#identified(reply.target),
			nowMs: reply.endedAtMs,
			others: this.#gate.permit?.others ?? 0,
			backoff: limits().rateLimitBackoff,
		};
		const tries = this.#burst[keyOf(reply.target)];
		if (!tries) failureRate.add(reply.target, false);
		const spell = tries && { shutMs: tries.lastAtMs - tries.firstAtMs, openMs: reply.sentAtMs - tries.firstAtMs };
		failureRate.noteSpell(reply.target, tries?.last.class === "transient" ? spell : undefined);
		await store.report((health) => learnFromReply(health, report));
		if (reply.isNoProgress) this.#gate.reset();
		else this.#startOver();
	}

	/** Carries out the verdict on a failure. */
	async recordFailure(failed: Incident & Prospects, given?: Verdict): Promise<StepAfterFailure> {
		const { target, failure, endedAtMs } = failed;
		const jitter = this.#world.random();
		const verdict = given ?? (await this.weigh(failed, jitter));
		const { step } = verdict;
		this.#moves = 0;
		if (verdict.option && step.action === "retry") {
			this.#gate.reset(verdict.option.delayMs ? { untilMs: step.atMs } : undefined);
			return step;
		}
		if (!this.#burst[keyOf(target)]) this.#world.failureRate.add(target, failure.class === "transient");
		const sharesProbe = passesWithTime(failure.class) && !failure.waitMs && !verdict.hasAlternative && "atMs" in step;
		const probeBackoff = sharesProbe ? backoffFor(failure, this.#world.limits()) : undefined;
		await this.#share(
			{ ...failed, target: await this.#identified(target) },
			verdict,
			probeBackoff && { backoff: probeBackoff, random: jitter, wasOurs: this.#gate.holdsProbe },
		);

		this.#burst = verdict.burst;
		this.#probing = undefined;
		this.#isRequestAtFault = verdict.blame === "request";
		this.#pendingSwitch = step.action === "switch" ? step : undefined;
		const isShared = step.action === "retry" && verdict.blame === "target";
		const restsOn = failure.waitMs ? "cooldown" : sharesProbe && failure.class === "transient" ? "outage" : undefined;
		this.#gate.reset(
			"atMs" in step
				? {
						untilMs: step.atMs,
						restsOn: isShared ? restsOn : undefined,
						sinceMs: endedAtMs,
						isForWantOfAnother: !verdict.hasAlternative && verdict.blame === "target",
						probeBackoff,
					}
				: undefined,
		);
		return step;
	}

	/** pi's own loop makes the next attempt. A wait that the provider stated may still bind it and others. */
	async leaveToPi(failed: Incident, keepsStatedWait: boolean): Promise<HandOver> {
		const report = { ...failed, target: await this.#identified(failed.target), nowMs: failed.endedAtMs };
		if (keepsStatedWait && failed.failure.waitMs) await this.#world.store.report((health) => coolDown(health, report));
		this.#gate.reset();
		return { action: "hand_over", to: "retry", reason: "pi's own loop does the retrying" };
	}

	/** What a failure would lead to. It changes nothing. */
	async weigh(failed: Incident & Prospects, random: number): Promise<Verdict> {
		const { target, failure, mayCompact, options, isSecondRejection, endedAtMs: nowMs } = failed;
		const { hasAnswered, failureRate } = this.#world;
		const field = await this.#field(true);
		const known = {
			...{ mayCompact, options, isSecondRejection },
			hasAnswered: hasAnswered(target.provider),
			isFlaky: failureRate.isFlaky(target, ...(this.#burst[keyOf(target)] ? [] : [failure.class === "transient"])),
			expectedSpellMs: failureRate.expectedSpellMs(target),
		};
		const verdict = decide(failure, { ...field, ...known, active: target, nowMs, random });
		if (nameOf(field.active) === nameOf(target) || failure.class === "content_policy") return verdict;
		const step = switchTo({ target: field.active, contextWindow: 0 }, nowMs, "you chose it");
		return { ...verdict, step, option: undefined, hasAlternative: true };
	}

	/** Whether nothing may be changed or learned yet, since the failure may pass. */
	needsTime({ target: active, failure, endedAtMs: nowMs }: Incident, isProven = false): boolean {
		const { hasAnswered, limits } = this.#world;
		const known = { burst: this.#burst, hasAnswered: hasAnswered(active.provider), limits: limits() };
		return needsTime(retryInputOf(failure, { ...known, active, nowMs, random: 0.5 }), isProven);
	}

	/** The user says to send it now, to wait until a given time, or has chosen a target that is to get a fresh start. */
	async override(
		choice: { kind: "now" } | { kind: "wait"; untilMs: number } | { kind: "afresh"; target: Target },
	): Promise<void> {
		if (choice.kind === "now") this.#gate.isForced = true;
		else if (choice.kind === "wait") this.#gate.reset({ untilMs: choice.untilMs });
		else {
			this.#startOver();
			this.#world.failureRate.forget(choice.target);
			const target = await this.#identified(choice.target);
			await this.#world.store.report((health) => forget(health, target, this.#world.now()));
		}
	}

	/** The user says to leave the active model. Returns false if no other is ready. */
	async leave(): Promise<boolean> {
		const field = await this.#field(true);
		const others = alternatives(field).filter(({ target }) => nameOf(target) !== nameOf(field.active));
		const next = firstHealthy(others, this.#burst);
		if (!next) return false;
		this.#gate.reset();
		this.#pendingSwitch = switchTo(next, field.nowMs, "you left it");
		// Like a request that a model could not take, this holds until the next prompt.
		this.#isRequestAtFault = true;
		return true;
	}

	/** Gives back all that the request holds. Whoever waits on the same target takes over its probes. */
	async close(): Promise<void> {
		const tried = Object.values(this.#burst);
		this.#startOver();
		if (tried.length === 0) return;
		const targets = await Promise.all(tried.map(({ target }) => this.#identified(target)));
		await this.#world.store.report((health) =>
			targets.reduce((rest, target) => withRow(rest, "outages", limitKeyOf(rest, target), undefined), health),
		);
	}

	#startOver(): void {
		this.#gate.reset();
		[this.#burst, this.#moves, this.#isRequestAtFault] = [NO_BURST, 0, false];
		[this.#pendingSwitch, this.#probing] = [undefined, undefined];
	}

	async #next(stage: Stage): Promise<Exclude<Step, { action: "retry" | "hand_over" }>> {
		const gate = this.#gate;
		const decided = this.#pendingSwitch;
		this.#pendingSwitch = undefined;
		if (decided) return decided;
		if (gate.isForced || (stage === "choose" && gate.delay)) return { action: "send" };

		const health = await this.#world.store.snapshot();
		const field = await this.#field(false, health);
		const active = await this.#identified(field.active);
		const delay = gate.delayed(health, active);
		if (delay) return (await this.#newcomer(field, health)) ?? delay;
		// Whatever the choices say, they cannot pass a request round for ever.
		const better = this.#moves > field.candidates.length ? undefined : await this.#betterTarget(field, health);
		if (better || stage === "choose") return better ?? { action: "send" };

		const endMs = deadlineMs(field) ?? Number.POSITIVE_INFINITY;
		const current = field.candidates.find((one) => isActive(one, field)) ?? { target: field.active, contextWindow: 0 };
		const overBudget = whenOverBudget(field, current, this.#world.pollMs);
		if (overBudget) return overBudget;
		const closed = await gate.closed(active, current.cooldown, endMs);
		if (closed && closed.untilMs > endMs) {
			const reopening = { model: nameOf(field.active), atMs: closed.untilMs };
			return {
				action: "stop",
				skipped: [],
				reason: "the stated wait ends after the time allowed for trying",
				reopening,
			};
		}
		return closed ?? (stage === "send" ? await gate.queue(active, health) : undefined) ?? { action: "send" };
	}

	async #identified(target: Target): Promise<Target> {
		return { ...target, credential: await this.#world.identityOf(target) };
	}

	/** A target that has become possible during a long wait, as when the user saves a chain. */
	async #newcomer(unsized: PolicyInput, health: Health): Promise<Switch | undefined> {
		const { delay } = this.#gate;
		const isLong = (this.#burst[keyOf(unsized.active)]?.delayedMs ?? 0) > unsized.limits.patienceMs;
		if (!delay?.isForWantOfAnother || !isLong || !firstHealthy(alternatives(unsized), this.#burst)) return undefined;
		const next = firstHealthy(alternatives(await this.#field(true, health)), this.#burst);
		this.#gate.reset(next ? undefined : { ...delay, isForWantOfAnother: false });
		return next && switchTo(next, unsized.nowMs, "it is the next that is ready");
	}

	async #betterTarget(unsized: PolicyInput, health: Health): Promise<Switch | undefined> {
		const { store, now } = this.#world;
		let field = steer(unsized) ? await this.#field(true, health) : unsized;
		const wanted = await this.#identified(steer(field)?.target ?? field.active);
		// Of all who find a long cooldown due, one tries the target, and to the others it is closed again.
		if (claimProbe(health, wanted, now()) !== health) {
			const isOurs = await store.transact((latest, nowMs) => {
				const claimed = claimProbe(latest, wanted, nowMs);
				return [claimed, claimed !== latest];
			});
			if (isOurs) this.#probing = keyOf(wanted);
			else field = await this.#field(true);
		}
		const next = steer(field);
		const current = field.candidates.find((one) => isActive(one, field));
		const reason = current
			? (current.unusable ?? (current.cooldown ? "it is cooling down" : REOPENED))
			: "it left the chain";
		return next && { ...switchTo(next, field.nowMs, reason), cause: current?.cooldown?.cause };
	}

	async #field(isSized: boolean, known?: Health): Promise<PolicyInput> {
		const world = this.#world;
		await world.refresh();
		const choices = world.choices(isSized);
		const cooled = await withCooldowns(choices.candidates, known ?? (await world.store.snapshot()), world);
		// A wait that is stated while we hold the probe binds us too.
		const isOpenToUs = ({ target, cooldown }: Candidate): boolean =>
			keyOf(target) === this.#probing && !!cooldown && !mustWaitOut(cooldown);
		const candidates = cooled.map((one) => (isOpenToUs(one) ? { ...one, cooldown: undefined } : one));
		return { ...choices, candidates, nowMs: world.now(), burst: this.#burst, limits: world.limits() };
	}

	/** What a provider said is recorded, whatever is done next. */
	#share(failed: Incident, { step, blame, burst }: Verdict, probe?: FailureReport["probe"]): Promise<void> {
		const { store, limits, failureRate } = this.#world;
		const { target, failure, endedAtMs: nowMs } = failed;
		if (blame === "request") return Promise.resolve();
		const tried = Object.values(burst).map((tries) => tries.target);
		if (blame === "network") return store.report((health) => forgive(health, tried, nowMs));
		const { pace, rateLimitBackoff } = limits();
		const { permit } = this.#gate;
		const report = {
			...failed,
			nowMs,
			probe,
			cools: step.action !== "retry" || failure.waitMs !== undefined,
			atLeastMs: failureRate.isFlaky(target) ? FLAKY_COOLDOWN_MS : 0,
			paceBackoff: statedLimits(pace, target).some(({ gapMs }) => gapMs > 0) ? undefined : rateLimitBackoff,
		};
		return store.report((health) => {
			const others = Math.max(
				permit?.others ?? 0,
				othersUnderWay(health, limitKeyOf(health, target), this.#gate.id, nowMs),
			);
			return learnFromFailure(health, { ...report, others });
		});
	}

	/** pi would not switch to the target, so it is out of this burst. */
	#ruleOut(target: Target): void {
		const last: Failure = { class: "auth", rule: "not-selectable", reason: "pi has no credentials for it" };
		const nowMs = this.#world.now();
		const tries = { target, failures: {}, firstAtMs: nowMs, lastAtMs: nowMs, delayedMs: 0, last };
		this.#burst = { ...this.#burst, [keyOf(target)]: tries };
	}
}
