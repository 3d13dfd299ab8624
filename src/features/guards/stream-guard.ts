import type { AssistantMessageEvent } from "@earendil-works/pi-ai";
import type { Attempt, Interceptor } from "../../pi/attempt/attempt.ts";
import { REPEATED_ARGUMENTS, REPETITION } from "./guards.ts";
import type { Channel } from "./repetition.ts";
import { RepetitionWatch } from "./repetition.ts";

/** No tokenizer packs a repeated row tighter than this. */
const MAX_CHARS_PER_TOKEN = 32;

const CHANNELS: Partial<Record<AssistantMessageEvent["type"], Channel>> = {
	text_delta: "text",
	thinking_delta: "thinking",
	toolcall_delta: "arguments",
};

/** In an `Attempt`: its arguments have repeated themselves, and were let run. */
export class Repeated {
	wasLetRun = false;
}

/** Ends a reply that repeats itself as it streams. */
export function streamGuard(attempt: Attempt, outputLimitTokens: number): Interceptor {
	const watch = new RepetitionWatch();
	// A model that repeats its arguments after it has been asked about that means them, up to its output limit.
	const wasAsked = Number(attempt.plan.request?.timesMet(attempt.target, "loop")) > 0;
	let allowedChars = wasAsked ? outputLimitTokens * MAX_CHARS_PER_TOKEN : 0;
	return {
		onEvent(event) {
			const channel = CHANNELS[event.type];
			// Content that comes as a list of parts is no text yet, and each piece of it would read the same.
			if (!channel || !("delta" in event) || typeof event.delta !== "string") return;
			if (channel === "arguments") allowedChars -= event.delta.length;
			if (!watch.add(channel, event.delta)) return;
			if (channel !== "arguments") attempt.interrupt({ kind: "failure", failure: REPETITION });
			else if (allowedChars > 0) attempt.stateOf(Repeated).wasLetRun = true;
			else attempt.interrupt({ kind: "failure", failure: REPEATED_ARGUMENTS });
		},
	};
}
