// What a failed attempt leaves in the conversation.

import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { ContextEvent, SessionBoundaryDraft, TurnEndEvent } from "@earendil-works/pi-coding-agent";
import { type Message, NO_REPLY, withRepliesBefore } from "../../core/message.ts";
import { NUDGE_MESSAGE } from "../../report/entries.ts";

type Messages = ContextEvent["messages"];

export interface Leftovers {
	/** The content that stays, of a reply that the model is to go on from. */
	kept?: AssistantMessage["content"];
	nudge?: string;
}

function edit(targetId: string, content: AssistantMessage["content"] | undefined): SessionBoundaryDraft {
	return { type: "context_edit", targetId, replacement: content ? { content } : null };
}

const isNudge = (message: Message | undefined): boolean =>
	(message as { customType?: string })?.customType === NUDGE_MESSAGE;

/** `earlier` is the context without the failed reply. A nudge that is still unanswered there is not said twice. */
export function editsFor(
	entryId: string,
	{ kept, nudge }: Leftovers,
	earlier: TurnEndEvent["context"]["contextEntries"] = [],
): SessionBoundaryDraft[] {
	const last = earlier
		.flatMap(({ messages }) => messages)
		.findLast((message) => message.role !== "system" && !(message.role === "custom" && message.content.length === 0));
	const nudges = nudge !== undefined && (kept !== undefined || !isNudge(last));
	// Several APIs refuse a user's message straight after a tool's result, or after another of the user's.
	const content = kept ?? (nudges ? [{ type: "text" as const, text: NO_REPLY }] : undefined);
	return [
		edit(entryId, content),
		...(nudges ? [{ type: "custom_message" as const, customType: NUDGE_MESSAGE, content: nudge, display: false }] : []),
	];
}

/** pi leaves an error out of a request, and version 0.1 put nothing before a nudge, so each request is checked too. */
export function withRepliesBeforeNudges(messages: Messages): Messages {
	return messages.some(isNudge) ? (withRepliesBefore(messages, isNudge) as Messages) : messages;
}

export function endsInNudge(messages: Messages): boolean {
	return isNudge(messages.findLast(({ role }) => role !== "system"));
}
