// The provider of one twin: the model's reply to each request, and what the plan's fault makes of it.
import { OUTPUT_TOKENS, type Said } from "../frames.ts";
import type { Heard, Move } from "../protocols.ts";
import { SIDE_PROMPT } from "./company.ts";
import type { Fault } from "./faults.ts";
import { hasTools, replyTo, SECOND_THOUGHTS } from "./job.ts";
import { EMPTY_BALANCE } from "./limits.ts";
import type { Plan } from "./plan.ts";
import { USAGE_STYLES } from "./usage.ts";

/** Dollars for a million tokens on the fallback. */
export const PRICE = { input: 10, output: 50, cacheRead: 0, cacheWrite: 0 };
export const SECOND_KEY = "further-key";

export interface Served {
	/** A `probe` is any other request: one without the job's tools, or a summary. */
	kind: "turn" | "side" | "probe";
	isFallback: boolean;
	isAnswered: boolean;
	/** The stream held all of the model's calls, whether or not its closing events came. */
	hasWholeCalls?: boolean;
	/** The text of a turn's reply that was whole and called no tool. */
	finishedText?: string;
	usd: number;
	atMs: number;
}

function kindOf(body: string): Served["kind"] {
	if (body.includes(SIDE_PROMPT)) return "side";
	return hasTools(body) && /juniper|previous_response_id/.test(body) ? "turn" : "probe";
}

export function serverFor(plan: Plan, fault: Fault | undefined): (heard: Heard) => [Move, Served] {
	const harm = fault?.start();
	const count = USAGE_STYLES[plan.usage]();
	const answersGiven = new Set<string>();
	// Several workers, and a resume, ask for the same answer with good reason.
	const mayBeAskedTwice = Boolean(plan.limit ?? plan.kill);

	function meant(body: string): Said {
		const said = { ...replyTo(plan.job, body), inputTokens: count(body) };
		if (mayBeAskedTwice || !answersGiven.has(said.text ?? "")) return said;
		return { ...said, text: body.includes("reply with nothing") ? "" : SECOND_THOUGHTS };
	}

	return ({ url, body, headers, atMs }) => {
		const isChain = url.includes("spare") || body.includes('"model":"spare"');
		const isFallback = isChain || headers.includes(SECOND_KEY);
		const kind = kindOf(body);
		const said = meant(body);
		const isExposed = kind !== "side" && isFallback === Boolean(plan.limit);
		const harmed = isExposed ? harm?.(body, said) : undefined;
		const move = plan.limit && !isFallback ? EMPTY_BALANCE : (harmed ?? said);
		if ("status" in move || "reset" in move) return [move, { kind, isFallback, isAnswered: false, usd: 0, atMs }];

		const isAnswered = !move.error && !move.ending;
		// An answer to a prompt that the server has cut is no answer.
		const finishedText = isAnswered && kind === "turn" && move.text === said.text ? move.text : undefined;
		if (finishedText) answersGiven.add(finishedText);
		const usd = isChain ? (Math.round(body.length / 4) * PRICE.input + OUTPUT_TOKENS * PRICE.output) / 1e6 : 0;
		const hasWholeCalls = said.calls !== undefined && move.calls === said.calls;
		return [move, { kind, isFallback, isAnswered, hasWholeCalls, finishedText, usd, atMs }];
	};
}
