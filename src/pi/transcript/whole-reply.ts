// `-p` and subagent packages read only the last reply, so there it carries the truncated parts before it. Those stay
// in the history, to which signed thinking may be bound, and the copy is taken off again for each request.

import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { ContextEvent } from "@earendil-works/pi-coding-agent";
import { CUT_OFF, ENDED_OPEN } from "../../core/failure/shortfall.ts";
import { callsOf, type Message, textOf } from "../../core/message.ts";
import { NUDGE_MESSAGE } from "../../report/entries.ts";

type Messages = ContextEvent["messages"];

/** Marks a reply whose first `carriedChars` characters repeat the truncated replies before it. */
interface Joined {
	resilience?: { version: 1; carriedChars: number };
}

/** The text of the replies that the history's last nudge asks the model to go on from. A resume finds them too. */
export function partsIn(history: Messages): string {
	const spoken = history.filter(({ role }) => role !== "system");
	let carried = "";
	for (let at = spoken.length - 1; asksToGoOn(spoken[at]) && spoken[at - 1]?.role === "assistant"; at -= 2) {
		const gap = textOf(spoken[at] as Message).startsWith(ENDED_OPEN) ? "\n" : "";
		carried = textOf(spoken[at - 1] as AssistantMessage) + gap + carried;
	}
	return carried;
}

function asksToGoOn(message: Messages[number] | undefined): boolean {
	if (message?.role !== "custom" || message.customType !== NUDGE_MESSAGE) return false;
	return textOf(message).startsWith(CUT_OFF) || textOf(message).startsWith(ENDED_OPEN);
}

/** The last part with the earlier ones in front, if there are any. */
export function withParts(message: AssistantMessage, carried: string): (AssistantMessage & Joined) | undefined {
	if (!carried || callsOf(message).length > 0) return undefined;
	return {
		...withFirstText(message, (text) => carried + text),
		resilience: { version: 1, carriedChars: carried.length },
	};
}

export function withoutCopies(messages: Messages): Messages {
	return messages.map((message) => {
		const carriedChars = (message as Joined).resilience?.carriedChars;
		return message.role === "assistant" && carriedChars
			? withFirstText(message, (text) => text.slice(carriedChars))
			: message;
	});
}

function withFirstText(message: AssistantMessage, change: (text: string) => string): AssistantMessage {
	const first = message.content.find((block) => block.type === "text");
	return {
		...message,
		content: message.content.map((block) => (block === first ? { ...first, text: change(first.text) } : block)),
	};
}
