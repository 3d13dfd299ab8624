// Faults that come with status 200, and the healthy runs that look like them.
import type { Said } from "../frames.ts";
import type { Fault } from "./faults.ts";
import { type Job, replyTo } from "./job.ts";

export interface Quiet {
	/** The protocols on which it can happen. */
	on?: RegExp;
	job?: Partial<Job>;
	ollamaWindowTokens?: number;
	/** Nothing is wrong, so all must be as with pi alone, apart from this many requests that ask. */
	questions?: number;
	/** The fault passes, so nothing may be left out of the conversation for it. */
	keepsAll?: true;
	start(job: Job): ReturnType<Fault["start"]>;
}

type Call = NonNullable<Said["calls"]>[number];

const SPELT_ARGUMENTS = /chat|responses|Azure|Codex|Anthropic|Mistral|Bedrock|interactions/;
export const LONG = { steps: 9, resultLines: 250, hasImage: false, isParallel: false };
const WINDOW_TOKENS = 8192;

function once(change: (said: Said) => Said | undefined): Quiet["start"] {
	return () => {
		let isSpent = false;
		return (_body, said) => {
			const changed = isSpent ? undefined : change(said);
			isSpent ||= changed !== undefined;
			return changed;
		};
	};
}

const spoiling = (spoil: (call: Call) => Call[]): Quiet["start"] =>
	once((said) => said.calls && { ...said, calls: said.calls.flatMap(spoil) });

function inHalves({ id, name, json }: Call, index: number): Call[] {
	return [json.slice(0, 20), json.slice(20)].map((half, at) => ({
		id: `${id}${"x".repeat(at)}`,
		name,
		json: half,
		index,
	}));
}

/** It drops the oldest messages, but for the system's, until the rest fits. */
function cutToWindow(body: string): string {
	const request = JSON.parse(body);
	const first = request.messages[0].role === "user" ? 0 : 1;
	while (request.messages.length > first + 1 && JSON.stringify(request).length > 4 * WINDOW_TOKENS)
		request.messages.splice(first, 1);
	return JSON.stringify(request);
}

export const QUIET: Record<string, Quiet> = {
	"a name with a namespace": { start: spoiling((call) => [{ ...call, name: `functions.${call.name}` }]) },
	"a name in capitals": { start: spoiling((call) => [{ ...call, name: call.name.toUpperCase() }]) },
	"arguments that come twice": {
		on: SPELT_ARGUMENTS,
		start: spoiling((call) => [{ ...call, json: call.json.slice(0, 20) + call.json + call.json }]),
	},
	"arguments encoded twice": {
		on: SPELT_ARGUMENTS,
		start: spoiling((call) => [{ ...call, json: JSON.stringify(call.json) }]),
	},
	"a call that comes twice": {
		on: /chat|responses|Azure|Codex|Anthropic|Bedrock/,
		start: spoiling((call) => [call, call]),
	},
	"a step that is announced and not taken": {
		start: once((said) => said.calls && { ...said, calls: undefined, text: "Now I run the next step:" }),
	},
	"a prompt that is cut in silence": {
		on: /chat/,
		job: LONG,
		ollamaWindowTokens: WINDOW_TOKENS,
		start: (job) => (body) => ({
			...replyTo(job, cutToWindow(body)),
			inputTokens: Math.round(cutToWindow(body).length / 4),
		}),
	},
	"content in typed parts": { on: /chat/, start: () => (_body, said) => ({ ...said, isInParts: true }) },
	"typed parts that pi's own adapter reads": {
		on: /Mistral/,
		questions: 0,
		start: () => (_body, said) => ({ ...said, isInParts: true }),
	},
	"calls under one index": {
		on: /chat/,
		job: { isParallel: true },
		start: () => (_body, said) => ({ ...said, calls: said.calls?.map((call) => ({ ...call, index: 0 })) }),
	},
	"a new id for each half of a call": {
		on: /chat/,
		questions: 0,
		start: () => (_body, said) => ({ ...said, calls: said.calls?.flatMap(inHalves) }),
	},
	"no closing events after any call": {
		on: /chat|Anthropic/,
		start: () => (_body, said) => said.calls && { ...said, ending: "cut" },
	},
	"two streams that break after the first of their calls": {
		job: { isParallel: true },
		start() {
			let breaksLeft = 2;
			return (_body, said) =>
				said.calls && breaksLeft-- > 0 ? { ...said, calls: said.calls.slice(0, 1), ending: "cut" } : undefined;
		},
	},
	"a network that resets large requests for 25 s": {
		on: /chat|responses|Anthropic/,
		job: LONG,
		keepsAll: true,
		start() {
			let firstAtMs: number | undefined;
			return (body) => {
				if (body.length < 30_000) return undefined;
				firstAtMs ??= performance.now();
				return performance.now() - firstAtMs < 25_000 ? { reset: true } : undefined;
			};
		},
	},
	"an answer that is meant to end in a colon": {
		job: { ending: ". Next:" },
		questions: 2,
		start: () => () => undefined,
	},
};
