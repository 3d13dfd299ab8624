import { LEASE_MS } from "../../core/health/state.ts";
import type { Incident } from "../../core/incident.ts";
import type { Message } from "../../core/message.ts";
import type { Candidate, Choices } from "../../core/policy/candidates.ts";
import type { Halt } from "../../core/policy/proposal.ts";
import { withCooldowns } from "../../core/policy-input.ts";
import type { Permit, Ports, Targets } from "../../core/ports.ts";
import type { Listener, Stage } from "../../core/recovery.ts";
import { Recovery, type Resolution, releaseAll, type Send } from "../../core/recovery.ts";
import type { RequestState } from "../../core/request-state.ts";
import type { Stop, Switch, Wait } from "../../core/step.ts";
import type { Target } from "../../core/target.ts";
import { isOurChoice, keyOf, targetOf } from "../../core/target.ts";
import type { Alerts } from "../../report/alerts.ts";
import type { Closing } from "../../report/journal.ts";
import { Journal } from "../../report/journal.ts";
import type { Accounts } from "../accounts/accounts.ts";
import type { Credentials } from "../accounts/credentials.ts";
import type { Attempt, Ended, Plan } from "../attempt/attempt.ts";
import type { Sender } from "../attempt/sender.ts";
import type { Exchange, Features, ProbeOptions, Requester } from "../feature.ts";
import type { ConversationSize } from "../models/conversation-size.ts";
import { hasAnswered } from "../models/conversation-size.ts";
import type { Models } from "../models/models.ts";
import type { Selection, Why } from "../models/selection.ts";
import type { Safety } from "../safety.ts";
import type { Session } from "../session.ts";
import type { Reader } from "./reader.ts";
import type { Waiter } from "./waiter.ts";

const REREAD_SETTINGS_MS = 10_000;

/** The parts that every request of a session works with. */
export interface SessionParts {
	session: Session;
	safety: Safety;
	features: Features;
	/** All that the core needs but the targets, which each kind of request has for itself. */
	ports: Omit<Ports, "targets">;
	models: Models;
	selection: Selection;
	accounts: Accounts;
	credentials: Credentials;
	reader: Reader;
	sender: Sender;
	waiter: Waiter;
	alerts: Alerts;
}

/** Where a turn and a summary differ. A turn changes the session's model, and a summary only its own. */
export interface Route {
	purpose: "turn" | "summary";
	/** The `provider/id` that the next attempt goes to. */
	model(): string;
	size(): ConversationSize;
	moveTo(to: Target, why: Why, isRequestAtFault: boolean): Promise<boolean>;
	/** Called all through a wait. */
	onTick(): Promise<void>;
}

/** Joins the core's `Recovery` to pi: it carries out the switches and waits, and starts each attempt. */
export class Dispatcher implements Requester {
	readonly recovery: Recovery<Exchange>;
	readonly journal: Journal;
	readonly ports: Ports;
	readonly #parts: SessionParts;
	readonly #route: Route;
	#sleptSinceRereadMs = 0;

	constructor(parts: SessionParts, route: Route) {
		const { session, features, models, credentials, alerts } = parts;
		this.#parts = parts;
		this.#route = route;
		const targets: Targets = {
			active: () => this.target,
			choices: (isSized) => this.#choices(isSized),
			hasAnswered: (provider) => hasAnswered(session.ctx, provider),
			credentialOf: (target) => credentials.fingerprintOf(target),
			identityOf: (target) => credentials.identityOf(target),
		};
		this.ports = { ...parts.ports, targets };
		this.recovery = new Recovery(this.ports, features.remedies);
		const names = {
			provider: (id: string) => models.providerName(id),
			model: (name: string) => models.catalog.find(name),
			hasAnswered: targets.hasAnswered,
		};
		this.journal = new Journal(session, names, alerts, { purpose: route.purpose, request: () => this.request });
	}

	get request(): RequestState {
		return this.recovery.request;
	}

	get target(): Target {
		return this.#parts.accounts.targetFor(this.#route.model());
	}

	/** The candidates, with the cooldowns that bind them now. */
	async candidates(): Promise<readonly Candidate[]> {
		const { candidates } = await this.#choices(false);
		return withCooldowns(candidates, await this.ports.store.snapshot(), this.ports);
	}

	/** Switches and waits until the request has reached `stage`. Nothing means that the user has cancelled. */
	advance(stage: Stage, signal: AbortSignal | undefined): Promise<Send | Stop | undefined> {
		const move = (step: Switch, isRequestAtFault: boolean): Promise<boolean> => this.#move(step, isRequestAtFault);
		const sleep = (step: Wait): Promise<boolean> => this.#sleep(step, signal, () => this.recovery.sendNow());
		return this.recovery.advance(stage, { move, sleep }).finally(() => this.#parts.waiter.end());
	}

	/** How any request goes to the target. */
	planFor(target: Target): Omit<Plan, "purpose"> {
		const isOurs = isOurChoice(target, this.#parts.selection.primary);
		return { target, request: this.request, size: () => this.#route.size(), isOurs };
	}

	/** The next attempt, which holds the permits for as long as it lasts. */
	begin(permits: readonly Permit[], signal: AbortSignal | undefined, plan: Partial<Plan> = {}): Attempt {
		const usual = this.#planWith(permits, plan.target ?? this.target, signal);
		return this.#parts.sender.begin({ ...usual, purpose: this.#route.purpose, ...plan });
	}

	mayProbe(): boolean {
		const { session } = this.#parts;
		return session.driver !== "off" && session.hostSettings().retry?.enabled !== false;
	}

	async probe(
		{ call, target }: Attempt,
		history: readonly Message[],
		{ label, prepare }: ProbeOptions = {},
	): Promise<Ended | Halt> {
		const { sender, waiter } = this.#parts;
		const signal = call?.options.signal;
		const step = await this.advance("send", signal);
		if (step?.action !== "send") return { kind: "halt", step };
		if (!call || signal?.aborted || keyOf(this.target) !== keyOf(target)) {
			releaseAll(step.permits);
			return { kind: "halt" };
		}
		if (label) waiter.showWork(label, this.#route.purpose === "turn");
		const plan = this.#planWith(step.permits, target, signal, prepare);
		const ended = await sender.probe(plan, call, history, signal);
		waiter.end();
		const { interruption } = ended.attempt;
		if (interruption?.kind === "stop")
			return { kind: "halt", why: `The cause was not looked for: ${interruption.step.reason}.` };
		return signal?.aborted ? { kind: "halt" } : ended;
	}

	async onAnswer(ended: Ended, isNoProgress = false): Promise<void> {
		const { attempt, reply, endedAtMs } = ended;
		const { target, sentAtMs, evidence } = attempt;
		const answer = { target, sentAtMs, endedAtMs, headers: evidence.headers, usage: reply.usage, isNoProgress };
		const answered = await this.recovery.onAnswer(answer, { ...ended, requester: this });
		if (!isNoProgress) this.journal.close(answered, "recovered", target);
	}

	/** Decides what follows a failure. Without `ended`, the remedies have no say. */
	onFailure(incident: Incident, ended?: Ended): Promise<Resolution> {
		const tell: Listener = (...decision) => this.journal.record(...decision);
		return this.recovery.onFailure(incident, tell, ended && { ...ended, requester: this });
	}

	/** The lines of the final error. */
	explainStop(step: Stop): string[] {
		return this.journal.explainStop(step, this.target, {
			hasChain: this.#hasChain,
			isInTui: this.#parts.session.ctx.mode === "tui",
		});
	}

	/** Ends a request that has had no answer. */
	async close(outcome: Closing): Promise<void> {
		this.journal.close(this.request, outcome);
		await this.recovery.abandon();
	}

	/** False where the user should be told how to get another model. */
	get #hasChain(): boolean {
		const { models, selection, session } = this.#parts;
		return this.#route.purpose === "summary" || !session.fallbackEnabled || models.chain(selection.primary).length > 0;
	}

	async #choices(isSized: boolean): Promise<Choices> {
		const { features, models, selection } = this.#parts;
		for (const feature of features.all) if (feature.beforeChoice) await feature.beforeChoice();
		const { primary } = selection;
		const chain = models.chain(primary);
		const candidates = models.candidates(primary, chain, isSized && chain.length > 0 ? this.#route.size() : undefined);
		return {
			active: this.target,
			primary,
			mayReturn: this.#route.purpose === "turn" && selection.mayReturn,
			candidates,
		};
	}

	#planWith(
		permits: readonly Permit[],
		target: Target,
		signal: AbortSignal | undefined,
		more?: Plan["prepare"],
	): Omit<Plan, "purpose"> {
		const { session, waiter } = this.#parts;
		const lastWait = async (): Promise<void> => {
			for (const permit of permits) {
				const wait = await permit.lastWait?.();
				if (wait) await this.#sleep(wait, signal, () => {}).finally(() => waiter.end());
			}
		};
		const prepare = (attempt: Attempt): void => {
			for (const permit of permits) holdUntilOver(permit, attempt);
			more?.(attempt);
		};
		return { ...this.planFor(target), watch: session.watch(), lastWait, prepare };
	}

	async #move(step: Switch, isRequestAtFault: boolean): Promise<boolean> {
		const from = this.target;
		const to = targetOf(step.model, step.account);
		const why = { reason: step.reason, cause: this.journal.causeOf(from, step) };
		if (!(await this.#route.moveTo(to, why, isRequestAtFault))) return false;
		this.journal.announceSwitch(from, to, step, this.#parts.selection.primary);
		return true;
	}

	async #sleep(step: Wait, signal: AbortSignal | undefined, skip: () => void): Promise<boolean> {
		const { waiter, credentials } = this.#parts;
		const { target } = this;
		const beganMs = Date.now();
		const options = { signal, hasSpinner: this.#route.purpose === "turn", skip };
		await waiter.sleep(this.journal.countdownFor(target, step, this.#hasChain), step.checkAtMs, options);
		if (waiter.isShutDown) return false;
		this.journal.addWait(target, Date.now() - beganMs);
		credentials.lookAtLogins();
		this.#rereadSettingsIfDue(Date.now() - beganMs);
		await this.#route.onTick();
		return !signal?.aborted;
	}

	/** So that a sleeping job can be given a chain, or a higher limit on spending. */
	#rereadSettingsIfDue(sleptMs: number): void {
		this.#sleptSinceRereadMs += sleptMs;
		if (this.#sleptSinceRereadMs < REREAD_SETTINGS_MS) return;
		this.#sleptSinceRereadMs = 0;
		this.#parts.session.config.rereadUserFile();
	}
}

function holdUntilOver(permit: Permit, attempt: Attempt): void {
	const timer = permit.renew && setInterval(permit.renew, LEASE_MS / 4).unref();
	attempt.whenOver(() => {
		clearInterval(timer);
		permit.release();
	});
}
