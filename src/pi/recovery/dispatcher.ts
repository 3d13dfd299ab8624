import { Attempts, type Stage } from "../../core/attempts.ts";
import { type Decision, Episode, Halt, type Means } from "../../core/episode.ts";
import { affordableGapMs, fullestWindow } from "../../core/failure/rate-headers.ts";
import { shortfallOf } from "../../core/failure/shortfall.ts";
import type { Incident } from "../../core/incident.ts";
import type { Message } from "../../core/message.ts";
import type { Candidate } from "../../core/policy/candidates.ts";
import type { Send, Stop, Switch, Wait } from "../../core/step.ts";
import { isOurChoice, keyOf, nameOf, type Target, targetOf } from "../../core/target.ts";
import { type World, withCooldowns } from "../../core/world.ts";
import type { Owner } from "../../features/jobs/owner.ts";
import type { RunRecord } from "../../features/jobs/run-record.ts";
import { LEASE_MS } from "../../features/pace/queue.ts";
import type { ProvenRepairs } from "../../features/repair/proven-repairs.ts";
import type { Change } from "../../features/repair/repair.ts";
import { describe, wouldChange } from "../../features/repair/repairs.ts";
import { METERED_PLAN } from "../../features/spending/spending.ts";
import type { Alerts } from "../../report/alerts.ts";
import { dataOf } from "../../report/entries.ts";
import { type Closing, Journal } from "../../report/journal.ts";
import type { Accounts } from "../accounts/accounts.ts";
import type { Credentials } from "../accounts/credentials.ts";
import type { Attempt, Ended, Plan } from "../attempt/attempt.ts";
import type { Sender } from "../attempt/sender.ts";
import type { ConversationSize } from "../models/conversation-size.ts";
import type { Models } from "../models/models.ts";
import type { Selection, Why } from "../models/selection.ts";
import type { Safety } from "../safety.ts";
import type { Session } from "../session.ts";
import { Reader } from "./reader.ts";
import type { Waiter } from "./waiter.ts";
import type { SessionWorld } from "./world.ts";

/** The parts that every request of a session works with. */
export interface SessionParts {
	session: Session;
	safety: Safety;
	world: SessionWorld;
	models: Models;
	selection: Selection;
	accounts: Accounts;
	credentials: Credentials;
	cures: ProvenRepairs;
	sender: Sender;
	waiter: Waiter;
	alerts: Alerts;
	owner: Owner;
	record: RunRecord;
}

/** Where a turn and a summary differ. A turn changes the session's model, and a summary only its own. */
export interface Asker {
	kind: "turn" | "summary";
	/** The `provider/id` that the next attempt goes to. */
	model(): string;
	size(): ConversationSize;
	moveTo(to: Target, why: Why, isRequestAtFault: boolean): Promise<boolean>;
	/** Called all through a wait. */
	onTick(): Promise<void>;
}

/** Joins `Attempts` and `Episode` to pi: it turns pi's replies into outcomes, and carries out the steps that follow. */
export class Driver {
	readonly attempts: Attempts;
	readonly journal: Journal;
	readonly world: World;
	readonly #parts: SessionParts;
	readonly #asker: Asker;
	/** Both are about one request, and are dropped with it. */
	#episode!: Episode;
	#reader!: Reader;

	constructor(parts: SessionParts, asker: Asker) {
		const { session, world, models, selection, alerts } = parts;
		this.#parts = parts;
		this.#asker = asker;
		this.world = world.with((isSized) => {
			const { primary } = selection;
			const chain = models.chain(primary);
			const candidates = models.candidates(primary, chain, isSized && chain.length > 0 ? asker.size() : undefined);
			return { active: this.target, primary, mayReturn: asker.kind === "turn" && selection.mayReturn, candidates };
		});
		this.attempts = new Attempts(this.world);
		const names = {
			provider: (id: string) => models.providerName(id),
			model: (name: string) => models.catalog.find(name),
			hasAnswered: this.world.hasAnswered,
		};
		this.journal = new Journal(session, names, alerts, asker.kind);
		this.#startOver();
	}

	get target(): Target {
		return this.#parts.accounts.targetFor(this.#asker.model());
	}

	/** The candidates, with the cooldowns that bind them now. */
	async candidates(): Promise<Candidate[]> {
		return withCooldowns(this.world.choices(false).candidates, await this.world.store.snapshot(), this.world);
	}

	/** Switches and waits until the request has reached `stage`. Nothing means that the user has cancelled. */
	advance(stage: Stage, signal: AbortSignal | undefined): Promise<Send | Stop | undefined> {
		const move = (step: Switch, isRequestAtFault: boolean): Promise<boolean> => this.#move(step, isRequestAtFault);
		const sleep = (step: Wait): Promise<boolean> => this.#sleep(step, signal);
		return this.attempts.advance(stage, { move, sleep }).finally(() => this.#parts.waiter.end());
	}

	/** How any request goes to the target. */
	planFor(target: Target): Plan {
		const isOurs = isOurChoice(target, this.#parts.selection.primary);
		return { target, changes: this.#episode.changesFor(target), size: () => this.#asker.size(), isOurs };
	}

	/** The next attempt, which keeps its permit alive for as long as it lasts. */
	begin(signal: AbortSignal | undefined, plan: Partial<Plan> = {}): Attempt {
		const attempt = this.#parts.sender.begin({ ...this.#paced(plan.target ?? this.target, signal), ...plan });
		attempt.whenOver(this.#keepPermit());
		return attempt;
	}

	/** Sends a short conversation as `like` was sent, in its turn. Throws a `Halt` if it may not go there any more. */
	async probe(
		like: Pick<Attempt, "call" | "target">,
		history: readonly Message[],
		changes: readonly Change[],
		label?: string,
	): Promise<Ended> {
		const { sender, waiter } = this.#parts;
		const { call, target } = like;
		const signal = call?.options.signal;
		const step = await this.advance("send", signal);
		if (step?.action === "stop") throw new Halt({ step });
		if (!call || !step || signal?.aborted || keyOf(this.target) !== keyOf(target)) throw new Halt();
		if (label) waiter.showWork(label, this.#asker.kind === "turn");
		const plan = { ...this.#paced(target, signal), changes };
		const ended = await sender.probe(plan, call, history, signal).finally(this.#keepPermit());
		waiter.end();
		this.attempts.release();
		const { interruption } = ended.attempt;
		if (interruption?.kind === "stop")
			throw new Halt({ why: `The cause was not looked for: ${interruption.step.reason}.` });
		if (signal?.aborted) throw new Halt();
		return ended;
	}

	async recordReply({ attempt, reply, endedAtMs }: Ended, isNoProgress = false): Promise<void> {
		const { target, sentAtMs, changes, evidence } = attempt;
		const { input, cacheRead, cacheWrite } = reply.usage;
		const window = fullestWindow(evidence.headers, endedAtMs);
		// Only a choice of accounts, or a plan that now costs money, is worth a write for every reply.
		const isMetered = target.provider === METERED_PLAN && Number(window?.usedPercent) >= 100;
		const planWindow = this.#parts.session.settings.accounts[target.provider] || isMetered ? window : undefined;
		const budget = affordableGapMs(evidence.headers, reply.usage, endedAtMs);
		await this.attempts.recordReply({ target, sentAtMs, endedAtMs, affordableGapMs: budget, planWindow, isNoProgress });
		this.#announceBorrowed(attempt);
		// A summary has no tools and no images, so its answer clears no cure.
		const carried = this.#asker.kind === "turn" ? { changes, inputTokens: input + cacheRead + cacheWrite } : undefined;
		this.journal.announceCures(target, (await this.#episode.onAnswer(target, carried)).map(describe));
		this.#startOver();
		if (!isNoProgress) this.journal.close("recovered", target);
	}

	read(ended: Ended): Promise<Incident> {
		return this.#reader.incidentOf(ended);
	}

	/** Decides what follows a failure, after a diagnosis if that is the best thing to do. Without `ended`, it only decides. */
	async respond(incident: Incident, ended?: Ended, means: Partial<Means> = {}): Promise<Decision> {
		const { session } = this.#parts;
		const mayProbe = session.driver !== "off" && session.hostSettings().retry?.enabled !== false;
		const decision = await this.#episode.onFailure(incident, {
			sent: ended && this.#reader.sentIn(ended),
			probe: ended && mayProbe ? (...probe) => this.#failureOfProbe(ended, ...probe) : undefined,
			renew: ended && ((refused) => this.#reader.renew(refused, ended.attempt)),
			tell: (told, step) => this.journal.record(told, step),
			...means,
		});
		if (decision.option?.kind === "renew") this.journal.announceCures(incident.target, [decision.option]);
		return decision;
	}

	/** The lines of the final error. */
	explainStop(step: Stop): string[] {
		const { models, selection } = this.#parts;
		return this.journal.explainStop(
			step,
			this.target,
			this.#asker.kind === "summary" || models.chain(selection.primary).length > 0,
		);
	}

	async close(outcome: Closing): Promise<void> {
		this.journal.close(outcome);
		this.#startOver();
		await this.attempts.close();
	}

	/** A session that loses quality to another session's repair says so once. */
	#announceBorrowed({ target, evidence, size }: Attempt): void {
		const { cures, session } = this.#parts;
		for (const cure of cures.inForce(target).filter((one) => cures.isBorrowed(one))) {
			const line = `Repaired for ${nameOf(target)}, as other sessions found necessary: ${describe(cure).description}.`;
			const isSaid = session.ctx.sessionManager
				.getEntries()
				.some((entry) => dataOf(entry, "resilience.note")?.line === line);
			const request = { ...evidence, provider: target.provider, payload: evidence.givenPayload, size: size() };
			if (!isSaid && wouldChange(cure, request)) this.journal.note("repair", target, line, ["/retry retest drops it."]);
		}
	}

	#startOver(): void {
		this.#episode = new Episode(this.attempts, this.#parts.cures, this.world);
		this.#reader = new Reader(this.#parts);
	}

	async #failureOfProbe(
		like: Ended,
		history: readonly Message[],
		changes: readonly Change[],
		number: number,
	): Promise<Incident | undefined> {
		const ended = await this.probe(
			like.attempt,
			history,
			changes,
			this.journal.describeProbe(like.attempt.target, number),
		);
		if (ended.reply.stopReason === "error") return this.read(ended);
		// Silence counts as a rejection only where that is what is being looked into.
		const wasEmpty = like.objection && "class" in like.objection && like.objection.class === "empty";
		const objection = wasEmpty && ended.reply.stopReason !== "length" ? shortfallOf(ended.reply) : undefined;
		return objection && this.read({ ...ended, objection });
	}

	#paced(target: Target, signal: AbortSignal | undefined): Plan {
		const { session, waiter } = this.#parts;
		const hold = async (): Promise<void> => {
			const wait = await this.attempts.lastWait(target);
			if (wait) await this.#sleep(wait, signal).finally(() => waiter.end());
		};
		return { ...this.planFor(target), watch: session.watch(), hold };
	}

	/** Renews the permit until the returned function is called. */
	#keepPermit(): () => void {
		const renew = this.attempts.renewPermit;
		const timer = renew && setInterval(renew, LEASE_MS / 4).unref();
		return () => clearInterval(timer);
	}

	async #move(step: Switch, isRequestAtFault: boolean): Promise<boolean> {
		const [from, to] = [this.target, targetOf(step.model, step.account)];
		const why = { reason: step.reason, cause: this.journal.causeOf(from, step) };
		if (!(await this.#asker.moveTo(to, why, isRequestAtFault))) return false;
		this.journal.announceSwitch(from, to, step, this.#parts.selection.primary);
		return true;
	}

	async #sleep(step: Wait, signal: AbortSignal | undefined): Promise<boolean> {
		const { waiter, credentials } = this.#parts;
		const { target } = this;
		const beganMs = Date.now();
		const skip = (): void => void this.attempts.override({ kind: "now" });
		const options = { signal, hasSpinner: this.#asker.kind === "turn", skip };
		await waiter.sleep(this.journal.countdownFor(target, step), step.checkAtMs, options);
		if (waiter.isShutDown) return false;
		this.journal.addWait(target, Date.now() - beganMs);
		credentials.lookAtLogins();
		await this.#asker.onTick();
		return !signal?.aborted;
	}
}
