import type { AssistantMessage } from "@earendil-works/pi-ai";
import type {
	AgentBeforeSettleEvent,
	BoundaryResult,
	ContextEvent,
	ContextEventResult,
	SessionCompactFailedEvent,
	TurnEndEvent,
} from "@earendil-works/pi-coding-agent";
import { adviceForBrokenCall } from "../../core/guard/guards.ts";
import type { Retry, Stop, Switch } from "../../core/step.ts";
import { nameOf, type Target } from "../../core/target.ts";
import type { Countdown } from "../../report/phrases.ts";
import type { Attempt } from "../attempt/attempt.ts";
import { beginAttempt } from "../attempt/launch.ts";
import { conversationSize } from "../models/conversation-size.ts";
import type { Selection } from "../models/selection.ts";
import { HOST_CAN_RECOVER, type Session } from "../session.ts";
import { editsFor, type Leftovers, withRepliesBeforeNudges } from "../transcript/context-edits.ts";
import { asError, asFinal, asOverflow, cancelledCall, leavesToolRow, placeholder } from "../transcript/replacements.ts";
import { Resumer } from "../transcript/resume.ts";
import { ReplyParts, withoutCopies } from "../transcript/whole-reply.ts";
import { Boundaries } from "./boundaries.ts";
import { type Ended, Request, type Setback, type Shared } from "./driver.ts";
import { handedOver, planHandOver } from "./hand-over.ts";
import { exitWith, mayOffer, offerModels } from "./offer.ts";
import { piCompactsFor } from "./own-compaction.ts";

type Messages = ContextEvent["messages"];

/** How the next request gets sent: in the same loop, from the end of a loop that an error ended, or in a new run. */
type Way = "turn" | "settle" | "new_run";

type State =
	| { kind: "idle" }
	/** From `message_end` to `turn_end`, and from there to the next turn. */
	| { kind: "decided"; way: Way; leftovers: Leftovers }
	| { kind: "continuing"; way: Way }
	/** pi may compact and ask again. If the run comes to its end first, that did not help. */
	| { kind: "with_pi"; setback: Setback; message: AssistantMessage; entryId?: string };

/** Takes the session's turns through pi's events: a reply is judged at `message_end`, and asked for again from `turn_end`. */
export class Turn {
	readonly request: Request;
	readonly #shared: Shared;
	readonly #session: Session;
	readonly #selection: Selection;
	readonly #resumer: Resumer;
	readonly #boundaries: Boundaries;
	readonly #parts = new ReplyParts();
	#state: State = { kind: "idle" };
	#piRetriesMade = 0;

	constructor(shared: Shared, selection: Selection) {
		const { session } = shared;
		this.#shared = shared;
		this.#session = session;
		this.#selection = selection;
		this.#resumer = new Resumer(session);
		this.request = new Request(shared, {
			kind: "turn",
			model: () => session.modelName,
			primary: () => selection.primary,
			mayReturn: () => selection.mayReturn,
			size: () => conversationSize(session.ctx),
			moveTo: (model, isRequestAtFault) => selection.switchTo(model, isRequestAtFault),
			onTick: () => this.#noticeReselection(),
		});
		this.#boundaries = new Boundaries(session, {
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
		this.#shared.models.offered = undefined;
		this.#shared.credentials.lookAgain();
		this.request.attempts.gate.onPrompt();
		await this.request.advance("choose", undefined);
	}

	async onTurnStart(): Promise<void> {
		this.#resumer.onTurnStart();
		this.#enter({ kind: "idle" });
		await this.#noticeReselection();
	}

	/** Holds the request until it may go. pi has fixed its model by now, so one that should go elsewhere is not sent. */
	async beforeRequest(messages: Messages): Promise<ContextEventResult> {
		const { ctx, modelName } = this.#session;
		const step = await this.request.advance("send", ctx.signal);
		const history = withRepliesBeforeNudges(withoutCopies(this.#resumer.hide(messages)));
		const attempt = beginAttempt(this.#session, history, this.#shared.accounts.targetFor(modelName));
		this.request.holdPermit(attempt);
		if (step?.action === "stop") attempt.interrupt({ kind: "stop", step });
		else if (step && this.#session.modelName !== modelName) attempt.interrupt({ kind: "reroute" });
		return { messages: this.request.treatment.history(attempt.target, history) as Messages };
	}

	/** For a request that is no attempt of ours, such as one that keeps the cache warm. */
	curedPayload(payload: unknown): unknown {
		return this.request.curedPayload(this.request.target, payload);
	}

	/** Without a wrapper round the provider, ending the run is the only way to end its request. */
	endRunFor(attempt: Attempt): void {
		if (this.#session.attempt === attempt) this.#resumer.abortRun();
	}

	/** Returns the message that leads pi to the next step, if it is not the reply itself. */
	async onReply(ended: Ended): Promise<AssistantMessage | undefined> {
		const { attempt, reply, finding } = ended;
		const { interruption } = attempt;
		const isAborted = reply.stopReason === "aborted" || this.#session.ctx.signal?.aborted === true;
		this.request.charge(ended);
		if (this.#selection.isOnFallback) this.#selection.showStatus();
		if (isAborted && (!interruption || attempt.isRelayed)) return undefined;
		if (interruption?.kind === "reroute") {
			this.request.attempts.gate.giveBack();
			return this.#askAgain(reply, {}, isAborted);
		}
		if (interruption?.kind === "stop") return this.#giveUp(reply, interruption.step);
		const isLeftAlone = finding && "class" in finding && this.#shared.world.limits().maxRetries[finding.class] === 0;
		if (interruption || reply.stopReason === "error" || (finding && !isLeftAlone))
			return this.#onFailure(ended, isAborted);

		const whole = this.#parts.finish(reply);
		this.#piRetriesMade = 0;
		await this.request.recordReply(ended, this.#session.streak.resumesLoop);
		exitWith(this.#session, undefined);
		const { cooldowns } = await this.request.world.store.snapshot();
		this.#boundaries.listen(
			HOST_CAN_RECOVER &&
				(this.#resumer.isPending || this.#selection.isOnFallback || Object.keys(cooldowns).length > 0),
		);
		return whole;
	}

	async onSettled(): Promise<void> {
		if (this.#state.kind === "continuing" && this.#state.way === "new_run") return this.#resumer.startRun(true);
		this.#enter({ kind: "idle" });
		await this.#close("cancelled");
	}

	async onModelSelect(): Promise<void> {
		if (!this.#selection.isOwnSelection) await this.#onUserChoice();
	}

	/** In the TUI, Esc ends only the compaction; the run must not go on elsewhere after that. */
	onCompactionFailed({ aborted, reason }: SessionCompactFailedEvent): void {
		if (aborted && reason === "overflow") this.#enter({ kind: "idle" });
	}

	/** Takes up a run that has ended, with no new user message: at once, or on a target once its wait is over. */
	async resume(after?: { target: Target; wait: Countdown }): Promise<void> {
		this.#shared.credentials.lookAgain();
		if (after && (await this.#selection.switchTo(nameOf(after.target)))) this.#shared.accounts.use(after.target);
		if (after) this.request.journal.expectDelay(after.wait);
		await this.request.attempts.override(after ? { kind: "wait", untilMs: after.wait.untilMs } : { kind: "now" });
		this.#resumer.startRun(false);
		this.#enter({ kind: "idle" });
	}

	/** The active model gets a fresh start, whatever we knew of it. */
	async startAfresh(): Promise<void> {
		await this.request.attempts.override({ kind: "afresh", target: this.request.target });
		this.#shared.waiter.wake();
	}

	async #onFailure(ended: Ended, isAborted: boolean): Promise<AssistantMessage | undefined> {
		const { request } = this;
		const { reply } = ended;
		const { ctx, driver, streak } = this.#session;
		const setback = await request.readFailure(ended);
		const { failure, remedy } = setback;
		const mayCompact = this.#session.hostSettings().compaction?.enabled !== false;
		const isProviderError = reply.stopReason === "error" && !ended.finding && !ended.attempt.interruption;
		if (isProviderError)
			failure.nudge = this.#session.settings.guards.cutCall ? adviceForBrokenCall(streak) : undefined;

		let forPi: AssistantMessage | undefined;
		if (isProviderError && driver !== "extension" && !remedy) {
			const plan = planHandOver(this.#session, setback, this.#piRetriesMade);
			forPi = handedOver(this.#session, reply, setback, plan);
			this.#piRetriesMade = plan.retry?.number ?? 0;
			if (plan.retry) request.journal.record(setback, await request.attempts.leaveToPi(setback, driver === "pi"));
			else if (!HOST_CAN_RECOVER) await this.#close("gave_up");
			if (plan.retry || !HOST_CAN_RECOVER) return forPi;
		}
		if (mayCompact && !request.journal.hasSeen(setback) && piCompactsFor(reply, ctx.model, failure.class)) {
			request.attempts.gate.reset();
			this.#enter({ kind: "with_pi", setback, message: reply });
			return undefined;
		}
		if (!remedy && !isAborted) await this.#offerIfStopping(setback, mayCompact);

		const step = await request.recordFailure(setback, mayCompact);
		if (step.action === "stop") {
			const last = forPi ?? (failure.class === "truncated" ? (this.#parts.finish(reply) ?? reply) : undefined);
			return this.#giveUp(isProviderError ? reply : { ...reply, content: [] }, step, last);
		}
		if (step.action !== "hand_over") return this.#askAgain(reply, this.#leftovers(setback, step, reply), isAborted);
		const overflow = forPi ?? asError(reply, asOverflow(setback.error, reply.provider));
		this.#enter({ kind: "with_pi", setback, message: overflow });
		return overflow;
	}

	async #offerIfStopping(setback: Setback, mayCompact: boolean): Promise<void> {
		const { models } = this.#shared;
		const { primary } = this.#selection;
		if (!mayOffer(this.#session, models, primary, setback)) return;
		const { step } = await this.request.attempts.weigh({ ...setback, mayCompact }, 0);
		if (step.action === "stop") await offerModels(this.#session, models, primary, setback);
	}

	#leftovers({ failure }: Setback, step: Retry | Switch, reply: AssistantMessage): Leftovers {
		const { ctx, subagentName, streak } = this.#session;
		const isCut = failure.class === "truncated";
		if (isCut && (ctx.mode === "print" || subagentName !== undefined)) this.#parts.add(reply);
		if (failure.class === "loop") streak.flag(step.action === "switch");
		const nudge = isCut || (step.action === "retry" && step.nudge) ? failure.nudge : undefined;
		return { kept: isCut ? reply.content : undefined, nudge, dropsRepeats: failure.rule === "same-call" };
	}

	#askAgain(reply: AssistantMessage, leftovers: Leftovers, isAborted: boolean): AssistantMessage {
		const { ctx } = this.#session;
		const hasRow = leavesToolRow(reply, ctx.mode);
		this.#enter({ kind: "decided", leftovers, way: isAborted ? "new_run" : hasRow ? "settle" : "turn" });
		// Past a placeholder, pi's loop would go on to the queued messages with the signal already aborted.
		if (isAborted && ctx.hasPendingMessages()) return { ...reply, content: [], stopReason: "aborted" };
		return hasRow ? cancelledCall(reply) : placeholder(reply, leftovers.kept);
	}

	async #giveUp(reply: AssistantMessage, step: Stop, asItIs?: AssistantMessage): Promise<AssistantMessage> {
		const lines = this.#explain(step);
		await this.#close("gave_up");
		return asItIs ?? asError(reply, asFinal(lines, reply.provider));
	}

	#explain(step: Stop): string[] {
		return this.request.journal.explainStop(
			step,
			this.request.target,
			this.#shared.models.chain(this.#selection.primary).length > 0,
		);
	}

	async #close(outcome: "gave_up" | "cancelled"): Promise<void> {
		const { ctx, settings } = this.#session;
		const { journal } = this.request;
		if (outcome === "gave_up" && settings.exitCodes) exitWith(this.#session, journal.exitStatus());
		// pi would go on to each queued message, and lose it to the same dead model.
		if (outcome === "gave_up" && HOST_CAN_RECOVER && journal.doomsFollowUps() && ctx.hasPendingMessages()) ctx.abort();
		this.#piRetriesMade = 0;
		this.#parts.drop();
		await this.request.close(outcome);
	}

	async #onTurnEnd(event: TurnEndEvent): Promise<BoundaryResult> {
		const { ctx, safety } = this.#session;
		const state = this.#state;
		if (state.kind === "with_pi") this.#state = { ...state, entryId: event.messageEntryId };
		if (state.kind !== "decided") {
			const goesOn = state.kind === "idle" && event.outcome === "completed" && !ctx.signal?.aborted;
			await this.#noticeReselection();
			if (goesOn && (event.toolResults.length > 0 || ctx.hasPendingMessages()))
				await this.request.advance("choose", ctx.signal);
			return { entries: [...event.entries, ...(state.kind === "with_pi" ? [] : this.#resumer.omissions(event))] };
		}

		const { way, leftovers } = state;
		this.#state = { kind: "continuing", way };
		// The failed reply is gone by now, so even a fault of ours must not keep the request from being sent again.
		await this.request
			.advance(way === "new_run" ? "choose" : "wait", ctx.signal)
			.catch((error) => safety.fault(error, ctx));
		const isCancelled = way !== "new_run" && ctx.signal?.aborted === true;
		const earlier = event.context.contextEntries.filter(({ sourceEntry }) => sourceEntry.id !== event.messageEntryId);
		const edits = editsFor(event.messageEntryId, isCancelled ? { kept: leftovers.kept } : leftovers, earlier);
		const entries = [...event.entries, ...edits, ...(isCancelled ? this.#resumer.omissions(event) : [])];
		return way === "turn" && !isCancelled ? { entries, continue: true } : { entries };
	}

	async #beforeSettle({ entries }: AgentBeforeSettleEvent): Promise<BoundaryResult> {
		const state = this.#state;
		if (state.kind === "continuing" && state.way === "settle") return { entries, continue: true };
		if (state.kind !== "with_pi" || !state.entryId) return { entries };

		const { setback, message, entryId } = state;
		const step = await this.request.recordFailure({ ...setback, endedAtMs: Date.now() }, false);
		if (step.action === "stop" || step.action === "hand_over") {
			this.#session.output.notice(this.#explain({ skipped: [], ...step, action: "stop" }).join("\n"), "warning");
			await this.#close("gave_up");
			// pi may have omitted the reply already; without it, `-p` would print nothing and exit with 0.
			return { entries: [...entries, ...editsFor(entryId, { kept: message.content })] };
		}
		// There is no live abort signal here, so Esc could not end a wait. It is served before the request.
		await this.request.advance("choose", undefined);
		return { entries: [...entries, ...editsFor(entryId, this.#leftovers(setback, step, message))], continue: true };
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
