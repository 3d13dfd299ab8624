import type { AssistantMessage } from "@earendil-works/pi-ai";
import { fullName } from "../../core/chain.ts";
import { unlessHalt } from "../../core/episode.ts";
import type { Failure } from "../../core/failure/failure.ts";
import { isSentReply, type Message } from "../../core/message.ts";
import {
	type Anchor,
	addedTokens,
	anchorOf,
	type Count,
	estimateOf,
	hasStalled,
	isPlausible,
	mayBeCutAt,
	measuredWindow,
	scaleShown,
} from "../../core/size/silent-cut.ts";
import { getProviders } from "../../sdk.ts";
import type { Attempt } from "../attempt/attempt.ts";
import type { Call, PiModel } from "../attempt/wrapper.ts";
import { type LocalServer, localServerOf, localWindow } from "../models/local-window.ts";
import type { Driver } from "../recovery/driver.ts";

/** The usage comes last, so a probe's reply has to end by itself. */
const PROBE_REPLY_TOKENS = 16;
const MAX_FALSE_ALARMS = 3;

/** What one model's server has shown in this session. */
interface Seen {
	/** The latest request that was not cut. */
	whole?: Anchor;
	/** From its endpoint or from probes. */
	windowTokens?: number;
	hasBeenAsked?: boolean;
	/** Probes have shown that it cuts nothing to less. */
	floorTokens: number;
	falseAlarms: number;
}

const inputOf = ({ usage }: Message): number => (usage ? usage.input + usage.cacheRead + usage.cacheWrite : 0);

/** Finds the replies to a prompt that the server has cut in silence. */
export class CutPrompt {
	readonly #driver: Driver;
	readonly #seen = new Map<string, Seen>();

	constructor(driver: Driver) {
		this.#driver = driver;
	}

	async objectionTo(reply: AssistantMessage, attempt: Attempt): Promise<Failure | undefined> {
		const { call, evidence } = attempt;
		if (!call || !isSentReply(reply) || isHosted(call.model)) return undefined;
		const seen = this.#seen.get(fullName(call.model)) ?? { floorTokens: 0, falseAlarms: 0 };
		this.#seen.set(fullName(call.model), seen);
		const now = { tokens: inputOf(reply), history: evidence.sentHistory };
		const before = seen.whole ?? countBefore(now.history, reply);
		const server = localServerOf(call.model, evidence.serverName);
		const tokens = isPlausible(now)
			? await this.#windowThatCut(now, before, seen, { attempt, call, server })
			: undefined;
		if (tokens === undefined) {
			seen.whole = now.tokens > 0 ? anchorOf(now, before) : undefined;
			return undefined;
		}
		const setting = server
			? `${server.setting} sets it in ${server.name}`
			: "its context length sets it, which is OLLAMA_CONTEXT_LENGTH in Ollama";
		return {
			class: "context_overflow",
			rule: "silent-cut",
			reason: `the server cut the prompt to its window of ${tokens} tokens (${setting})`,
			limit: { tokens, scale: scaleShown(tokens, before, estimateOf(now.history)), isStated: true },
		};
	}

	async #windowThatCut(
		now: Count,
		before: Anchor | undefined,
		seen: Seen,
		{ attempt, call, server }: { attempt: Attempt; call: Call; server: LocalServer | undefined },
	): Promise<number | undefined> {
		const isStalled = hasStalled(now, before);
		const isOver = (tokens: number | undefined): boolean => tokens !== undefined && mayBeCutAt(tokens, now, before);
		if (server?.cutsInSilence && (!seen.hasBeenAsked || isStalled || isOver(seen.windowTokens))) {
			const stated = await localWindow(server, call.model, attempt.evidence.key);
			[seen.hasBeenAsked, seen.windowTokens] = [true, stated ?? seen.windowTokens];
			if (stated) return isOver(stated) ? stated : undefined;
		}
		if (isStalled && isOver(seen.windowTokens)) return seen.windowTokens;
		const omitsCache = seen.falseAlarms > 0 && now.tokens < 2 * (addedTokens(now, before) ?? 0);
		const isOdd = omitsCache || now.tokens < seen.floorTokens || seen.falseAlarms >= MAX_FALSE_ALARMS;
		if (isOdd || !(isStalled || isOver(seen.windowTokens))) return undefined;

		const found = await measuredWindow(now, (history) => this.#countOf(history, attempt, call)).catch(unlessHalt);
		if (typeof found === "number") {
			seen.windowTokens = Math.max(found, now.tokens, seen.windowTokens ?? 0, before?.tokens ?? 0);
			return seen.windowTokens;
		}
		seen.falseAlarms += found === "constant" ? MAX_FALSE_ALARMS : 1;
		// A cut leaves half of the window at least, and the larger probe has fitted it.
		if (found === "whole") [seen.floorTokens, seen.windowTokens] = [0.7 * estimateOf(now.history), undefined];
		return undefined;
	}

	async #countOf(history: readonly Message[], { target, changes }: Attempt, call: Call): Promise<number | undefined> {
		const options = { ...call.options, maxTokens: PROBE_REPLY_TOKENS, reasoning: undefined };
		const { reply } = await this.#driver.probe(
			{ target, call: { ...call, options } },
			history,
			changes,
			"Checking that the server reads the whole prompt",
		);
		return isSentReply(reply) ? inputOf(reply) : undefined;
	}
}

/** pi's own providers refuse what is too large, and a router among them counts differently from turn to turn. */
function isHosted({ provider, baseUrl }: PiModel): boolean {
	return baseUrl.startsWith("https:") && (getProviders() as string[]).includes(provider);
}

/** For the first request of a process. After a compaction, an earlier count is about another history. */
function countBefore(history: readonly Message[], { provider, model }: AssistantMessage): Anchor | undefined {
	const at = history.findLastIndex((message) => isSentReply(message));
	const last = history[at];
	const isCompacted = history.slice(0, at).some(({ timestamp = 0 }) => timestamp > Number(last?.timestamp));
	const isLike = last?.provider === provider && last.model === model && inputOf(last) > 0 && !isCompacted;
	return isLike ? anchorOf({ tokens: inputOf(last), history: history.slice(0, at) }) : undefined;
}
