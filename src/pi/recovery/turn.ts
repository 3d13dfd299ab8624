import type { AssistantMessage } from "@earendil-works/pi-ai";
import type {
	AgentBeforeSettleEvent,
	BoundaryResult,
	ContextEvent,
	ContextEventResult,
	SessionBoundaryDraft,
	SessionCompactFailedEvent,
	TurnEndEvent,
} from "@earendil-works/pi-coding-agent";
import type { Target } from "../../core/target.ts";
import type { Countdown } from "../../report/phrases.ts";
import { countdown } from "../../report/phrases.ts";
import { PendingEdits } from "../feature.ts";
import { conversationSize } from "../models/conversation-size.ts";
import type { Selection } from "../models/selection.ts";
import type { Session } from "../session.ts";
import { cutOffBy, watchForSignals } from "../signals.ts";
import type { Leftovers } from "../transcript/context-edits.ts";
import { editsFor, endsInNudge, withRepliesBeforeNudges } from "../transcript/context-edits.ts";
import type { QueueMirror } from "../transcript/queue-mirror.ts";
import { Resumer, workLeft } from "../transcript/resume.ts";
import { partsIn, withoutCopies } from "../transcript/whole-reply.ts";
import { Boundaries } from "./boundaries.ts";
import { CONTINUATION_PATIENCE_MS, Continuation, nudgeEntry, retraction } from "./continuation.ts";
import type { SessionParts } from "./dispatcher.ts";
import { Dispatcher } from "./dispatcher.ts";
import { Ending } from "./ending.ts";
import { inspectReply } from "./inspection.ts";
import { Outgoing } from "./outgoing.ts";
import type { Next, Way } from "./reaction.ts";
import { EarlierParts, IDLE, leftoversOf, Reactor } from "./reaction.ts";

type Messages = ContextEvent["messages"];

/** `continuing` lasts from `turn_end` to the next turn. */
type State = Next | { kind: "continuing"; way: Way };

/**
 * Takes the session's turns through pi's events. A reply is judged at `message_end`. The wait and the switch come at
 * `turn_end`, where Esc still works, and from there pi sends the request again.
 */
export class Turn {
	readonly dispatcher: Dispatcher;
	readonly outgoing: Outgoing;
	readonly #parts: SessionParts;
	readonly #session: Session;
	readonly #selection: Selection;
	readonly #resumer: Resumer;
	readonly #boundaries: Boundaries;
	readonly #ending: Ending;
	readonly #reactor: Reactor;
	#state: State = IDLE;
	/** pi 0.87 does not say whether a run was aborted. */
	#runSignal: AbortSignal | undefined;

	constructor(parts: SessionParts, queue: QueueMirror) {
		const { session, selection } = parts;
		this.#parts = parts;
		this.#session = session;
		this.#selection = selection;
		this.#resumer = new Resumer(session, queue);
		this.dispatcher = new Dispatcher(parts, {
			purpose: "turn",
			model: () => session.modelName,
			size: () => conversationSize(session.ctx),
			moveTo: (to, why, isRequestAtFault) => selection.switchTo(to, why, isRequestAtFault),
			onTick: () => this.#noticeReselection(),
		});
		this.outgoing = new Outgoing(parts, this.dispatcher);
		this.#ending = new Ending(session, this.dispatcher);
		this.#reactor = new Reactor(parts, this.dispatcher, this.#ending);
		this.#boundaries = new Boundaries(parts.safety, {
			onTurnEnd: (event) => this.#onTurnEnd(event),
			afterTurnEnd: (event) => {
				if (this.#state.kind === "continuing" && this.#state.way === "turn") this.#resumer.getAheadOfFollowUps(event);
			},
			beforeSettle: (event) => this.#beforeSettle(event),
		});
	}

	get isUnderWay(): boolean {
		return this.#state.kind !== "idle";
	}

	/** Choosing the model here and at `turn_end`, and no later, lets pi name the right one in the system prompt. */
	async onPrompt(): Promise<undefined> {
		if (this.#resumer.isStarting) return;
		await this.#noticeReselection();
		this.#selection.onPrompt();
		this.#parts.credentials.lookAgain();
		for (const feature of this.#parts.features.all) await feature.onPrompt?.(this.dispatcher.request);
		await this.dispatcher.advance("choose", undefined);
	}

	async onTurnStart(): Promise<void> {
		if (this.#session.home.isOwn) watchForSignals();
		this.#runSignal = this.#session.ctx.signal;
		this.#resumer.onTurnStart();
		this.#selection.onRunStart();
		this.#enter(IDLE);
		await this.#noticeReselection();
	}

	/** Holds the request until it may go. pi has fixed its model by now, so one that should go elsewhere is not sent. */
	async beforeRequest(messages: Messages): Promise<ContextEventResult> {
		const { ctx, modelName, subagentName } = this.#session;
		this.#session.lookAgain();
		const history = withRepliesBeforeNudges(withoutCopies(this.#resumer.historyFor(messages)));
		const isNudged = endsInNudge(history);
		const continuation = this.dispatcher.request.stateOf(Continuation);
		// Steering that has come in behind the nudge makes this a request of the user's.
		if (!isNudged) continuation.of = undefined;
		const patience = continuation.of && AbortSignal.timeout(CONTINUATION_PATIENCE_MS);
		const step = await this.dispatcher.advance(
			"send",
			patience ? AbortSignal.any([ctx.signal ?? patience, patience]) : ctx.signal,
		);
		const isLastRead = ctx.mode === "print" || subagentName !== undefined;
		this.dispatcher.request.stateOf(EarlierParts).text = isLastRead && isNudged ? partsIn(history) : "";
		this.#selection.showStatus();
		const attempt = this.dispatcher.begin(step?.action === "send" ? step.permits : [], ctx.signal, {
			target: this.#parts.accounts.targetFor(modelName),
			isOurIdea: isNudged,
			...(patience && { watch: { ...this.#session.watch(), timeoutMs: CONTINUATION_PATIENCE_MS } }),
		});
		this.outgoing.claim(attempt);
		if (step?.action === "stop") attempt.interrupt({ kind: "stop", step });
		else if (patience?.aborted) attempt.interrupt({ kind: "enough" });
		else if (step && this.#session.modelName !== modelName) attempt.interrupt({ kind: "reroute" });
		return { messages: history };
	}

	/** Returns the message that leads pi to the next step, if it is not the reply itself. */
	async onReply(reply: AssistantMessage): Promise<AssistantMessage | undefined> {
		const { sender, features, ports } = this.#parts;
		const ended = await sender.end(this.outgoing.finish(reply), reply, true);
		const inspected = await inspectReply(features.checks, { ...ended, requester: this.dispatcher });
		this.#selection.showStatus();
		const { next, message } = await this.#reactor.to(inspected);
		const maySwitch = this.#selection.isOnFallback || Object.keys(ports.store.latest.cooldowns).length > 0;
		this.#enter(next, maySwitch);
		return message;
	}

	async onSettled(isAborted: boolean = this.#runSignal?.aborted === true): Promise<void> {
		this.outgoing.attempt?.finish();
		this.outgoing.attempt = undefined;
		this.#enter(IDLE);
		await this.#ending.close(cutOffBy(this.#session.ctx.mode) ? "unfinished" : "cancelled");
		this.dispatcher.journal.onSettled();
		for (const feature of this.#parts.features.all) feature.onSettled?.(isAborted);
	}

	/** Leaves nothing armed or held. */
	standDown(): void {
		this.outgoing.close();
	}

	async onModelSelect(): Promise<void> {
		if (!this.#selection.isOwnSelection) await this.#onUserChoice();
	}

	/** In the TUI, Esc ends only the compaction; the run must not go on elsewhere after that. */
	onCompactionFailed({ aborted, reason }: SessionCompactFailedEvent): void {
		if (aborted && reason === "overflow") this.#enter(IDLE);
	}

	/** Takes up a run that has ended, with no new user message: at once, or on a target once its wait is over. */
	async resume(after?: { target: Target; wait: Countdown }): Promise<void> {
		const { recovery, journal } = this.dispatcher;
		this.#parts.credentials.lookAgain();
		if (after) {
			await this.#selection.switchTo(after.target, { reason: "you wait for its reset" });
			journal.labelDelay(after.wait);
			this.#session.output.progress(countdown(after.wait, Date.now()));
			recovery.waitUntil(after.wait.untilMs);
		} else {
			recovery.sendNow();
		}
		this.#resumer.startRun(workLeft(this.#session.ctx) === "go_on");
		this.#enter(IDLE);
	}

	/** The active model gets a fresh start, whatever we knew of it. */
	async startAfresh(): Promise<void> {
		await this.dispatcher.recovery.startAfresh(this.dispatcher.target);
		this.#parts.waiter.wake();
	}

	async #onTurnEnd(event: TurnEndEvent): Promise<BoundaryResult> {
		const { ctx } = this.#session;
		const state = this.#state;
		if (state.kind === "ask_again") return this.#askAgain(event, state.way, state.leftovers);
		await this.#noticeReselection();
		if (state.kind === "with_pi") {
			this.#state = { ...state, entryId: event.messageEntryId };
			return { entries: event.entries };
		}
		const entries = [...event.entries, ...this.#resumer.omissions(event)];
		if (state.kind === "retract") entries.push(...retraction(event));
		if (event.outcome !== "completed" || ctx.signal?.aborted) return { entries };
		if (state.kind === "continue" && event.context.pendingMessages.length === 0) {
			this.dispatcher.request.stateOf(Continuation).of = state.reply;
			return { entries: [...entries, nudgeEntry(state.nudge)], continue: true };
		}
		if (event.toolResults.length > 0 || ctx.hasPendingMessages()) await this.dispatcher.advance("choose", ctx.signal);
		return { entries };
	}

	async #askAgain(event: TurnEndEvent, way: Way, leftovers: Leftovers): Promise<BoundaryResult> {
		const { ctx } = this.#session;
		this.#state = { kind: "continuing", way };
		const wanted: SessionBoundaryDraft[] = [];
		for (const make of this.dispatcher.request.stateOf(PendingEdits).makers.splice(0))
			wanted.push(...(await make(ctx.signal)));
		// The failed reply is gone by now, so even a fault of ours must not keep the request from being sent again.
		await this.dispatcher.advance("wait", ctx.signal).catch((error) => this.#parts.safety.fault(error, ctx));
		const isCancelled = ctx.signal?.aborted === true;
		const earlier = event.context.contextEntries.filter(({ sourceEntry }) => sourceEntry.id !== event.messageEntryId);
		const edits = editsFor(event.messageEntryId, isCancelled ? { kept: leftovers.kept } : leftovers, earlier);
		const entries = [...event.entries, ...edits, ...wanted];
		if (isCancelled) return { entries: [...entries, ...this.#resumer.omissions(event)] };
		return way === "turn" ? { entries, continue: true } : { entries };
	}

	async #beforeSettle({ entries }: AgentBeforeSettleEvent): Promise<BoundaryResult> {
		const state = this.#state;
		if (state.kind === "continuing" && state.way === "settle") return { entries, continue: true };
		if (state.kind !== "with_pi" || !state.entryId) return { entries };

		const { ended, message, entryId } = state;
		const incident = { ...state.incident, mayCompact: false, endedAtMs: Date.now() };
		// pi had nothing to compact. There is no live abort signal here, so the remedies get their turn at the next request.
		if (
			incident.failure.class === "context_overflow" &&
			this.dispatcher.recovery.proposalsFor(incident, ended).length > 0
		)
			return { entries: [...entries, ...editsFor(entryId, {})], continue: true };
		const { step } = await this.dispatcher.onFailure(incident);
		if (step.action === "stop" || step.action === "hand_over") {
			await this.#ending.giveUpAfterPi({ skipped: [], ...step, action: "stop" });
			// pi may have omitted the reply already; without it, `-p` would print nothing and exit with 0.
			return { entries: [...entries, ...editsFor(entryId, { kept: message.content })] };
		}
		// Esc could not end a wait here either, so that is served before the request.
		await this.dispatcher.advance("choose", undefined);
		return {
			entries: [...entries, ...editsFor(entryId, leftoversOf(incident.failure, step, message))],
			continue: true,
		};
	}

	#enter(state: State, maySwitch = false): void {
		this.#state = state;
		this.#boundaries.listen(this.isUnderWay || this.#resumer.isPending || maySwitch);
	}

	async #noticeReselection(): Promise<void> {
		if (this.#selection.wasReselected()) await this.#onUserChoice();
	}

	async #onUserChoice(): Promise<void> {
		this.#selection.adoptActiveModel();
		await this.startAfresh();
	}
}
