import type { Failure } from "../../core/failure/failure.ts";
import { emptyReply, shortfallOf } from "../../core/failure/shortfall.ts";
import { blocksOf, callsOf, type Message, textOf } from "../../core/message.ts";
import type { Objection } from "../../pi/attempt/attempt.ts";
import type { CallStreak } from "./call-streak.ts";
import { CALL_MARKUP, callInText, isLimitNotice, isStandIn } from "./false-finish.ts";
import { endsInRepetition } from "./repetition.ts";

export const SAME_CALLS_LIMIT = 10;
/** Calls that succeed may be polling, so only this many end a run. */
export const SAME_SUCCESSES_LIMIT = 100;
const CUT_CALLS_LIMIT = 2;
const IN_PARTS =
	"Your tool call was cut off again because it is too large, and it did not run. Do it in several small parts.";

export interface ReplyFacts {
	reply: Message;
	/** The reply's text, trimmed. */
	text: string;
	streak: Pick<CallStreak, "sameCalls" | "cutCalls" | "isFailing" | "hasDelivered">;
	/** These are asked for only once a reply looks suspect. */
	tools: () => readonly string[];
	history: () => readonly Message[];
}

export const REPETITION: Failure = {
	class: "loop",
	rule: "repetition",
	reason: "the model repeated itself in a loop",
	nudge: "Your last reply repeated itself without end, and was discarded. Take the next step now, and be brief.",
};

export const REPEATED_ARGUMENTS: Failure = {
	...REPETITION,
	nudge:
		"Your tool call repeated itself at great length, so it was stopped and did not run. " +
		"If the repetition is meant, make the call again. If not, take the next step.",
};

export const WORD_ON_REPEATS =
	"[You have made this call ten times with the same result. If you are waiting for something, or the repeats are meant, " +
	"go on; they will be spaced out. If not, do something else, or say what blocks you.]";

/** Each key is a setting under `guards`. */
export const GUARDS = {
	limitNotice({ reply, text, history }) {
		return endsRun(reply) && isLimitNotice(text) && !wasGiven(text, history()) ? { errorMessage: text } : undefined;
	},
	standIn({ reply, text, history }) {
		if (!endsRun(reply) || !isStandIn(text) || wasGiven(text, history())) return undefined;
		return emptyReply("stand-in", "it holds only a stand-in for empty content");
	},
	callAsText({ reply, text, tools }) {
		const tool = endsRun(reply) ? callInText(text)?.tool : undefined;
		if (tool === undefined || !tools().includes(tool)) return undefined;
		return {
			class: "false_finish",
			rule: "call-as-text",
			reason: `the model wrote a call to ${tool} as text`,
			nudge: `You wrote a call to ${tool} as text, so it did not run. If it should run, make it as a real tool call. If the text was your answer, give it again unchanged.`,
			keeps: "all",
		};
	},
	repetition({ reply }) {
		if (reply.stopReason !== "length") return undefined;
		const last = blocksOf(reply).at(-1);
		const written = last?.text ?? last?.thinking ?? Object.values(last?.arguments ?? {}).at(-1);
		return typeof written === "string" && endsInRepetition(written) ? REPETITION : undefined;
	},
	cutCall({ reply, streak }) {
		if (reply.stopReason !== "length" || streak.cutCalls < CUT_CALLS_LIMIT || callsOf(reply).length === 0)
			return undefined;
		return {
			class: "loop",
			rule: "cut-call",
			reason: "the same large tool call was cut off in a loop",
			nudge: IN_PARTS,
		};
	},
	sameCall({ reply, streak }) {
		const limit = streak.isFailing ? SAME_CALLS_LIMIT : SAME_SUCCESSES_LIMIT + 1;
		if (streak.sameCalls < limit || reply.stopReason === "error") return undefined;
		return {
			class: "loop",
			rule: "same-call",
			reason: "the model made the same tool call, with the same result, in a loop",
			nudge:
				"You keep making the same tool call and getting the same result. Do something else, or say what blocks you.",
		};
	},
} satisfies Record<string, (facts: ReplyFacts) => Objection | undefined>;

/** What is wrong with a reply, apart from an error that it reports itself. */
export function objectionTo(
	facts: ReplyFacts,
	enabled: Readonly<Record<keyof typeof GUARDS, boolean>>,
): Objection | undefined {
	if (facts.reply.stopReason === "aborted") return undefined;
	for (const [name, guard] of Object.entries(GUARDS)) {
		const objection = enabled[name as keyof typeof GUARDS] ? guard(facts) : undefined;
		if (objection) return objection;
	}
	return shortfallOf(facts.reply);
}

/** For a reply that may be meant as it is: what the user is told if it turns out to be the answer. */
export function lineIfMeant(failure: Failure, { reply, text, streak, history }: ReplyFacts): string | undefined {
	if (failure.class === "false_finish") {
		const mayBeMeant = !callInText(text)?.isUnparsed || history().some(holdsCallMarkup);
		return mayBeMeant ? "The model insists on a tool call as text, so that is taken for its answer." : undefined;
	}
	// A model whose work was a tool call may have nothing to add.
	const isSilence = failure.class === "empty" && reply.stopReason === "stop" && streak.hasDelivered;
	return isSilence ? "The model said nothing after its last tool call; check that the work is done." : undefined;
}

/** A reply that we have rejected stays in the history as one with neither a call nor a stop, and does not count. */
function holdsCallMarkup(message: Message): boolean {
	const wasRejected = message.role === "assistant" && message.stopReason !== "stop" && callsOf(message).length === 0;
	return !wasRejected && CALL_MARKUP.test(JSON.stringify(message));
}

/** A connection that keeps breaking inside one large call may be a gateway's limit, or may be the network. */
export function adviceForBrokenCall({ cutCalls }: Pick<CallStreak, "cutCalls">): string | undefined {
	return cutCalls >= CUT_CALLS_LIMIT ? IN_PARTS : undefined;
}

export function endsRun(reply: Message): boolean {
	return reply.stopReason === "stop" && callsOf(reply).length === 0;
}

/** Whether the model may be quoting the user or a tool. */
export function wasGiven(text: string, history: readonly Message[]): boolean {
	return history.some((message) => message.role !== "assistant" && textOf(message).includes(text));
}
