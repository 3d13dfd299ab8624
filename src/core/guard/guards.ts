import type { Failure } from "../failure/failure.ts";
import { blocksOf, callsOf, type Message, textOf } from "../message.ts";
import type { CallStreak } from "./call-streak.ts";
import { isLimitNotice, isStandIn, toolCalledInText } from "./false-finish.ts";
import { endsInRepetition } from "./repetition.ts";
import { emptyReply, shortfallOf } from "./shortfall.ts";

export const SAME_CALLS_LIMIT = 10;
/** pi itself makes four attempts at a request that fails, and this with one nudged retry makes as many. */
const BROKEN_CALLS_LIMIT = 3;
const CUT_CALLS_LIMIT = 2;
const IN_PARTS =
	"Your tool call was cut off again because it is too large, and it did not run. Do it in several small parts.";

export interface Inspection {
	reply: Message;
	/** The reply's text, trimmed. */
	text: string;
	streak: Pick<CallStreak, "sameCalls" | "cutCalls">;
	/** These are asked for only once a reply looks suspect. */
	tools: () => readonly string[];
	history: () => readonly Message[];
}

/** A failure, or the text of an error that was sent as a reply. */
export type Finding = Failure | { errorMessage: string };

export const REPETITION: Failure = {
	class: "loop",
	rule: "repetition",
	reason: "the model repeated itself in a loop",
	nudge: "Your last reply repeated itself without end, and was discarded. Take the next step now, and be brief.",
};

/** Each key is a setting under `guards`. */
export const GUARDS = {
	limitNotice({ reply, text, history }) {
		if (!endsRun(reply) || !isLimitNotice(text)) return undefined;
		const isAskedFor = wasGiven(text, history()) || /limit|quota|credit|\b429\b|translat/i.test(lastPrompt(history()));
		return isAskedFor ? undefined : { errorMessage: text };
	},
	standIn({ reply, text, history }) {
		if (!endsRun(reply) || !isStandIn(text) || wasGiven(text, history())) return undefined;
		return emptyReply("stand-in", "it holds only a stand-in for empty content");
	},
	callAsText({ reply, text, tools, history }) {
		const tool = endsRun(reply) ? toolCalledInText(text) : undefined;
		if (tool === undefined || !tools().includes(tool)) return undefined;
		if (
			/(?:tool|function).call|\b(?:json|xml|markup)\b.*\bcall|\bcall\b.*\b(?:json|xml|look)/is.test(
				lastPrompt(history()),
			)
		)
			return undefined;
		return {
			class: "false_finish",
			rule: "call-as-text",
			reason: `the model wrote a call to ${tool} as text`,
			nudge: `You wrote a call to ${tool} as text, so it did not run. Make it as a real tool call.`,
		};
	},
	repetition({ reply }) {
		if (reply.stopReason !== "length") return undefined;
		const last = blocksOf(reply).at(-1);
		const written = last?.text ?? last?.thinking ?? Object.values(last?.arguments ?? {}).at(-1);
		return typeof written === "string" && endsInRepetition(written) ? REPETITION : undefined;
	},
	cutCall({ reply, streak }) {
		const isTimeout =
			reply.stopReason === "error" && /time[ -]?out|timed out|\b5[02]4\b/i.test(reply.errorMessage ?? "");
		const limit = reply.stopReason === "length" ? CUT_CALLS_LIMIT : isTimeout ? BROKEN_CALLS_LIMIT : Number.NaN;
		if (!(streak.cutCalls >= limit) || callsOf(reply).length === 0) return undefined;
		return {
			class: "loop",
			rule: "cut-call",
			reason: "the same large tool call was cut off in a loop",
			nudge: IN_PARTS,
		};
	},
	sameCall({ reply, streak }) {
		if (streak.sameCalls < SAME_CALLS_LIMIT || reply.stopReason === "error") return undefined;
		return {
			class: "loop",
			rule: "same-call",
			reason: "the model made the same tool call, with the same result, in a loop",
			nudge:
				"You keep making the same tool call and getting the same result. Do something else, or say what blocks you.",
		};
	},
} satisfies Record<string, (inspection: Inspection) => Finding | undefined>;

export type GuardName = keyof typeof GUARDS;

/** What is wrong with a reply, apart from an error that it reports itself. */
export function inspect(inspection: Inspection, enabled: Readonly<Record<GuardName, boolean>>): Finding | undefined {
	if (inspection.reply.stopReason === "aborted") return undefined;
	for (const [name, guard] of Object.entries(GUARDS)) {
		const finding = enabled[name as GuardName] ? guard(inspection) : undefined;
		if (finding) return finding;
	}
	return shortfallOf(inspection.reply);
}

/** A connection that keeps breaking inside one large call may be a gateway's limit, or may be the network. */
export function adviceForBrokenCall({ cutCalls }: Pick<CallStreak, "cutCalls">): string | undefined {
	return cutCalls >= BROKEN_CALLS_LIMIT ? IN_PARTS : undefined;
}

function endsRun(reply: Message): boolean {
	return reply.stopReason === "stop" && callsOf(reply).length === 0;
}

/** Whether the model may be quoting the user or a tool. */
function wasGiven(text: string, history: readonly Message[]): boolean {
	return history.some((message) => message.role !== "assistant" && textOf(message).includes(text));
}

function lastPrompt(history: readonly Message[]): string {
	return textOf(history.findLast(({ role }) => role === "user") ?? { role: "user" });
}
