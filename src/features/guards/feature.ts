import type { AssistantMessage, ToolResultMessage } from "@earendil-works/pi-ai";
import { unlessHalt } from "../../core/episode.ts";
import type { Failure } from "../../core/failure/failure.ts";
import { CONTINUE_NUDGE, isLongTextAlone } from "../../core/failure/shortfall.ts";
import { callsOf, textOf } from "../../core/message.ts";
import { backoffMs } from "../../core/policy/backoff.ts";
import { SHORT_MESSAGE } from "../../core/probe-messages.ts";
import type { Attempt } from "../../pi/attempt/attempt.ts";
import type { Driver } from "../../pi/recovery/dispatcher.ts";
import type { Session } from "../../pi/session.ts";
import { CutPrompt } from "../size/cut-prompt.ts";
import { Mender } from "../tool-calls/feature.ts";
import { CallStreak } from "./call-streak.ts";
import { isLimitNotice } from "./false-finish.ts";
import { adviceForBrokenCall, inspect, type Objection, SAME_CALLS_LIMIT, WORD_ON_REPEATS } from "./guards.ts";

/** No tokenizer packs a repeated row tighter than this. */
const MAX_CHARS_PER_TOKEN = 32;

/** Runs the guards on a turn. A pattern raises a question, and only an answer or a generous bound ends a run. */
export class Doubts {
	readonly streak: CallStreak;
	readonly mender: Mender;
	readonly #cutPrompt: CutPrompt;
	readonly #session: Session;
	readonly #driver: Driver;
	/** A reply that is the answer if nothing better comes. It is a copy, since pi replaces a message in place. */
	#setAside: { reply: AssistantMessage; failure: Failure } | undefined;
	#hasSpokenOfRepeats = false;
	#wasTextCut = false;

	constructor(session: Session, driver: Driver) {
		this.#session = session;
		this.#driver = driver;
		this.streak = new CallStreak((tool) => {
			const { parameters } = session.pi.getAllTools().find(({ name }) => name === tool) ?? {};
			return Object(parameters).required ?? [];
		});
		this.mender = new Mender(session, (line) => driver.journal.note("repair", driver.target, line));
		this.#cutPrompt = new CutPrompt();
	}

	/** The request has been answered, or is over. */
	reset(): void {
		this.#setAside = undefined;
		this.#wasTextCut = false;
	}

	/** For a model that has been asked about a loop: as much as its output limit can hold. */
	get repeatedArgumentChars(): number {
		const wasAsked = this.#driver.attempts.timesMet(this.#driver.target, "loop") > 0;
		return wasAsked ? (this.#session.ctx.model?.maxTokens ?? 0) * MAX_CHARS_PER_TOKEN : 0;
	}

	/** Returns the result with a word for the model after it, once in a streak. There no order of roles can break. */
	async onResult(result: ToolResultMessage): Promise<ToolResultMessage | undefined> {
		const { streak } = this;
		const { journal, attempts, world, target } = this.#driver;
		if (!streak.onResult(result, Date.now()) || !this.#session.settings.guards.sameCall) return undefined;
		const repeats = streak.isFailing ? -1 : streak.sameCalls - SAME_CALLS_LIMIT;
		const isNews = repeats >= 0 && !this.#hasSpokenOfRepeats;
		this.#hasSpokenOfRepeats = repeats >= 0;
		if (isNews) {
			journal.note("doubt", target, `The model keeps repeating ${result.toolName}; it may be waiting, so it goes on.`);
			return { ...result, content: [...result.content, { type: "text", text: `\n${WORD_ON_REPEATS}` }] };
		}
		if (repeats < 0) return undefined;
		const untilMs = Date.now() + backoffMs(world.limits().repeatBackoff, repeats);
		journal.labelDelay({ label: `${streak.sameCalls} equal calls — next`, untilMs });
		await attempts.override({ kind: "wait", untilMs });
		return undefined;
	}

	/** What the guards have against a reply. */
	async onReply(reply: AssistantMessage, attempt: Attempt): Promise<Objection | undefined> {
		const { pi, ctx, settings } = this.#session;
		const { streak } = this;
		const note = (line: string): void => this.#driver.journal.note("doubt", attempt.target, line);
		const cut = settings.guards.cutPrompt ? await this.#cutPrompt.failureOf(reply, attempt) : undefined;
		if (cut) return cut;
		streak.onReply(reply, Date.now());
		const history = (): ReturnType<typeof ctx.sessionManager.buildSessionProjection>["messages"] =>
			ctx.sessionManager.buildSessionProjection().messages;
		const text = textOf(reply).trim();
		const objection = inspect({ reply, text, streak, tools: () => pi.getActiveTools(), history }, settings.guards);
		if (!objection && attempt.hasRepeated && reply.stopReason === "toolUse")
			note("A call repeats itself, but the model meant that, so it runs.");
		if (objection && "class" in objection && objection.mayBeMeant)
			this.#setAside = { reply: { ...reply }, failure: objection };
		if (!objection || "class" in objection || (await this.#isNoticeForAll(attempt))) return objection;
		if (!ctx.signal?.aborted) note("The reply reads like a limit notice, but the model answers, so it stands.");
		return undefined;
	}

	/** A gateway's limit on a reply would meet a new start again, so the model is told how to get round it. */
	adviceFor(broken: AssistantMessage, failure: Failure): string | undefined {
		if (failure.class !== "transient") return undefined;
		const wasCut = this.#wasTextCut;
		this.#wasTextCut = isLongTextAlone(broken);
		if (this.#wasTextCut) return wasCut ? CONTINUE_NUDGE : undefined;
		return this.#session.settings.guards.cutCall && callsOf(broken).length > 0
			? adviceForBrokenCall(this.streak)
			: undefined;
	}

	/** The reply that stands, now that nothing else has come of asking. */
	giveWay(): AssistantMessage | undefined {
		const aside = this.#setAside;
		if (!aside) return undefined;
		const line =
			aside.failure.class === "false_finish"
				? "The model insists on a tool call as text, so that is taken for its answer."
				: "The model said nothing after its last tool call; check that the work is done.";
		this.#driver.journal.note("doubt", this.#driver.target, line);
		return aside.reply;
	}

	/** A proxy gives its notice to any request, and a model does not. */
	async #isNoticeForAll(attempt: Attempt): Promise<boolean> {
		const ended = await this.#driver.probe(attempt, [SHORT_MESSAGE], attempt.changes).catch(unlessHalt);
		if (ended?.reply.stopReason !== "error") return ended !== undefined && isLimitNotice(textOf(ended.reply).trim());
		return ["quota", "rate_limit"].includes((await this.#driver.read(ended)).failure.class);
	}
}
