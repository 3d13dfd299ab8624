// Some servers never send a finish reason, or close each stream straight after a call. A stream that breaks looks the
// same, so such an ending is accepted only once it has proved to be this server's way.

import type { AssistantMessage } from "@earendil-works/pi-ai";
import { callsOf, textOf } from "../../core/message.ts";
import { wholeArguments } from "./whole-arguments.ts";

/** pi's words for a stream that the server closed in good order, in each of its adapters. */
const ENDED_EARLY = /^[\w -]*stream ended (?:without|before) /i;
const ENDINGS_IN_A_ROW = 3;
/** The `rawStopReason` of a reply that we have accepted without one. */
export const NO_REASON = "none";

export interface StreamFacts {
	/** The text of each call's arguments, as it came. */
	argumentTexts: readonly string[];
	hasDoneMarker: boolean;
	outputLimitTokens: number;
}

/** Whether the reply lacks its closing events and nothing else. */
function looksWhole(reply: AssistantMessage, { argumentTexts, hasDoneMarker }: StreamFacts): boolean {
	if (reply.stopReason !== "error" || !ENDED_EARLY.test(reply.errorMessage ?? "")) return false;
	const calls = callsOf(reply);
	if (calls.length > 0) return argumentTexts.length === calls.length && argumentTexts.every(wholeArguments);
	return hasDoneMarker && reply.usage.output > 0 && textOf(reply).trim() !== "";
}

function stopReasonOf(reply: AssistantMessage, { outputLimitTokens }: StreamFacts): AssistantMessage["stopReason"] {
	if (reply.usage.output >= outputLimitTokens) return "length";
	return callsOf(reply).length > 0 ? "toolUse" : "stop";
}

/** What one session has seen of one model's endings. */
export class MissingFinishes {
	#inARow = 0;

	/** Gives the reply as a finished one, if it is to be accepted. `earlier` gives the model's replies in this session. */
	accept(reply: AssistantMessage, facts: StreamFacts, earlier: () => AssistantMessage[]): AssistantMessage | undefined {
		if (!looksWhole(reply, facts)) {
			this.#inARow = 0;
			return undefined;
		}
		this.#inARow++;
		const hasCalls = callsOf(reply).length > 0;
		const replies = earlier();
		const hasFinishedItsKind = replies.some(
			(one) => one.rawStopReason !== NO_REASON && (hasCalls ? isFinishedCall(one) : isFinishedText(one)),
		);
		const isProven = this.#inARow >= ENDINGS_IN_A_ROW || replies.some((one) => one.rawStopReason === NO_REASON);
		if (hasFinishedItsKind || !isProven) return undefined;
		const { errorMessage: _endedEarly, ...whole } = reply;
		return { ...whole, stopReason: stopReasonOf(reply, facts), rawStopReason: NO_REASON };
	}
}

function isFinishedCall(reply: AssistantMessage): boolean {
	return ["stop", "toolUse"].includes(reply.stopReason) && callsOf(reply).length > 0;
}

function isFinishedText(reply: AssistantMessage): boolean {
	return reply.stopReason === "stop" && callsOf(reply).length === 0 && textOf(reply) !== "";
}
