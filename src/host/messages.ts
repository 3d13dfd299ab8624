// The messages that we put in place of a failed reply. pi acts on a message as it stands after `message_end`.
import type { AssistantMessage } from "@earendil-works/pi-ai";
import { piReading } from "../failure/classify.ts";
import { hasToolCall } from "../failure/reply.ts";

export const NUDGES = {
	empty: "Your last reply was empty. Continue the task, or say that it is done.",
	truncated:
		"Your last reply was cut off at the output limit. Continue from exactly where it stopped, and repeat nothing.",
};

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
	const content = message.content.filter((block) => block.type === "toolCall");
	return { ...asError(message, "Call cancelled before it ran: the reply broke off."), content };
}

export function leavesToolRow(message: AssistantMessage, mode: string): boolean {
	return mode === "tui" && hasToolCall(message);
}

/** `diagnostics` go, since they may hold the whole body. */
export function asError(message: AssistantMessage, errorMessage: string): AssistantMessage {
	const { diagnostics: _diagnostics, ...rest } = message;
	return { ...rest, stopReason: "error", errorMessage };
}

/** Worded so that pi neither compacts nor retries. "Cancelled" also keeps it from suggesting a bug report. */
export function asFinal(text: string, provider: string): string {
	const result = asNoOverflow(text, provider, "\nCompacting will not help, any more than with a rate limit.");
	return piReading(result) === "retry" ? `${result}\nFurther retries are cancelled: out of budget.` : result;
}

/** pi does not take a text that says "rate limit" for an overflow. */
export function asNoOverflow(text: string, provider: string, addition = " (rate limit)"): string {
	return piReading(text, provider) === "overflow" ? text + addition : text;
}

/** Worded so that pi compacts. */
export function asOverflow(text: string, provider: string): string {
	if (piReading(text, provider) === "overflow") return text;
	return `context_length_exceeded: ${text.replace(/rate limit|too many requests/gi, (words) => words.replaceAll(" ", "-"))}`;
}
