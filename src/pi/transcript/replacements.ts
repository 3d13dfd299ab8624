// The messages that we put in place of a failed reply. pi acts on a message as it stands after `message_end`.

import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { PiReading } from "../../core/failure/classify.ts";
import { isContextOverflow, isRetryableAssistantError } from "../../sdk.ts";
import { piReadingBy } from "../pi-reading.ts";

export const piReading: PiReading = piReadingBy({ isContextOverflow, isRetryableAssistantError });

/**
 * Keeps the run going. With "error" pi's loop would end and print a line for each attempt, and with "stop"
 * pi-subagents would end the child.
 */
export function placeholder(message: AssistantMessage, content: AssistantMessage["content"] = []): AssistantMessage {
	const { errorMessage: _error, diagnostics: _diagnostics, ...rest } = message;
	return { ...rest, content, stopReason: "toolUse" };
}

/** The TUI has drawn a row for the call, and only an error closes it. */
export function cancelledCall(message: AssistantMessage): AssistantMessage {
	const content = message.content.flatMap((block) => (block.type === "toolCall" ? block : []));
	return { ...asError(message, "Call cancelled before it ran."), content };
}

export function leavesToolRow(message: AssistantMessage, mode: string): boolean {
	return mode === "tui" && message.content.some(({ type }) => type === "toolCall");
}

/** `diagnostics` go, since they may hold the whole body. */
export function asError(message: AssistantMessage, errorMessage: string): AssistantMessage {
	const { diagnostics: _diagnostics, ...rest } = message;
	return { ...rest, stopReason: "error", errorMessage };
}

/**
 * Joins the lines so that pi neither compacts nor retries. It decides both by words in the text, so where it would, one
 * more line holds the words that stop it. "Cancel" keeps it from suggesting a bug report. The next step stays last.
 */
export function asFinal(lines: readonly string[], provider: string, doesPiRetry: boolean): string {
	const reading = piReading(lines.join("\n"), provider);
	if (reading === "final" || (reading === "retry" && !doesPiRetry)) return lines.join("\n");
	const note =
		reading === "overflow"
			? 'The words "rate limit" and "out of budget" cancel pi\'s own compaction and retry.'
			: 'The words "out of budget" cancel pi\'s own retry.';
	return lines.toSpliced(-1, 0, note).join("\n");
}

/** pi does not take a text that says "rate limit" for an overflow. */
export function asNoOverflow(text: string, provider: string): string {
	return piReading(text, provider) === "overflow" ? `${text} (rate limit)` : text;
}

/** Worded so that pi compacts. */
export function asOverflow(text: string, provider: string): string {
	if (piReading(text, provider) === "overflow") return text;
	return `context_length_exceeded: ${text.replace(/rate limit|too many requests/gi, (words) => words.replaceAll(" ", "-"))}`;
}
