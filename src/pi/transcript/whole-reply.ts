// `-p` and subagent packages read only the last reply, so there it carries the truncated parts before it. Those stay
// in the history, to which signed thinking may be bound, and the copy is taken off again for each request.
import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { ContextEvent } from "@earendil-works/pi-coding-agent";
import { callsOf, textOf } from "../../core/message.ts";

type Messages = ContextEvent["messages"];

/** Marks a reply whose first `carriedChars` characters repeat the truncated replies before it. */
interface Joined {
	resilience?: { version: 1; carriedChars: number };
}

export class ReplyParts {
	#carried = "";

	add(part: AssistantMessage): void {
		this.#carried += textOf(part);
	}

	drop(): void {
		this.#carried = "";
	}

	/** The last part with the earlier ones in front, if there are any. */
	finish(message: AssistantMessage): (AssistantMessage & Joined) | undefined {
		const carried = this.#carried;
		this.drop();
		if (!carried || callsOf(message).length > 0) return undefined;
		return {
			...withFirstText(message, (text) => carried + text),
			resilience: { version: 1, carriedChars: carried.length },
		};
	}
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
