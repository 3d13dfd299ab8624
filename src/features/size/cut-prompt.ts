import type { AssistantMessage } from "@earendil-works/pi-ai";
import { fullName } from "../../core/chain.ts";
import type { Failure } from "../../core/failure/failure.ts";
import { isSentReply, type Message, promptTokensOf } from "../../core/message.ts";
import type { Attempt } from "../../pi/attempt/attempt.ts";
import { localServerOf, localWindow } from "./local-window.ts";
import { type Count, hasRisenTooLittle, isCut, scaleShown, standsAtWindow } from "./silent-cut.ts";

/** What one model's server has shown in this session. */
interface Seen {
	/** The latest request that was not cut. */
	whole?: Count;
	windowTokens?: number;
}

/** Finds the replies to a prompt that Ollama or LM Studio has cut in silence. */
export class CutPrompt {
	readonly #seen = new Map<string, Seen>();

	async failureOf(reply: AssistantMessage, { call, evidence }: Attempt): Promise<Failure | undefined> {
		const server = call && localServerOf(call.model, evidence.serverName);
		const now = { tokens: promptTokensOf(reply), history: evidence.sentHistory };
		if (!call || !server?.cutsInSilence || !isSentReply(reply) || now.tokens === 0) return undefined;
		const seen = this.#seen.get(fullName(call.model));
		const before = seen ? seen.whole : countBefore(now.history, reply);
		// The user may have loaded the model again with another window, so a suspect count has the server asked again.
		const isSuspect =
			!seen || standsAtWindow(now.tokens, seen.windowTokens ?? 0) || (before && hasRisenTooLittle(now, before));
		const windowTokens = isSuspect ? await localWindow(server, call.model, evidence.key) : seen.windowTokens;
		const wasCut = isSuspect && windowTokens !== undefined && isCut(now, before, windowTokens);
		this.#seen.set(fullName(call.model), { whole: wasCut ? before : now, windowTokens });
		if (!wasCut) return undefined;
		return {
			class: "context_overflow",
			rule: "silent-cut",
			reason: `the server cut the prompt to its window of ${windowTokens} tokens (${server.setting} sets it in ${server.name})`,
			limit: { tokens: windowTokens, scale: scaleShown(now, before, windowTokens), isStated: true },
		};
	}
}

/** For the first request of a process. After a compaction, an earlier count is about another history. */
function countBefore(history: readonly Message[], { provider, model }: AssistantMessage): Count | undefined {
	const at = history.findLastIndex((message) => isSentReply(message));
	const last = history[at];
	if (last?.provider !== provider || last.model !== model || promptTokensOf(last) === 0) return undefined;
	const isCompacted = history.slice(0, at).some(({ timestamp = 0 }) => timestamp > Number(last.timestamp));
	return isCompacted ? undefined : { tokens: promptTokensOf(last), history: history.slice(0, at) };
}
