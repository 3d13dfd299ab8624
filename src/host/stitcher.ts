import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { ContextEvent } from "@earendil-works/pi-coding-agent";
import { isStitched, type Stitched } from "../entries.ts";
import { hasToolCall, textOf } from "../failure/reply.ts";
import type { Session } from "./session.ts";

type Messages = ContextEvent["messages"];

/**
 * `-p` and subagent packages read only the last reply, so there it carries the truncated parts before it. Those stay
 * in the history, to which signed thinking may be bound, and the copy is taken off again for each request.
 */
export class Stitcher {
	readonly #session: Session;
	#carried = "";
	#contextHasCopies: boolean;

	constructor(session: Session) {
		this.#session = session;
		this.#contextHasCopies = session.ctx.sessionManager.getBranch().some(isStitched);
	}

	add(part: AssistantMessage): void {
		const { ctx, subagentName } = this.#session;
		if (ctx.mode === "print" || subagentName !== undefined) this.#carried += textOf(part);
	}

	drop(): void {
		this.#carried = "";
	}

	/** The last part, with the earlier ones in front. */
	finish(message: AssistantMessage): (AssistantMessage & Stitched) | undefined {
		const carried = this.#carried;
		this.drop();
		if (!carried || hasToolCall(message)) return undefined;
		this.#contextHasCopies = true;
		return {
			...withFirstText(message, (text) => carried + text),
			resilience: { version: 1, carriedChars: carried.length },
		};
	}

	removeCopies(messages: Messages): Messages {
		if (!this.#contextHasCopies) return messages;
		return messages.map((message) => {
			const carriedChars = (message as Stitched).resilience?.carriedChars;
			return message.role === "assistant" && carriedChars
				? withFirstText(message, (text) => text.slice(carriedChars))
				: message;
		});
	}
}

function withFirstText(message: AssistantMessage, change: (text: string) => string): AssistantMessage {
	const first = message.content.find((block) => block.type === "text");
	return {
		...message,
		content: message.content.map((block) => (block === first ? { ...first, text: change(first.text) } : block)),
	};
}
