// What the core needs from outside, and the two ways in which a feature takes part in it.
import type { HealthChange, HealthStore } from "./health/store.ts";
import type { Answer, Incident } from "./incident.ts";
import type { Choices } from "./policy/candidates.ts";
import type { Decision } from "./policy/decide.ts";
import type { FailureRate } from "./policy/failure-rate.ts";
import type { Limits } from "./policy/limits.ts";
import type { Proposal } from "./policy/proposal.ts";
import type { RequestState } from "./request-state.ts";
import type { StepAfterFailure, Wait } from "./step.ts";
import type { Target } from "./target.ts";

export interface Clock {
	now(): number;
	/** From 0 up to 1. */
	random(): number;
	/** How often a long wait looks for news from other processes. */
	pollMs: number;
}

/** The targets that the user has allowed, and what is known of each. */
export interface Targets {
	/** Where the next attempt would go. */
	active(): Target;
	/** Sizing the conversation takes time, so it is done only when a switch is in question. */
	choices(isSized: boolean): Choices | Promise<Choices>;
	/** In this session. */
	hasAnswered(provider: string): boolean;
	/** The fingerprint of the credential that a request to the target would carry now. */
	credentialOf(target: Target): Promise<string | undefined>;
	/** The same, unless it changes by itself, as a key from a command may. */
	identityOf(target: Target): Promise<string | undefined>;
}

/** pi gives these, and so does the simulation. */
export interface Ports {
	clock: Clock;
	store: HealthStore;
	targets: Targets;
	failureRate: FailureRate;
	admissions: readonly Admission[];
	limits(): Limits;
}

/** A request's place in a queue, and then its right to be under way. */
export interface Permit {
	/** Absent once the request may go. */
	wait?: Wait;
	/** Present if it lapses unless this is called while the request is under way. */
	renew?(): void;
	/** A last short wait, as the request is about to leave. */
	lastWait?(): Promise<Wait | undefined>;
	release(): void;
}

/** Holds requests back before they fail, as a rate limit does. */
export interface Admission {
	/** Asked again after each wait. Nothing means that it has no say in this request. */
	admit(target: Target, request: RequestState): Promise<Permit | undefined>;
	/** What an answer, or a failure that is the target's fault, tells other requests. */
	learn(outcome: Answer | Incident, request: RequestState): HealthChange;
}

/** What a remedy may know of a failure. `Attempt` is whatever the caller keeps of an attempt. */
export interface RemedyContext<Attempt> {
	attempt: Attempt;
	request: RequestState;
	limits: Limits;
	/** Whether the provider has answered in this session. */
	hasAnswered(): boolean;
	/** Whether nothing may be changed or learned yet, since the failure may pass. */
	needsTime(incident: Incident, isProven?: boolean): boolean;
	/** Whether pi alone, had it met the same failures, would have a try left. */
	isPiStillTrying(incident: Incident): boolean;
	/** For the failure of a probe that says nothing about the cause, such as a throttle. */
	retryOrSwitch(incident: Incident): Promise<StepAfterFailure>;
}

/** Knows of something to do about a failure other than to wait or to switch. The methods are called in this order. */
export interface Remedy<Attempt> {
	/** Once for each failure. */
	onFailure?(incident: Incident, context: RemedyContext<Attempt>): void;
	/** Gives the incident with what this remedy knows of it. It changes nothing. */
	explain?(incident: Incident, context: RemedyContext<Attempt>): Incident;
	/** It changes nothing, since its proposals may not be chosen. */
	propose?(incident: Incident, context: RemedyContext<Attempt>): readonly Proposal[];
	onDecision?(incident: Incident, decision: Decision, context: RemedyContext<Attempt>): void | Promise<void>;
	onAnswer?(answer: Answer, context: Pick<RemedyContext<Attempt>, "attempt" | "request">): void | Promise<void>;
}
