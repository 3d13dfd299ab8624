// What a probe says in place of the user's conversation.
import type { Message, Tool } from "./message.ts";

export const PROBE_PROMPT = "Be brief.";
export const said = (text: string): Message => ({ role: "user", content: [{ type: "text", text }], timestamp: 0 });
export const SHORT_MESSAGE: Message = said("Reply with OK.");

/** Under a system prompt of a few words. */
export function withTools(toolsAdded: readonly Tool[], messages: readonly Message[] = [SHORT_MESSAGE]): Message[] {
	return [{ role: "system", content: PROBE_PROMPT, toolsAdded, timestamp: 0 }, ...messages];
}
