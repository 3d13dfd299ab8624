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
import { CONTINUE_NUDGE } from "../../core/failure/shortfall.ts";
import type { Incident } from "../../core/incident.ts";
import { callsOf, textOf } from "../../core/message.ts";
import type { Retry, Switch } from "../../core/step.ts";
import type { Target } from "../../core/target.ts";
import { Doubts } from "../../features/guards/feature.ts";
import { FINISH_NUDGE, hasOpenEnding } from "../../features/guards/open-ending.ts";
import { withholdFrom } from "../../features/repair/storage.ts";
import { OUTGROWN, Room, type Way as WayToRoom } from "../../features/size/fit-turn.ts";
import { NUDGE_MESSAGE } from "../../report/entries.ts";
import { type Countdown, countdown } from "../../report/phrases.ts";
import type { Ended } from "../attempt/attempt.ts";
import { exitWith } from "../exit-status.ts";
import { conversationSize } from "../models/conversation-size.ts";
import type { Selection } from "../models/selection.ts";
import type { Session } from "../session.ts";
import { editsFor, endsInNudge, type Leftovers, withRepliesBeforeNudges } from "../transcript/context-edits.ts";
import type { QueueMirror } from "../transcript/queue-mirror.ts";
import {
	asError,
	asOverflow,
	cancelledCall,
	leavesToolRow,
	piReading,
	placeholder,
} from "../transcript/replacements.ts";
import { Resumer, workLeft } from "../transcript/resume.ts";
import { partsIn, withoutCopies, withParts } from "../transcript/whole-reply.ts";
import { Boundaries } from "./boundaries.ts";
import { Driver, type SessionParts } from "./dispatcher.ts";
import { Ending } from "./ending.ts";
import { HandOver } from "./hand-over.ts";
import { offerWayOut } from "./offer.ts";
import { Outgoing } from "./outgoing.ts";
import { piCompactsFor } from "./own-compaction.ts";
import { claimSummaries } from "./summary.ts";

type Messages = ContextEvent["messages"];

/** How the next request gets sent: in the same loop, or from the end of a loop that an error ended. */
type Way = "turn" | "settle";

type MakeRoom = (signal: AbortSignal | undefined) => Promise<SessionBoundaryDraft[]>;

const CONTINUATION_PATIENCE_MS = 30_000;

type State =
	| { kind: "idle" }
	/** From `message_end` to `turn_end`, and from there to the next turn. */
	| { kind: "decided"; way: Way; leftovers: Leftovers; makeRoom?: MakeRoom }
	| { kind: "continuing"; way: Way }
	/** A finished reply is to be continued, unless something is queued. */
	| { kind: "open"; reply: AssistantMessage }
	/** The continuation added nothing, so it leaves the context with its nudge. */
	| { kind: "retracted" }
	/** pi may compact and ask again. If the run comes to its end first, that did not help. */
	| { kind: "with_pi"; incident: Incident; message: AssistantMessage; isUnproved?: boolean; entryId?: string };

/** Takes the session's turns through pi's events: a reply is judged at `message_end`, and asked for again from `turn_end`. */
export class Turn {
	readonly driver: Driver;
	readonly outgoing: Outgoing;
	readonly room: Room;
	readonly #parts: SessionParts;
	readonly #session: Session;
	readonly #selection: Selection;
	readonly #resumer: Resumer;
	readonly #boundaries: Boundaries;
	/** The parts of the reply so far, where only the last is read. */
	#carried = "";
	/** The finished reply that the request under way continues. */
	#continued: AssistantMessage | undefined;
	#state: State = { kind: "idle" };
	readonly #doubts: Doubts;
	readonly #handOver: HandOver;
	readonly #ending: Ending;

	constructor(parts: SessionParts, queue: QueueMirror) {
		const { session, selection } = parts;
		this.#parts = parts;
		this.#session = session;
		this.#selection = selection;
		this.#resumer = new Resumer(session, queue);
		this.driver = new Driver(parts, {
			kind: "turn",
			model: () => session.modelName,
			size: () => conversationSize(session.ctx),
			moveTo: (to, why, isRequestAtFault) => selection.switchTo(to, why, isRequestAtFault),
			onTick: () => this.#noticeReselection(),
		});
		this.outgoing = new Outgoing(parts, this.driver);
		this.room = new Room(session, parts.models.windows, this.driver, (preparation, signal) => {
			withholdFrom(preparation, parts.cures);
			claimSummaries(parts, signal);
		});
		this.#doubts = new Doubts(session, this.driver);
		this.#handOver = new HandOver(session, this.driver);
		this.#ending = new Ending(session, this.driver, this.#doubts, () => this.#startOver());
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
		this.#parts.owner.takeIfFree();
		await this.#parts.record.onStart();
		await this.#noticeReselection();
		this.#selection.onPrompt();
		this.#parts.models.offered = undefined;
		this.#parts.credentials.lookAgain();
		this.driver.attempts.onPrompt();
		await this.driver.advance("choose", undefined);
	}

	async onTurnStart(): Promise<void> {
		this.#resumer.onTurnStart();
		this.#parts.record.onTurnStart();
		this.#selection.onRunStart();
		this.#enter({ kind: "idle" });
		await this.#noticeReselection();
	}

	/** Holds the request until it may go. pi has fixed its model by now, so one that should go elsewhere is not sent. */
	async beforeRequest(messages: Messages): Promise<ContextEventResult> {
		const { ctx, modelName } = this.#session;
		this.#session.lookAgain();
		const history = withRepliesBeforeNudges(withoutCopies(this.#resumer.mend(messages)));
		if (!endsInNudge(history)) this.#continued = undefined;
		const patience = this.#continued && AbortSignal.timeout(CONTINUATION_PATIENCE_MS);
		const step = await this.driver.advance(
			"send",
			patience && ctx.signal ? AbortSignal.any([ctx.signal, patience]) : ctx.signal,
		);
		const isLastRead = ctx.mode === "print" || this.#session.subagentName !== undefined;
		this.#carried = isLastRead && endsInNudge(history) ? partsIn(history) : "";
		const target = this.#parts.accounts.targetFor(modelName);
		this.#selection.showStatus();
		const attempt = this.driver.begin(ctx.signal, {
			target,
			...(patience && { watch: { ...this.#session.watch(), timeoutMs: CONTINUATION_PATIENCE_MS } }),
			isOurIdea: endsInNudge(history),
			repeatedArgumentChars: this.#doubts.repeatedArgumentChars,
		});
		this.outgoing.claim(attempt);
		if (step?.action === "stop") attempt.interrupt({ kind: "stop", step });
		else if (patience?.aborted) attempt.interrupt({ kind: "enough" });
		else if (step && this.#session.modelName !== modelName) attempt.interrupt({ kind: "reroute" });
		else if (step && this.room.isOutgrown()) attempt.interrupt({ kind: "failure", failure: OUTGROWN });
		return { messages: history };
	}

	/** Returns the message that leads pi to the next step, if it is not the reply itself. */
	async onMessageEnd(message: Messages[number]): Promise<Messages[number] | undefined> {
		const { ctx } = this.#session;
		if (message.role === "user") this.#doubts.streak.reset();
		if (message.role === "toolResult") return this.#doubts.onResult(message);
		if (message.role !== "assistant") return undefined;

		const charged = await this.#parts.sender.end(this.outgoing.finish(message), message, true);
		const mended = this.#doubts.mender.mended(message);
		const objection = await this.#doubts.onReply(mended ?? message, charged.attempt);
		const ended = { ...charged, objection };
		const { interruption } = ended.attempt;
		this.#selection.showStatus();
		const continued = this.#continued;
		if (interruption?.kind !== "reroute") this.#continued = undefined;
		if (message.stopReason === "aborted" || ctx.signal?.aborted) return undefined;
		if (interruption?.kind === "reroute") {
			this.driver.attempts.release();
			return this.#askAgain(message, {});
		}
		if (continued && !addsTo(continued, ended)) return this.#retract(continued, ended);
		if (interruption?.kind === "stop") return this.#ending.giveUp(message, interruption.step);
		const isLeftAlone =
			objection &&
			"class" in objection &&
			!objection.limit &&
			this.#parts.world.limits().maxRetries[objection.class] === 0;
		const hasFailed = interruption || message.stopReason === "error" || (objection && !isLeftAlone);
		if (hasFailed) return this.#onFailure(ended);
		const answer = (await this.#onAnswer(ended)) ?? mended;
		return continued || ended.attempt.isOurIdea ? answer : this.#continueIfOpen(ended, answer);
	}

	#continueIfOpen({ reply, attempt }: Ended, answer: AssistantMessage | undefined): AssistantMessage | undefined {
		const { ctx, settings, subagentName } = this.#session;
		const history = (): Messages => ctx.sessionManager.buildSessionProjection().messages;
		// Only the wrapper can end a continuation that stalls, and leave the run going.
		if (!settings.guards.openEnding || !attempt.call || !hasOpenEnding(reply, history)) return answer;
		this.#enter({ kind: "open", reply: { ...reply } });
		return subagentName === undefined ? answer : placeholder(reply, reply.content);
	}

	async #retract(continued: AssistantMessage, ended: Ended): Promise<AssistantMessage> {
		const { reply, attempt } = ended;
		const isError = reply.stopReason === "error" && !attempt.interruption;
		if (isError) await this.driver.attempts.leaveToPi(await this.driver.read(ended), true);
		this.driver.attempts.release();
		this.#startOver();
		if (this.#session.subagentName === undefined) this.#enter({ kind: "retracted" });
		const content = this.#session.ctx.mode === "tui" ? [] : continued.content.filter(({ type }) => type === "text");
		return { ...placeholder(reply, content), stopReason: "stop" };
	}

	/** pi 0.87 does not say whether the run was aborted. */
	async onSettled(isAborted: boolean | undefined): Promise<void> {
		this.outgoing.attempt?.finish();
		this.outgoing.attempt = undefined;
		this.#enter({ kind: "idle" });
		await this.#ending.close(this.#parts.record.cutOffBy ? "unfinished" : "cancelled");
		this.#parts.record.onSettled(isAborted);
		// A job's next prompt follows at once.
		if (this.#session.ctx.hasUI || !this.#session.isJob) this.#parts.owner.release();
	}

	/** Leaves nothing armed or held. */
	standDown(): void {
		this.outgoing.close();
		this.driver.attempts.release();
	}

	async onModelSelect(): Promise<void> {
		if (!this.#selection.isOwnSelection) await this.#onUserChoice();
	}

	/** In the TUI, Esc ends only the compaction; the run must not go on elsewhere after that. */
	onCompactionFailed({ aborted, reason, errorMessage }: SessionCompactFailedEvent): void {
		if (aborted && reason === "overflow") this.#enter({ kind: "idle" });
		else if (reason === "overflow") this.room.onSummaryFailed(errorMessage ?? "");
	}

	/** Takes up a run that has ended, with no new user message: at once, or on a target once its wait is over. */
	async resume(after?: { target: Target; wait: Countdown }): Promise<void> {
		this.#parts.credentials.lookAgain();
		if (after) await this.#selection.switchTo(after.target, { reason: "you wait for its reset" });
		if (after) this.driver.journal.labelDelay(after.wait);
		if (after) this.#session.output.progress(countdown(after.wait, Date.now()));
		await this.driver.attempts.override(after ? { kind: "wait", untilMs: after.wait.untilMs } : { kind: "now" });
		this.#resumer.startRun(workLeft(this.#session.ctx) === "go_on");
		this.#enter({ kind: "idle" });
	}

	/** The active model gets a fresh start, whatever we knew of it. */
	async startAfresh(): Promise<void> {
		await this.driver.attempts.override({ kind: "afresh", target: this.driver.target });
		this.#parts.waiter.wake();
	}

	async #onAnswer(ended: Ended): Promise<AssistantMessage | undefined> {
		const whole = withParts(ended.reply, this.#carried);
		this.#startOver();
		await this.driver.recordReply(ended, this.#doubts.streak.resumesLoop);
		exitWith(this.#session, undefined);
		const { cooldowns } = this.driver.world.store.latest;
		this.#boundaries.listen(
			this.#resumer.isPending || this.#selection.isOnFallback || Object.keys(cooldowns).length > 0,
		);
		return whole;
	}

	async #onFailure(ended: Ended): Promise<AssistantMessage | undefined> {
		const { driver } = this;
		const { reply } = ended;
		const { ctx } = this.#session;
		this.#session.lookAgain();
		const mayCompact = this.#session.hostSettings().compaction?.enabled !== false;
		const met = await driver.read(ended);
		const isProviderError = reply.stopReason === "error" && !ended.objection && !ended.attempt.interruption;
		if (isProviderError) met.failure.nudge ??= this.#doubts.adviceFor(reply, met.failure);

		let forPi: AssistantMessage | undefined;
		if (isProviderError && this.#session.driver !== "extension") {
			const { message, willRetry } = await this.#handOver.take(reply, met);
			if (willRetry) return message;
			forPi = message;
		}
		const isFirst = driver.attempts.timesMet(met.target, met.failure.class) === 0;
		if (mayCompact && isFirst && piCompactsFor(reply, ctx.model, met.failure.class)) {
			driver.attempts.release();
			this.#enter({ kind: "with_pi", incident: met, message: reply });
			return undefined;
		}

		let way = undefined as WayToRoom | undefined;
		const { incident, step, option } = await driver.respond(met, ended, {
			isPisOverflow:
				mayCompact && isProviderError && piReading(reply.errorMessage ?? "", reply.provider) === "overflow",
			room: async (overflow) => {
				way = await this.room.wayFor(overflow);
				const verdict = way.kind === "none" ? way.why : undefined;
				return {
					mayCompact: mayCompact && way.kind === "pi",
					hasStep: way.kind === "shorten" || way.kind === "compact",
					verdict,
				};
			},
			beforeStop: (last) => offerWayOut(this.#session, this.#parts.models, this.#selection.primary, last),
		});
		const { failure } = incident;
		const roomStep =
			option?.kind === "make_room" && (way?.kind === "shorten" || way?.kind === "compact") ? way : undefined;
		if (roomStep) return this.#askAgain(reply, {}, (signal) => this.room.take(roomStep, ended.attempt.call, signal));
		if (step.action === "stop") {
			const last =
				(way ? undefined : forPi) ??
				(failure.class === "truncated" ? (withParts(reply, this.#carried) ?? reply) : undefined);
			return this.#ending.giveUp(isProviderError ? reply : { ...reply, content: [] }, step, last);
		}
		if (step.action !== "hand_over") return this.#askAgain(reply, this.#leftovers(incident, step, reply));
		this.room.onLeftToPi();
		const overflow =
			(incident.disguise ? undefined : forPi) ??
			asError(isProviderError ? reply : { ...reply, content: [] }, asOverflow(incident.error, reply.provider));
		this.#enter({ kind: "with_pi", incident, message: overflow, isUnproved: !way });
		return overflow;
	}

	#leftovers({ failure }: Incident, step: Retry | Switch, reply: AssistantMessage): Leftovers {
		const isKeptText = failure.nudge === CONTINUE_NUDGE && step.action === "retry" && step.nudge;
		const isCut = failure.class === "truncated" || isKeptText;
		if (failure.class === "loop") this.#doubts.streak.flag(step.action === "switch");
		if (isKeptText) return { kept: reply.content.filter(({ type }) => type === "text"), nudge: CONTINUE_NUDGE };
		const nudge = isCut || (step.action === "retry" && step.nudge) ? failure.nudge : undefined;
		// A model that is asked whether it meant its text has to see that text.
		const isKept = isCut || (failure.class === "false_finish" && nudge !== undefined);
		return { kept: isKept ? reply.content : undefined, nudge };
	}

	#askAgain(reply: AssistantMessage, leftovers: Leftovers, makeRoom?: MakeRoom): AssistantMessage {
		const { ctx } = this.#session;
		const hasRow = leavesToolRow(reply, ctx.mode);
		this.#enter({ kind: "decided", leftovers, makeRoom, way: hasRow ? "settle" : "turn" });
		return hasRow ? cancelledCall(reply) : placeholder(reply, leftovers.kept);
	}

	#startOver(): void {
		this.#handOver.reset();
		this.#doubts.reset();
		this.room.reset();
	}

	async #onTurnEnd(event: TurnEndEvent): Promise<BoundaryResult> {
		const { ctx } = this.#session;
		const state = this.#state;
		if (state.kind === "open" && event.context.pendingMessages.length === 0 && !ctx.signal?.aborted) {
			this.#continued = state.reply;
			const nudge = {
				type: "custom_message",
				customType: NUDGE_MESSAGE,
				content: FINISH_NUDGE,
				display: false,
			} as const;
			return { entries: [...event.entries, nudge], continue: true };
		}
		if (state.kind === "retracted") {
			const nudge = event.context.contextEntries.findLast(({ messages }) => endsInNudge(messages));
			const ids = [event.messageEntryId, nudge?.sourceEntry.id ?? []].flat();
			return {
				entries: [...event.entries, ...ids.flatMap((id) => editsFor(id, {})), ...this.#resumer.omissions(event)],
			};
		}
		if (state.kind === "with_pi") this.#state = { ...state, entryId: event.messageEntryId };
		if (state.kind !== "decided") {
			const goesOn = state.kind === "idle" && event.outcome === "completed" && !ctx.signal?.aborted;
			await this.#noticeReselection();
			if (goesOn && (event.toolResults.length > 0 || ctx.hasPendingMessages()))
				await this.driver.advance("choose", ctx.signal);
			return { entries: [...event.entries, ...(state.kind === "with_pi" ? [] : this.#resumer.omissions(event))] };
		}

		const { way, leftovers, makeRoom } = state;
		this.#state = { kind: "continuing", way };
		const room = (await makeRoom?.(ctx.signal)) ?? [];
		// The failed reply is gone by now, so even a fault of ours must not keep the request from being sent again.
		await this.driver.advance("wait", ctx.signal).catch((error) => this.#parts.safety.fault(error, ctx));
		const isCancelled = ctx.signal?.aborted === true;
		const earlier = event.context.contextEntries.filter(({ sourceEntry }) => sourceEntry.id !== event.messageEntryId);
		const edits = editsFor(event.messageEntryId, isCancelled ? { kept: leftovers.kept } : leftovers, earlier);
		const entries = [...event.entries, ...edits, ...room, ...(isCancelled ? this.#resumer.omissions(event) : [])];
		return way === "turn" && !isCancelled ? { entries, continue: true } : { entries };
	}

	async #beforeSettle({ entries }: AgentBeforeSettleEvent): Promise<BoundaryResult> {
		const state = this.#state;
		if (state.kind === "continuing" && state.way === "settle") return { entries, continue: true };
		if (state.kind !== "with_pi" || !state.entryId) return { entries };

		const { incident, message, entryId, isUnproved } = state;
		// pi had nothing to compact. The next request is diagnosed, or is held and makes room, where Esc works.
		if (incident.failure.class === "context_overflow" && (isUnproved || this.room.isOutgrown())) {
			return { entries: [...entries, ...editsFor(entryId, {})], continue: true };
		}
		const { step } = await this.driver.respond({ ...incident, endedAtMs: Date.now() });
		if (step.action === "stop" || step.action === "hand_over") {
			await this.#ending.giveUpAfterPi({ skipped: [], ...step, action: "stop" });
			// pi may have omitted the reply already; without it, `-p` would print nothing and exit with 0.
			return { entries: [...entries, ...editsFor(entryId, { kept: message.content })] };
		}
		// There is no live abort signal here, so Esc could not end a wait. It is served before the request.
		await this.driver.advance("choose", undefined);
		return { entries: [...entries, ...editsFor(entryId, this.#leftovers(incident, step, message))], continue: true };
	}

	#enter(state: State): void {
		this.#state = state;
		this.#boundaries.listen(this.isUnderWay || this.#resumer.isPending);
	}

	async #noticeReselection(): Promise<void> {
		if (this.#selection.wasReselected()) await this.#onUserChoice();
	}

	async #onUserChoice(): Promise<void> {
		this.#selection.adoptActiveModel();
		await this.startAfresh();
	}
}

/** Whether a continuation is whole, and does or says something new. */
function addsTo(continued: AssistantMessage, { reply, objection, attempt }: Ended): boolean {
	const isTruncated = objection && "class" in objection && objection.class === "truncated";
	if (attempt.interruption || reply.stopReason === "error" || (objection && !isTruncated)) return false;
	return callsOf(reply).length > 0 || !textOf(continued).includes(textOf(reply).trim());
}
