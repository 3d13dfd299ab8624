import type { AssistantMessage } from "@earendil-works/pi-ai";
import { Attempts, type Stage, type Steps } from "../../core/attempts.ts";
import { fullName, type ModelName } from "../../core/chain.ts";
import { affordableGapMs, fullestWindow } from "../../core/failure/rate-headers.ts";
import { TICKET_LEASE_MS } from "../../core/health/queue.ts";
import type { Message } from "../../core/message.ts";
import type { Candidate } from "../../core/policy/candidates.ts";
import { UNSIGNED_CALLS } from "../../core/repair/reasoning.ts";
import { type Change, type Edits, NO_EDITS } from "../../core/repair/repair.ts";
import { describe, Treatment } from "../../core/repair/repairs.ts";
import type { Send, StepAfterFailure, Stop, Switch, Wait } from "../../core/step.ts";
import { isOurChoice, nameOf, type Target, targetOf } from "../../core/target.ts";
import { type World, withCooldowns } from "../../core/world.ts";
import type { Alerts } from "../../report/alerts.ts";
import { type Closing, Journal } from "../../report/journal.ts";
import type { Accounts } from "../accounts/accounts.ts";
import type { Credentials } from "../accounts/credentials.ts";
import { Attempt, type Plan } from "../attempt/attempt.ts";
import { wantsPlaceholderSignatures } from "../attempt/gemini.ts";
import { PROBE, sendProbe } from "../attempt/probe.ts";
import type { Call, PiModel } from "../attempt/wrapper.ts";
import type { ConversationSize } from "../models/conversation-size.ts";
import { largestAnsweredTokens } from "../models/conversation-size.ts";
import type { Models } from "../models/models.ts";
import type { Safety } from "../safety.ts";
import type { Session } from "../session.ts";
import type { Cures } from "../transcript/cures.ts";
import { Diagnosis, type Probe } from "./diagnosis.ts";
import { type Ended, RENEWAL, Reader, type Setback } from "./reader.ts";
import type { Waiter } from "./waiter.ts";
import type { SessionWorld } from "./world.ts";

export const MAKING_ROOM = { name: "make-room", description: "making room" };

/** What every request of a session shares. */
export interface Shared {
	session: Session;
	safety: Safety;
	world: SessionWorld;
	models: Models;
	accounts: Accounts;
	credentials: Credentials;
	cures: Cures;
	waiter: Waiter;
	alerts: Alerts;
}

/** Where a turn and a summary differ. A turn changes the session's model, and a summary only its own. */
export interface Asker {
	kind: "turn" | "summary";
	/** The `provider/id` that the next attempt goes to, and the one that the user chose. */
	model(): string;
	primary(): string;
	mayReturn(): boolean;
	size(): ConversationSize;
	moveTo(model: string, isRequestAtFault: boolean): Promise<boolean>;
	/** Called all through a wait. */
	onTick(): Promise<void>;
}

/** Joins `Attempts` to pi: it turns pi's replies into outcomes, and carries out the steps that follow. */
export class Driver {
	readonly attempts: Attempts;
	readonly #treatment: Treatment;
	readonly journal: Journal;
	readonly world: World;
	readonly #shared: Shared;
	readonly #asker: Asker;
	readonly #reader: Reader;
	readonly #diagnosis: Diagnosis;
	/** Where a probe's failure has ended the trying. */
	#stop: Stop | undefined;

	constructor(shared: Shared, asker: Asker) {
		const { session, world, models, cures, alerts } = shared;
		this.#shared = shared;
		this.#asker = asker;
		this.world = world.with((isSized) => {
			const primary = asker.primary();
			const chain = models.chain(primary);
			const candidates = models.candidates(primary, chain, isSized && chain.length > 0 ? asker.size() : undefined);
			return { active: this.target, primary, mayReturn: asker.mayReturn(), candidates };
		});
		this.attempts = new Attempts(this.world);
		this.#treatment = new Treatment(() => cures.inForce());
		this.#reader = new Reader(shared, this.#treatment);
		this.#diagnosis = new Diagnosis(this.attempts, this.#treatment, {
			isAllowed: () =>
				session.settings.repair.enabled && session.driver !== "off" && session.hostSettings().retry?.enabled !== false,
			hasAnswered: this.world.hasAnswered,
			isLargest: (target) => asker.size().tokens > largestAnsweredTokens(session.ctx, target),
		});
		const names = {
			provider: (id: string) => models.providerName(id),
			model: (name: string) => models.catalog.find(name),
			hasAnswered: this.world.hasAnswered,
		};
		this.journal = new Journal(session, names, alerts, asker.kind);
	}

	get target(): Target {
		return this.#shared.accounts.targetFor(this.#asker.model());
	}

	targetFor(model: ModelName): Target {
		return this.#shared.accounts.targetFor(fullName(model));
	}

	/** The candidates, with the cooldowns that bind them now. */
	async candidates(): Promise<Candidate[]> {
		return withCooldowns(this.world.choices(false).candidates, await this.world.store.snapshot(), this.world);
	}

	/** Switches, waits and probes until the request has reached `stage`. Nothing means that the user has cancelled. */
	async advance(stage: Stage, signal: AbortSignal | undefined): Promise<Send | Stop | undefined> {
		const steps: Steps = {
			move: (step, isRequestAtFault) => this.#move(step, isRequestAtFault),
			sleep: (step) => this.#sleep(step, signal),
		};
		const probeDue = (): Probe | undefined => (stage === "choose" ? undefined : this.#diagnosis.probeFor(this.target));
		try {
			while (!this.#stop) {
				const reached = probeDue() ? "send" : stage;
				const step = await this.attempts.advance(reached, steps);
				const probe = probeDue();
				if (step?.action !== "send" || !probe) return step;
				if (reached === "send") await this.#experiment(probe, signal);
				if (signal?.aborted || this.#shared.waiter.isShutDown) return undefined;
			}
			return this.#stop;
		} finally {
			this.#shared.waiter.end();
		}
	}

	editsFor(target: Target, more: readonly Change[] = []): Edits {
		const { session, models } = this.#shared;
		if (!session.settings.repair.enabled) return NO_EDITS;
		const isGemini = wantsPlaceholderSignatures(models.catalog.find(nameOf(target)));
		return this.#treatment.edits(target, isGemini ? [...more, { repair: UNSIGNED_CALLS.name, edit: true }] : more);
	}

	/** The next attempt, which keeps its permit alive for as long as it lasts. */
	begin(signal: AbortSignal | undefined, plan: Partial<Plan> = {}): Attempt {
		const { session, waiter } = this.#shared;
		const { target = this.target } = plan;
		const hold = async (): Promise<void> => {
			const wait = await this.attempts.lastWait(target);
			if (wait) await this.#sleep(wait, signal).finally(() => waiter.end());
		};
		const attempt = new Attempt({ target, watch: session.watch(), edits: this.editsFor(target), hold, ...plan });
		const renew = this.attempts.renewPermit;
		const timer = renew && setInterval(renew, TICKET_LEASE_MS / 4).unref();
		attempt.whenOver(() => clearInterval(timer));
		return attempt;
	}

	/** Sends a short conversation to the target, as `like` was sent. */
	async probe(
		like: Call,
		history: readonly Message[],
		changes: readonly Change[],
		signal: AbortSignal | undefined,
	): Promise<{ reply: AssistantMessage; setback?: Setback }> {
		const target = this.targetFor(like.model);
		const attempt = this.begin(signal, { ...PROBE, target, edits: this.editsFor(target, changes) });
		const reply = await sendProbe(attempt, this.#shared.session.access, like, history, signal);
		const ended = { attempt, reply, endedAtMs: Date.now() };
		await this.charge(ended, true);
		return { reply, setback: reply.stopReason === "error" ? await this.#reader.name(ended) : undefined };
	}

	async recordReply({ attempt, reply, endedAtMs }: Ended, isNoProgress = false): Promise<void> {
		const { session, cures } = this.#shared;
		const { target, sentAtMs } = attempt;
		const { headers } = attempt.evidence;
		// Only where there is a choice of accounts is this worth a write for every reply.
		const planWindow = session.settings.accounts[target.provider] && fullestWindow(headers, endedAtMs);
		const budget = affordableGapMs(headers, reply.usage, endedAtMs);
		await this.attempts.recordReply({ target, sentAtMs, endedAtMs, affordableGapMs: budget, planWindow, isNoProgress });
		const proven = this.#treatment.provenBy(target, endedAtMs);
		cures.keep(proven);
		this.journal.announceCures(target, proven.map(describe));
		this.#startOver();
		if (!isNoProgress) this.journal.close("recovered", target);
	}

	/** Names the failure, and looks for something to change or to try. */
	async read(ended: Ended, mayCompact = false): Promise<Setback> {
		this.#shared.credentials.lookAtLogins();
		return this.#diagnosis.afterFailure(await this.#reader.read(ended), ended.attempt, mayCompact);
	}

	/** A model that takes the whole request loses less than any way of making it smaller. */
	async hasRoomElsewhere(setback: Setback): Promise<boolean> {
		const { step, hasAlternative } = await this.attempts.weigh({ ...setback, mayCompact: false }, 0);
		return hasAlternative && step.action === "switch" && !step.drawback;
	}

	/** A request that has been made smaller is another request. */
	forgetDiagnosis(): void {
		this.#diagnosis.forget(this.target);
	}

	async recordFailure(setback: Setback, mayCompact: boolean): Promise<StepAfterFailure> {
		const step = await this.attempts.recordFailure({ ...setback, mayCompact });
		this.journal.record(setback, step);
		if (setback.remedy?.name === RENEWAL) this.journal.announceCures(setback.target, [setback.remedy]);
		return step;
	}

	/** What our own choice has cost counts, whether or not the reply was any use. */
	async charge({ attempt: { target, evidence }, reply }: Omit<Ended, "endedAtMs">, isProbe = false): Promise<void> {
		// The user may have chosen another model while this one was answering.
		const isOurs = nameOf(target) === this.#asker.model() && isOurChoice(target, this.#asker.primary());
		if (isOurs || isProbe) await this.#shared.models.spending.add(target, reply, evidence.reportedUsd);
	}

	/** For a request that is no attempt. */
	async isOverBudget(model: PiModel): Promise<boolean> {
		const { models } = this.#shared;
		await models.spending.refresh();
		return models.whyOverBudget(model, this.targetFor(model), this.#asker.primary()) !== undefined;
	}

	/** The lines of the final error. */
	explainStop(step: Stop): string[] {
		const hasChain = this.#asker.kind === "summary" || this.#shared.models.chain(this.#asker.primary()).length > 0;
		return this.journal.explainStop(step, this.target, hasChain);
	}

	async close(outcome: Closing): Promise<void> {
		this.journal.close(outcome);
		this.#treatment.dropTrials();
		this.#startOver();
		await this.attempts.close();
	}

	#startOver(): void {
		this.#reader.reset();
		this.#diagnosis.reset();
		this.#stop = undefined;
	}

	async #experiment({ experiment, number, like }: Probe, signal: AbortSignal | undefined): Promise<void> {
		const { target } = this;
		this.#shared.waiter.showWork(this.journal.describeProbe(target, number), this.#asker.kind === "turn");
		const result = await this.probe(like, experiment.history, experiment.changes, signal);
		this.attempts.release();
		if (signal?.aborted) return;
		const setback = this.#diagnosis.afterProbe(target, result.setback);
		const step = setback && (await this.recordFailure(setback, false));
		if (step?.action === "stop") this.#stop = step;
	}

	async #move(step: Switch, isRequestAtFault: boolean): Promise<boolean> {
		const from = this.target;
		const to = targetOf(step.model, step.account);
		if (!(await this.#asker.moveTo(step.model, isRequestAtFault))) return false;
		this.#shared.accounts.use(to);
		this.journal.announceSwitch(from, to, step, this.#asker.primary());
		return true;
	}

	async #sleep(step: Wait, signal: AbortSignal | undefined): Promise<boolean> {
		const { target } = this;
		const beganMs = Date.now();
		const skip = (): void => void this.attempts.override({ kind: "now" });
		const options = { signal, hasSpinner: this.#asker.kind === "turn", skip };
		await this.#shared.waiter.sleep(this.journal.countdownFor(target, step), step.checkAtMs, options);
		if (this.#shared.waiter.isShutDown) return false;
		this.journal.addWait(target, Date.now() - beganMs);
		this.#shared.credentials.lookAtLogins();
		await this.#asker.onTick();
		return !signal?.aborted;
	}
}
