import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { Message } from "../../core/message.ts";
import { calculateCost, estimateTokens } from "../../sdk.ts";
import type { Access } from "../accounts/keys.ts";
import type { Attempt, Plan } from "./attempt.ts";
import { optionsLike, sendOwn } from "./send.ts";
import type { Call } from "./wrapper.ts";

/** A probe's cap may be the suspect, so it is ended from here. */
export const PROBE: Partial<Plan> = { isOurIdea: true, maxChars: 1000 };

/** Sends a short conversation as `like` was sent. Its reply is for the caller alone. */
export async function sendProbe(
	attempt: Attempt,
	access: Access,
	like: Call,
	history: readonly Message[],
	signal: AbortSignal | undefined,
): Promise<AssistantMessage> {
	const { model } = like;
	const options = {
		...(await optionsLike(like, model.provider, access.registry)),
		...{ signal, maxRetries: 0, disableContinuation: true, onResponse: undefined, onProviderStreamEvent: undefined },
	};
	const context = { messages: history } as Call["context"];
	const reply = await sendOwn(attempt, access, { model, context, options });
	if (attempt.interruption?.kind !== "enough") return reply;
	// Usage comes last, so a reply that was ended has little of it, and is paid for all the same.
	const sent = context.messages.reduce((sum, message) => sum + estimateTokens(message), 0);
	const usage = { ...reply.usage, input: reply.usage.input || sent, output: estimateTokens(reply) };
	return { ...reply, stopReason: "length", usage: { ...usage, cost: calculateCost(model, usage) } };
}
