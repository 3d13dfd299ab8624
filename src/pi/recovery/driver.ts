import type { AssistantMessage } from "@earendil-works/pi-ai";
import { Attempts, type Failed, type Stage } from "../../core/attempts.ts";
import type { ErrorReport } from "../../core/failure/evidence.ts";
import { type Failure, isAboutAccount } from "../../core/failure/failure.ts";
import { affordableGapMs, fullestWindow } from "../../core/failure/rate-headers.ts";
import { excerptOf } from "../../core/failure/redact.ts";
import type { Finding } from "../../core/guard/guards.ts";
import { TICKET_LEASE_MS } from "../../core/health/queue.ts";
import type { Candidate } from "../../core/policy/candidates.ts";
import { withSignedCalls } from "../../core/repair/reasoning.ts";
import { isPayload } from "../../core/repair/repair.ts";
import { Treatment } from "../../core/repair/repairs.ts";
import type { Send, StepAfterFailure, Stop, Switch, Wait } from "../../core/step.ts";
import { nameOf, ownerOf, type Target, targetOf } from "../../core/target.ts";
import { type World, withCooldowns } from "../../core/world.ts";
import type { Alerts } from "../../report/alerts.ts";
import { type Incident, Journal } from "../../report/journal.ts";
import { plain } from "../../report/output.ts";
import type { Accounts } from "../accounts/accounts.ts";
import type { Credentials } from "../accounts/credentials.ts";
import type { Attempt } from "../attempt/attempt.ts";
import { wantsPlaceholderSignatures } from "../attempt/gemini.ts";
import type { ConversationSize } from "../models/conversation-size.ts";
import type { Models } from "../models/models.ts";
import { HOST_CAN_RECOVER, type Session } from "../session.ts";
import type { Cures } from "../transcript/cures.ts";
import type { Waiter } from "./waiter.ts";
import type { SessionWorld } from "./world.ts";

/** What every request of a session shares. */
export interface Shared {
	session: Session;
	world: SessionWorld;
	models: Models;
	accounts: Accounts;
	credentials: Credentials;
	cures: Cures;
	waiter: Waiter;
	alerts: Alerts;
}

/** Where a turn and a summary differ. A turn changes the session's model, and a summary only its own. */
export interface Sender {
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

/** An attempt that is over. `finding` is what a guard has against the reply. */
export interface Ended {
	attempt: Attempt;
	reply: AssistantMessage;
	finding?: Finding;
	endedAtMs: number;
}

/** A failure, with all that `Attempts` and the journal need of it. */
export type Setback = Omit<Failed, "mayCompact"> & Incident;

/** Joins `Attempts` to pi: it turns pi's replies into outcomes, and carries out the steps that follow. */
export class Request {
	readonly attempts: Attempts;
	readonly treatment: Treatment;
	readonly journal: Journal;
	readonly world: World;
	readonly #shared: Shared;
	readonly #sender: Sender;
	/** The owners whose credential has been renewed for this request. */
	readonly #renewed = new Set<string>();

	constructor(shared: Shared, sender: Sender) {
		const { session, world, models, cures, alerts } = shared;
		this.#shared = shared;
		this.#sender = sender;
		this.world = world.with((isSized) => {
			const primary = sender.primary();
			const chain = models.chain(primary);
			const candidates = models.candidates(primary, chain, isSized && chain.length > 0 ? sender.size() : undefined);
			return { active: this.target, primary, mayReturn: sender.mayReturn(), candidates };
		});
		this.attempts = new Attempts(this.world);
		this.treatment = new Treatment(() => cures.inForce());
		const names = {
			provider: (id: string) => models.providerName(id),
			model: (name: string) => models.catalog.find(name),
			hasAnswered: this.world.hasAnswered,
		};
		this.journal = new Journal(session, names, alerts, sender.kind);
	}

	get target(): Target {
		return this.#shared.accounts.targetFor(this.#sender.model());
	}

	/** The candidates, with the cooldowns that bind them now. */
	async candidates(): Promise<Candidate[]> {
		return withCooldowns(this.world.choices(false).candidates, await this.world.store.snapshot(), this.world);
	}

	/** Switches and waits until the request has reached `stage`. Nothing means that the user has cancelled. */
	async advance(stage: Stage, signal: AbortSignal | undefined): Promise<Send | Stop | undefined> {
		try {
			return await this.attempts.advance(stage, {
				move: (step, isRequestAtFault) => this.#move(step, isRequestAtFault),
				sleep: (step) => this.#sleep(step, signal),
			});
		} finally {
			this.#shared.waiter.end();
		}
	}

	/** Keeps the request's permit alive for as long as the attempt lasts. */
	holdPermit(attempt: Attempt): void {
		const { permit } = this.attempts.gate;
		if (!permit?.isLeased) return;
		const timer = setInterval(permit.renew, TICKET_LEASE_MS / 4).unref();
		attempt.whenLanded(() => clearInterval(timer));
	}

	curedPayload(target: Target, payload: unknown): unknown {
		const { session, models } = this.#shared;
		if (!isPayload(payload) || !session.settings.repair.enabled) return payload;
		const isGemini = wantsPlaceholderSignatures(models.catalog.find(nameOf(target)));
		return this.treatment.payload(target, isGemini ? withSignedCalls(payload) : payload);
	}

	/** The last moment before the request leaves. Returns the body to send. */
	async depart(attempt: Attempt, payload: unknown, signal: AbortSignal | undefined): Promise<unknown> {
		const cured = this.curedPayload(attempt.target, payload);
		const wait = await this.attempts.gate.distance(attempt.target);
		if (wait) await attempt.hold(this.#sleep(wait, signal).finally(() => this.#shared.waiter.end()));
		attempt.depart(isPayload(cured) ? cured : {});
		return cured;
	}

	async recordReply({ attempt, reply, endedAtMs }: Ended, isNoProgress = false): Promise<void> {
		const { session, cures } = this.#shared;
		const { target, sentAtMs } = attempt;
		const headers = attempt.responseTo(reply)?.headers ?? {};
		// Only where there is a choice of accounts is this worth a write for every reply.
		const planWindow = session.settings.accounts[target.provider] && fullestWindow(headers, endedAtMs);
		const budget = affordableGapMs(headers, reply.usage, endedAtMs);
		await this.attempts.recordReply({ target, sentAtMs, endedAtMs, affordableGapMs: budget, planWindow, isNoProgress });
		cures.keep(this.treatment.provenBy(target, endedAtMs));
		this.#renewed.clear();
		if (!isNoProgress) this.journal.close("recovered", target);
	}

	/** Names the failure, and looks for something to change that may cure it. */
	async readFailure({ attempt, reply, finding, endedAtMs }: Ended): Promise<Setback> {
		const { session, models, credentials } = this.#shared;
		const { target, sentAtMs, interruption } = attempt;
		const found = interruption?.kind === "failure" ? interruption.failure : finding;
		if (found && "class" in found) {
			const error = `${found.class === "empty" || found.class === "truncated" ? `The reply was ${found.class}` : "The reply failed"}: ${found.reason}.`;
			return { target, sentAtMs, endedAtMs, failure: found, error };
		}
		await credentials.identify(attempt, models.catalog.find(nameOf(target)));
		const report = found ? { ...found, provider: target.provider } : attempt.errorReport(reply);
		const setback = this.#read(found?.errorMessage ?? reply.errorMessage ?? "", report, attempt, endedAtMs);
		if (!HOST_CAN_RECOVER || session.isRouted) return setback;
		if (setback.failure.class === "auth") return this.#withRenewal(setback, attempt);
		const mayRepair = session.settings.repair.enabled && !found;
		return {
			...setback,
			remedy: mayRepair ? this.treatment.attempt(report, setback.failure, attempt, endedAtMs) : undefined,
		};
	}

	async recordFailure(setback: Setback, mayCompact: boolean): Promise<StepAfterFailure> {
		const step = await this.attempts.recordFailure({ ...setback, mayCompact });
		this.journal.record(setback, step);
		return step;
	}

	/** What is spent on a model that the user did not choose counts, whether or not the reply was any use. */
	charge({ attempt, reply }: Ended): void {
		if (nameOf(attempt.target) !== this.#sender.primary() && nameOf(attempt.target) === this.#sender.model()) {
			this.#shared.models.spending.add(reply.usage.cost.total);
		}
	}

	async close(outcome: "gave_up" | "cancelled"): Promise<void> {
		this.journal.close(outcome);
		this.treatment.dropTrials();
		this.#renewed.clear();
		await this.attempts.close();
	}

	#read(text: string, report: ErrorReport, attempt: Attempt, endedAtMs: number): Setback {
		const { session, world, credentials } = this.#shared;
		const { target, sentAtMs, secrets } = attempt;
		const failure = world.classify(report, endedAtMs);
		const hasWindow = session.settings.accounts[target.provider] && isAboutAccount(failure.class);
		const planWindow = hasWindow ? fullestWindow(report.response?.headers ?? {}, endedAtMs) : undefined;
		const credential = credentials.blamedBy(failure, attempt);
		return { target, sentAtMs, endedAtMs, failure, error: plain(excerptOf(text, secrets)), credential, planWindow };
	}

	async #withRenewal(setback: Setback, attempt: Attempt): Promise<Setback> {
		const owner = ownerOf(attempt.target);
		if (!isRenewable(setback.failure) || this.#renewed.has(owner)) return setback;
		try {
			const description = await this.#shared.credentials.renew(attempt);
			this.#renewed.add(owner);
			return { ...setback, remedy: description === undefined ? undefined : { name: "new-credential", description } };
		} catch (error) {
			// A login's host that is down is an outage, and one that refuses adds nothing to what the provider said.
			const errorMessage = (error as Error).message;
			const cause = this.#read(errorMessage, { errorMessage }, attempt, Date.now());
			return cause.failure.class === "auth" ? setback : cause;
		}
	}

	async #move(step: Switch, isRequestAtFault: boolean): Promise<boolean> {
		const from = this.target;
		const to = targetOf(step.model, step.account);
		if (!(await this.#sender.moveTo(step.model, isRequestAtFault))) return false;
		this.#shared.accounts.use(to);
		this.journal.announceSwitch(from, to, step, this.#sender.primary());
		return true;
	}

	async #sleep(step: Wait, signal: AbortSignal | undefined): Promise<boolean> {
		const { target } = this;
		const beganMs = Date.now();
		const skip = (): void => void this.attempts.override({ kind: "now" });
		const options = { signal, hasSpinner: this.#sender.kind === "turn", skip };
		await this.#shared.waiter.sleep(this.journal.countdownFor(target, step), step.checkAtMs, options);
		if (this.#shared.waiter.isShutDown) return false;
		this.journal.addWait(target, Date.now() - beganMs);
		await this.#sender.onTick();
		return !signal?.aborted;
	}
}

/** A refresh that pi has just made in vain is not made again, and a blocked account is not helped by one. */
function isRenewable({ trait, rule, status }: Failure): boolean {
	return (status === 401 || trait === "key_rejected") && rule !== "login-refused" && !rule.includes("blocked");
}
