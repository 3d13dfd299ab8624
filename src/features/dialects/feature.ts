import type { AssistantMessage } from "@earendil-works/pi-ai";
import { nameOf, type Target } from "../../core/target.ts";
import type { Attempt, Interceptor } from "../../pi/attempt/attempt.ts";
import type { Exchange, Feature, ReplyCheck } from "../../pi/feature.ts";
import type { Services } from "../../pi/services.ts";
import type { Session } from "../../pi/session.ts";
import { MissingFinishes } from "./missing-finish.ts";
import { withCallsSplit } from "./shared-index.ts";
import { type Delta, withTypedParts } from "./typed-parts.ts";

/** In an `Attempt`: its stream as the server sent it. */
class RawStream {
	/** Only in OpenAI's chat format. */
	readonly deltas: Delta[] = [];
	/** By the call's place in the reply. */
	readonly argumentTexts = new Map<number, string>();
}

/** Reads a sound reply that a server has spelled in its own way, and that pi has misread. */
export class DialectsFeature implements Feature {
	readonly check: ReplyCheck = { amend: (exchange) => this.#amend(exchange) };
	readonly #session: Session;
	/** By `provider/id`. */
	readonly #finishes = new Map<string, MissingFinishes>();
	readonly #told = new Set<string>();

	constructor({ session }: Services) {
		this.#session = session;
	}

	intercept(attempt: Attempt): Interceptor | undefined {
		if (!this.#session.settings.repair.enabled) return undefined;
		const { deltas, argumentTexts } = attempt.stateOf(RawStream);
		return {
			onChunk(chunk) {
				const delta = Object(chunk).choices?.[0]?.delta;
				if (delta?.content || delta?.tool_calls) deltas.push(delta);
			},
			onEvent(event) {
				if (event.type !== "toolcall_delta") return;
				argumentTexts.set(event.contentIndex, (argumentTexts.get(event.contentIndex) ?? "") + event.delta);
			},
		};
	}

	#amend(exchange: Exchange): AssistantMessage | undefined {
		const { reply, attempt } = exchange;
		if (!this.#session.settings.repair.enabled || attempt.interruption) return undefined;
		const { deltas } = attempt.stateOf(RawStream);
		const typed = withTypedParts(reply, deltas);
		const finished = this.#finished(typed ?? reply, attempt);
		const split = withCallsSplit(finished ?? typed ?? reply, deltas);
		const advice =
			reply.api === "openai-completions" ? '"compat": { "supportsFinishReason": false } in models.json' : undefined;
		if (typed) this.#tellOnce(exchange, "read content that came as a list of parts");
		if (finished) this.#tellOnce(exchange, "accepted replies that end with no finish reason", advice);
		if (split) this.#tellOnce(exchange, "split calls that came under one index");
		return split ?? finished ?? typed;
	}

	#finished(reply: AssistantMessage, attempt: Attempt): AssistantMessage | undefined {
		const { target, evidence, call } = attempt;
		const finishes = this.#finishes.get(nameOf(target)) ?? new MissingFinishes();
		this.#finishes.set(nameOf(target), finishes);
		const facts = {
			argumentTexts: [...attempt.stateOf(RawStream).argumentTexts.values()],
			hasDoneMarker: evidence.hasDoneMarker,
			outputLimitTokens: call?.options.maxTokens ?? call?.model.maxTokens ?? Number.POSITIVE_INFINITY,
		};
		return finishes.accept(reply, facts, () => this.#repliesOf(target));
	}

	#repliesOf({ provider, model }: Target): AssistantMessage[] {
		return this.#session.ctx.sessionManager.getEntries().flatMap((entry) => {
			const reply = entry.type === "message" && entry.message.role === "assistant" ? entry.message : undefined;
			return reply?.provider === provider && reply.model === model ? [reply] : [];
		});
	}

	#tellOnce({ attempt: { target }, requester }: Exchange, description: string, advice?: string): void {
		const key = `${nameOf(target)} ${description}`;
		if (!this.#told.has(key)) requester.journal.noteRepairs(target, [{ description, advice }]);
		this.#told.add(key);
	}
}
