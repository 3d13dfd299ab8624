// A final text that ends in a colon has announced something. In 61,936 real replies, no other shape showed that a
// reply was unfinished. The reply is kept whole whatever follows, so a false alarm costs one request.
import { ENDED_OPEN } from "../../core/failure/shortfall.ts";
import { type Message, textOf } from "../../core/message.ts";
import { endsRun, wasGiven } from "./guards.ts";

export const FINISH_NUDGE =
	`${ENDED_OPEN} in a colon. If you announced something that you have not done or said yet, finish it now, ` +
	"and repeat nothing. If you had finished, or are waiting for the user, reply with nothing.";

/** `history` is asked for only once the reply looks open. A text that the user or a tool gave may be meant as it is. */
export function hasOpenEnding(reply: Message, history: () => readonly Message[]): boolean {
	const text = textOf(reply).trim();
	return endsRun(reply) && /[:：]$/.test(text) && !wasGiven(text, history());
}
