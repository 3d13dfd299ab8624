import { blocksOf, callsOf, type Message, textOf } from "../message.ts";
import type { Failure } from "./failure.ts";

/** Each nudge that asks for the rest of a reply starts with this. */
export const CUT_OFF = "Your last reply was cut off";
/** Each nudge that asks the model to go on from a finished reply starts with this. */
export const ENDED_OPEN = "Your last reply ended";
const NUDGES = {
	empty: "Your last reply was empty. Continue the task, or say that it is done.",
	truncated: `${CUT_OFF} at the output limit. Continue from exactly where it stopped, and repeat nothing.`,
};

/** How a reply that reports no error falls short, if it does. */
export function shortfallOf(reply: Message): Failure | undefined {
	if (!["stop", "length", "toolUse"].includes(reply.stopReason ?? "") || callsOf(reply).length > 0) return undefined;
	if (textOf(reply).trim() === "") return emptyReply(...whyEmpty(reply));
	if (reply.stopReason !== "length") return undefined;
	return {
		class: "truncated",
		rule: "output-limit",
		reason: "it reached the output limit",
		nudge: NUDGES.truncated,
		keeps: "all",
	};
}

export function emptyReply(rule: string, reason: string): Failure {
	return { class: "empty", rule, reason, nudge: NUDGES.empty };
}

function whyEmpty(reply: Message): [rule: string, reason: string] {
	if (reply.stopReason === "length") {
		return ["limit-before-text", "the model reached its output limit before it wrote anything"];
	}
	if (reply.stopReason === "toolUse") return ["tool-stop-without-call", "the model stopped for a tool but called none"];
	if (blocksOf(reply).some(({ type }) => type === "thinking")) {
		return ["thinking-only", "the model thought but wrote nothing"];
	}
	return ["blank", "it has no text and no tool call"];
}

export const CONTINUE_NUDGE = `${CUT_OFF}. Continue from exactly where it stopped, and repeat nothing.`;
const LONG_TEXT_CHARS = 1000;

/** Whether a reply that broke off is worth going on from. */
export function isLongTextAlone(reply: Message): boolean {
	return callsOf(reply).length === 0 && textOf(reply).length >= LONG_TEXT_CHARS;
}
