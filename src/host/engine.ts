import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { ContextEvent, ContextEventResult, SessionCompactFailedEvent } from "@earendil-works/pi-coding-agent";
import type { ChildRules } from "../agents/family.ts";
import { warmUpRules } from "../failure/classify.ts";
import { FileHealthStore } from "../health/file-store.ts";
import type { HealthStore } from "../health/state.ts";
import { CompactionRescue } from "./compaction.ts";
import { Gate } from "./gate.ts";
import { Journal } from "./journal.ts";
import { Judge } from "./judge.ts";
import { Ledger } from "./ledger.ts";
import { Recovery } from "./recovery.ts";
import { Resumer } from "./resumer.ts";
import { Roster } from "./roster.ts";
import { Route } from "./route.ts";
import type { Request, Session } from "./session.ts";
import { type Wait, Waiter, type WaitOutcome } from "./waiter.ts";

export async function createEngine(session: Session): Promise<Engine> {
	warmUpRules();
	const isChild = session.subagentName !== undefined;
	return new Engine(session, isChild ? await (await import("../agents/family.ts")).childRules(session) : undefined);
}

/** The parts that deal with failures, and the order in which pi's events reach them. */
export class Engine {
	readonly session: Session;
	readonly health: HealthStore;
	readonly roster: Roster;
	readonly route: Route;
	readonly waiter: Waiter;
	readonly resumer: Resumer;
	readonly recovery: Recovery;
	readonly judge: Judge = new Judge(this);
	readonly journal: Journal = new Journal(this);
	readonly ledger: Ledger = new Ledger(this);
	readonly gate: Gate = new Gate(this);
	readonly compaction: CompactionRescue = new CompactionRescue(this);

	constructor(session: Session, child: ChildRules | undefined) {
		this.session = session;
		this.health = new FileHealthStore(session.healthPath, (problem) => session.output.warnOnce(problem));
		this.roster = new Roster(session, this.health, child);
		this.route = new Route(session, this.roster);
		this.waiter = new Waiter(session, () => this.#noticeReselection());
		this.resumer = new Resumer(session);
		this.recovery = new Recovery(this);
	}

	/** Choosing the model this early lets pi name the right one in the system prompt. */
	async onPrompt(): Promise<undefined> {
		if (this.resumer.isStarting) return;
		this.#noticeReselection();
		this.route.onPrompt();
		this.gate.clearance = { kind: "prompt" };
		await this.gate.chooseModel();
	}

	/** On a loop's first turn a wait here would show no spinner and come before the user's message. */
	async onTurnStart(turnIndex: number): Promise<void> {
		this.resumer.onTurnStart();
		this.recovery.boundaries.clear();
		this.#noticeReselection();
		if (turnIndex === 0) await this.gate.chooseModel();
		else await this.gate.admit(false);
	}

	async beforeRequest(messages: ContextEvent["messages"]): Promise<ContextEventResult> {
		const admission = await this.gate.admit(true);
		this.gate.reset();
		if (admission === "reroute") this.resumer.interrupt("reroute");
		return { messages: this.recovery.stitcher.removeCopies(this.resumer.hide(messages)) };
	}

	onReply(message: AssistantMessage, request: Request, endedAtMs: number): Promise<AssistantMessage | undefined> {
		return this.recovery.onReply(message, request, endedAtMs);
	}

	onStall(): void {
		if (this.session.request.kind === "sent") this.resumer.interrupt("stall");
	}

	onSettled(): void {
		if (this.recovery.boundaries.restartIfInterrupted()) return;
		this.gate.reset();
		this.recovery.boundaries.clear();
		this.recovery.endBurst("cancelled");
	}

	onModelSelect(): void {
		if (!this.route.isOwnSelection) this.#onUserChoice();
	}

	async onCompactionFailed(event: SessionCompactFailedEvent): Promise<void> {
		// In the TUI, Esc ends only the compaction; the run must not go on elsewhere after that.
		if (event.aborted && event.reason === "overflow") this.recovery.boundaries.clear();
		await this.compaction.onFailed(event);
		this.recovery.boundaries.updateSubscriptions();
	}

	/** Waits inside a turn, where Esc can end it. */
	async wait(wait: Wait): Promise<WaitOutcome> {
		const { ctx, modelName } = this.session;
		const beganMs = Date.now();
		const outcome = await this.waiter.wait(wait, ctx.signal);
		this.journal.addWait(modelName, Date.now() - beganMs);
		return outcome;
	}

	/** Takes up a run that has ended, with no new user message: at once, or after `wait`. */
	resume(wait?: Wait): void {
		this.gate.clearance = wait ? { kind: "after", wait } : { kind: "cleared" };
		this.resumer.startRun();
		this.recovery.boundaries.updateSubscriptions();
	}

	/** The active model gets a fresh start, whatever we knew of it. */
	startAfresh(): void {
		this.ledger.forget(this.session.modelName);
		this.recovery.resetBudgets();
		if (this.gate.clearance.kind === "after") this.gate.reset();
		this.waiter.end("rerouted");
	}

	async close(): Promise<void> {
		this.waiter.end("cancelled");
		await this.health.flush();
	}

	#noticeReselection(): void {
		if (this.route.wasReselected()) this.#onUserChoice();
	}

	#onUserChoice(): void {
		this.route.adoptActiveModel();
		this.startAfresh();
	}
}
