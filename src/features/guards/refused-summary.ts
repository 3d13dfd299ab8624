import type { Failure } from "../../core/failure/failure.ts";
import { type Message, textOf } from "../../core/message.ts";

const LONGEST_REFUSAL_CHARS = 300;
const APOLOGY = "(?:(?:I['’]m |I am )?(?:very |really |so )?sorry|I apologi[sz]e|unfortunately)[,.]? (?:but )?";
const DECLINES = "I(?: can['’]?t| cannot| can not| won['’]t| will not|(?: am|['’]m) (?:unable|not able) to)";
const VERB = "(?:help|assist|comply|continue|do|fulfil+|provide|summari[sz]e|create|generate|complete|proceed)";
/** It must open the text. A summary may well report that something could not be done. */
const REFUSAL = new RegExp(String.raw`^(?:${APOLOGY})?${DECLINES} ${VERB}\b`, "i");

/** Another sample may not refuse, so it gets as many retries as pi gives an error. */
const REFUSED_SUMMARY: Failure = {
	class: "content_policy",
	trait: "by_chance",
	doubtful: true,
	rule: "refused-summary",
	reason: "the model refused to write the summary",
};

/** pi would put such a text in the place of the whole conversation. */
export function refusalIn(summary: Message): Failure | undefined {
	const text = textOf(summary).trim();
	return summary.stopReason === "stop" && text.length <= LONGEST_REFUSAL_CHARS && REFUSAL.test(text)
		? REFUSED_SUMMARY
		: undefined;
}
