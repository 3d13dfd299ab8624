// A finished reply that a check wants continued. The reply is in hand, so the continuation gets one short try, and
// whatever goes wrong with it leaves the reply as the answer.

import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { SessionBoundaryDraft, TurnEndEvent } from "@earendil-works/pi-coding-agent";
import { callsOf, textOf } from "../../core/message.ts";
import { NUDGE_MESSAGE } from "../../report/entries.ts";
import type { Ended } from "../attempt/attempt.ts";
import { editsFor, endsInNudge } from "../transcript/context-edits.ts";
import { placeholder } from "../transcript/replacements.ts";

/** For a wait before the request, and for silence after it. */
export const CONTINUATION_PATIENCE_MS = 30_000;

/** In the `RequestState` of the request that continues a reply. */
export class Continuation {
	of: AssistantMessage | undefined;
}

/** Whether a continuation is whole, and does or says something new. */
export function addsTo(continued: AssistantMessage, { reply, objection, attempt }: Ended): boolean {
	const isTruncated = objection && "class" in objection && objection.class === "truncated";
	if (attempt.interruption || reply.stopReason === "error" || (objection && !isTruncated)) return false;
	return callsOf(reply).length > 0 || !textOf(continued).includes(textOf(reply).trim());
}

/** Takes the place of a continuation that added nothing, for clients that read the last message. The TUI has shown it. */
export function standIn(continued: AssistantMessage, reply: AssistantMessage, mode: string): AssistantMessage {
	const content = mode === "tui" ? [] : continued.content.filter(({ type }) => type === "text");
	return { ...placeholder(reply, content), stopReason: "stop" };
}

export function nudgeEntry(content: string): SessionBoundaryDraft {
	return { type: "custom_message", customType: NUDGE_MESSAGE, content, display: false };
}

/** Takes that stand-in and its nudge out of the context. */
export function retraction({ context, messageEntryId }: TurnEndEvent): SessionBoundaryDraft[] {
	const nudge = context.contextEntries.findLast(({ messages }) => endsInNudge(messages));
	return [messageEntryId, nudge?.sourceEntry.id ?? []].flat().flatMap((id) => editsFor(id, {}));
}
