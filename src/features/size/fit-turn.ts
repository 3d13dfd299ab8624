import type { SessionBoundaryDraft } from "@earendil-works/pi-coding-agent";
import { fullName } from "../../core/chain.ts";
import type { Failure } from "../../core/failure/failure.ts";
import type { Incident } from "../../core/incident.ts";
import { isSentReply } from "../../core/message.ts";
import { optionsLike } from "../../pi/attempt/send.ts";
import type { Call, PiModel } from "../../pi/attempt/wrapper.ts";
import { sizeOf } from "../../pi/models/conversation-size.ts";
import type { Windows } from "../../pi/models/windows.ts";
import type { Driver } from "../../pi/recovery/dispatcher.ts";
import type { Session } from "../../pi/session.ts";
import { oneLine } from "../../report/output.ts";
import { plural } from "../../report/phrases.ts";
import { compact, estimateTokens } from "../../sdk.ts";
import { compactionAt, type Placed, shortenedResults } from "./context-edits.ts";
import type { Limit } from "./limit.ts";
import { compaction, latestTurnAt, type RoomStep, shortening, systemTokens, total } from "./plan.ts";

const MAX_STEPS = 6;
/** After a rejection the next request is smaller by this much, whatever the figures say. */
const SMALLER = 0.85;
const PROMPTS_SHARE = 0.15;

export const OUTGROWN: Failure = {
	class: "context_overflow",
	trait: "outgrown",
	rule: "outgrown",
	reason: "the conversation has outgrown the model",
};

/** pi's own compaction, a step of ours, or why nothing helps. */
export type Way = { kind: "pi" } | RoomStep | { kind: "none"; why: string };

type BeforeSummary = (preparation: Parameters<typeof compact>[0], signal: AbortSignal) => void;

interface Tight {
	model: string;
	limit: Limit;
	/** In pi's estimate. */
	room: number;
}

/** Makes a turn's conversation fit its model, by the least lossy step that is left. */
export class Room {
	readonly #session: Session;
	readonly #windows: Windows;
	readonly #driver: Driver;
	readonly #beforeSummary: BeforeSummary;
	/** All of the following are about the request under way. */
	#tight: Tight | undefined;
	#steps = 0;
	#isPiSpent = false;
	#whyNoSummary: string | undefined;

	constructor(session: Session, windows: Windows, driver: Driver, beforeSummary: BeforeSummary) {
		this.#session = session;
		this.#windows = windows;
		this.#driver = driver;
		this.#beforeSummary = beforeSummary;
	}

	reset(): void {
		[this.#tight, this.#steps, this.#isPiSpent, this.#whyNoSummary] = [undefined, 0, false, undefined];
	}

	/** The provider has the last word on whether a summary has made enough room. */
	onCompacted(): void {
		this.#tight = undefined;
	}

	onSummaryFailed(error: string): void {
		this.#whyNoSummary = error;
	}

	/** Whether the next request is known not to fit, and something can be done about that. If not, it is sent. */
	isOutgrown(): boolean {
		const { model } = this.#session.ctx;
		const tight = model && this.#isOurs && this.#tightFor(model);
		if (!tight) return false;
		const items = this.#items();
		return total(items) > tight.room && this.#wayFor(model, tight, items).kind !== "none";
	}

	/** What to do about an overflow. */
	async wayFor(overflow: Incident): Promise<Way> {
		const { model } = this.#session.ctx;
		if (!model || !this.#isOurs) return { kind: "pi" };
		const items = this.#items();
		if (overflow.failure.trait !== "outgrown") {
			const limit = await this.#windows.learn(
				model,
				overflow,
				sizeOf(items.map(({ message }) => message)),
				this.#driver.journal,
			);
			const room = Math.min(this.#windows.roomWithin(limit, model, systemTokens(items)), SMALLER * total(items));
			this.#tight = { model: fullName(model), limit, room };
		}
		const tight = this.#tightFor(model);
		return tight ? this.#wayFor(model, tight, items) : { kind: "pi" };
	}

	onLeftToPi(): void {
		this.#isPiSpent = true;
	}

	/** The edits for a step. `like` is the request that did not fit. */
	async take(step: RoomStep, like: Call | undefined, signal: AbortSignal | undefined): Promise<SessionBoundaryDraft[]> {
		const { ctx } = this.#session;
		const { journal, target } = this.#driver;
		const items = this.#items();
		this.#steps++;
		if (step.kind === "shorten") {
			const edits = shortenedResults(items.slice(step.from), step.capTokens, {
				sessionFile: ctx.sessionManager.getSessionFile(),
				mayWrite: this.#session.home.agentDir !== undefined,
			});
			if (edits.length > 0)
				journal.note("size", target, `Shortened ${plural(edits.length, "tool result")} for the model, to make room.`);
			return edits;
		}
		if (ctx.mode === "tui") ctx.ui.setWorkingMessage("Compacting to make room");
		try {
			const draft = await this.#compact(items, step.keptFrom, like, AbortSignal.any(signal ? [signal] : []));
			journal.note(
				"size",
				target,
				`Compacted about ${total(items.slice(0, step.keptFrom)) - systemTokens(items)} tokens, to make room.`,
			);
			this.onCompacted();
			return [draft];
		} catch (error) {
			this.onSummaryFailed((error as Error).message);
			return [];
		} finally {
			if (ctx.mode === "tui") ctx.ui.setWorkingMessage(undefined);
		}
	}

	async #compact(
		items: Placed[],
		keptFrom: number,
		like: Call | undefined,
		signal: AbortSignal,
	): Promise<SessionBoundaryDraft> {
		const { ctx, pi } = this.#session;
		const [model, registry] = [ctx.model as PiModel, ctx.modelRegistry];
		const headers = like && (await optionsLike(like, model.provider, registry)).headers;
		return compactionAt(items, keptFrom, PROMPTS_SHARE * (this.#tightFor(model)?.room ?? 0), (preparation) => {
			this.#beforeSummary(preparation, signal);
			return compact(
				preparation,
				model,
				undefined,
				undefined,
				undefined,
				signal,
				pi.getThinkingLevel(),
				(asked, context, options) =>
					registry.streamSimple(asked, context, {
						reasoning: undefined,
						...options,
						headers,
						identity: like?.options.identity,
					}),
			);
		});
	}

	get #isOurs(): boolean {
		return this.#session.driver !== "off" && !this.#session.whyLeftToPi;
	}

	#tightFor(model: PiModel): Tight | undefined {
		if (this.#tight?.model === fullName(model)) return this.#tight;
		const limit = this.#windows.learned(model);
		return (
			limit && {
				model: fullName(model),
				limit,
				room: this.#windows.roomWithin(limit, model, systemTokens(this.#items())),
			}
		);
	}

	/** A failed reply is left out of the request, so it takes no room. */
	#items(): Placed[] {
		return this.#session.ctx.sessionManager
			.buildSessionProjection()
			.entries.flatMap(({ sourceEntry: entry, messages }) =>
				messages.flatMap((message) =>
					message.role === "assistant" && (!isSentReply(message) || message.content.length === 0)
						? []
						: { entry, message, role: message.role, tokens: estimateTokens(message) },
				),
			);
	}

	#wayFor(model: PiModel, { limit, room }: Tight, items: Placed[]): Way {
		const { enabled, keepRecentTokens } = this.#windows.compactionFor(model);
		const system = systemTokens(items);
		const counted = (tokens: number): number => Math.round(tokens * limit.scale);
		const takes = `${fullName(model)} takes ${limit.isStated ? "" : "less, perhaps "}${limit.tokens}`;
		const prompt = items[latestTurnAt(items)];
		const isAlone = !compaction(items, room);
		if (
			prompt?.role === "user" &&
			prompt.tokens > system &&
			(isAlone || limit.isStated) &&
			counted(system + prompt.tokens) > limit.tokens
		) {
			return {
				kind: "none",
				why: `The prompt is about ${counted(prompt.tokens)} tokens, and ${takes}. It stays for a model with room.`,
			};
		}
		if (limit.isStated && counted(system) >= limit.tokens)
			return {
				kind: "none",
				why: `The system prompt and tools alone are about ${counted(system)} tokens, and ${takes}.`,
			};
		const mayCompact = enabled && !this.#whyNoSummary;
		// pi keeps the latest 20,000 tokens, as a rule, and makes no summary of less.
		const kept = Math.min(keepRecentTokens, total(items) - system);
		const piCanHelp =
			!this.#isPiSpent && kept === keepRecentTokens && (system + kept <= SMALLER * room || kept < system);
		const step =
			this.#steps < MAX_STEPS &&
			(shortening(items, room) ??
				(mayCompact && piCanHelp ? { kind: "pi" as const } : undefined) ??
				(mayCompact ? (compaction(items, room) ?? shortening(items, room, true)) : undefined));
		if (step) return step;
		const over = counted(total(items)) - limit.tokens;
		const sizes = `The conversation is about ${counted(total(items))} tokens, and ${takes}: ${over} too many.`;
		const hindrance = enabled ? this.#whyNoSummary : "Compaction is off; /compact makes room.";
		return { kind: "none", why: oneLine(`${over > 0 ? sizes : ""} ${hindrance ?? ""}`) };
	}
}
