// The words of a run that cannot be saved: the cause, what the provider said, what was tried, and one next step.
import { undoEscapes } from "../core/failure/evidence.ts";
import { type Failure, type FailureClass, passesWithTime } from "../core/failure/failure.ts";
import { oneLine } from "./output.ts";
import { localTime, timeLeft } from "./phrases.ts";

const MAX_MESSAGE_CHARS = 600;
const RESUME = "then resume with /retry now.";

/** `%` is the provider's name. */
const WORDS: Record<FailureClass, { cause: string; next: string }> = {
	rate_limit: { cause: "% is turning requests away as too frequent", next: `Wait a while, ${RESUME}` },
	transient: { cause: "% keeps failing", next: `Check the provider's status, ${RESUME}` },
	// These words also keep pi from retrying.
	quota: { cause: "Quota exceeded at %", next: `Add credit or wait for the quota to return, ${RESUME}` },
	auth: { cause: "% refuses access", next: `Check the key or sign in with /login, ${RESUME}` },
	model_unavailable: { cause: "% does not offer this model", next: `Choose another with /model, ${RESUME}` },
	context_overflow: {
		cause: "The conversation is too large for %",
		next: "Shorten it, or choose a larger model with /model.",
	},
	content_policy: { cause: "% refused the content", next: "Reword the request." },
	invalid_request: { cause: "% rejected the request", next: `Choose another model with /model, ${RESUME}` },
	unknown: { cause: "% failed, and gave no known cause", next: "Resume with /retry now." },
	empty: { cause: "The model keeps sending empty replies", next: `Choose another model with /model, ${RESUME}` },
	truncated: { cause: "The reply keeps reaching the output limit", next: "Ask the model to go on." },
	stalled: { cause: "The request to % stalled", next: "Resume with /retry now." },
	false_finish: {
		cause: "% passes the model's tool calls on as text",
		next: `Turn on the server's tool parser (--tool-call-parser in vLLM, --jinja in llama.cpp) or choose another model, ${RESUME}`,
	},
	loop: { cause: "The model is stuck in a loop", next: "Reword the request, or choose another model with /model." },
};

export function causeInWords({ class: failureClass, trait, status }: Failure, provider: string): string {
	const cause = trait === "unreachable" ? "% cannot be reached" : WORDS[failureClass].cause;
	return oneLine(`${cause.replace("%", () => provider)}${status ? ` (HTTP ${status})` : ""}.`);
}

/** The sentence in an error, without the JSON, HTML and prefixes round it. */
export function messageIn(error: string, maxChars: number = MAX_MESSAGE_CHARS): string {
	let text = error;
	for (let inner: string | undefined = error; inner; inner = fieldIn(inner)) text = inner;
	// A page's title, or the code of a body that has no sentence.
	const title = text.match(/<title>([^<]+)</i)?.[1] ?? text.match(/^[\d: ]*\{.*?"(?:code|type)":\s?"(\w+_\w+)"/)?.[1];
	const bare = oneLine(title ?? text).replace(/^(?:[\w -]{0,40}API error \(\d{3}\):|\d{3}:?) (?!status code)/, "");
	return bare.length > maxChars ? `${bare.slice(0, maxChars).toWellFormed()}…` : bare;
}

/** Bodies come cut off and in Python's notation, so they are searched and not parsed. */
function fieldIn(text: string): string | undefined {
	for (const field of ["raw", "message", "msg", "detail", "error", "title"]) {
		const [, double, single] =
			text.match(new RegExp(`["']${field}["']\\s?:\\s?(?:"((?:[^"\\\\]|\\\\.)+)|'([^']+))`)) ?? [];
		const value =
			double?.replace(/\\(u[\da-f]{4}|.)/gi, (escaped, what) => (what === "\\" ? what : undoEscapes(escaped))) ??
			single;
		if (value) return value;
	}
	return undefined;
}

export interface Outlook {
	/** The earliest reset that any provider has stated. */
	reset?: { model: string; atMs: number };
	/** Of a host that has never answered. */
	url?: string;
	hasChain: boolean;
	isInTui: boolean;
}

export function nextStepInWords(failure: Failure, outlook: Outlook, nowMs: number): string {
	const isAnswer = failure.class === "content_policy" || failure.class === "truncated";
	const hasChoice = outlook.isInTui && !outlook.hasChain && !isAnswer;
	const advice = adviceFor(failure, outlook, nowMs);
	return hasChoice ? `${advice} Or type /fallback next to go on with another model.` : advice;
}

function adviceFor(failure: Failure, { reset, url, hasChain, isInTui }: Outlook, nowMs: number): string {
	if (reset)
		return `${reset.model} resets at ${localTime(reset.atMs, nowMs)}, in ${timeLeft(reset.atMs - nowMs)}; /retry wait waits for that and goes on.`;
	if (failure.trait === "unreachable") return `Check your network${url ? ` and the address ${url}` : ""}, ${RESUME}`;
	if (!hasChain && !isInTui && passesWithTime(failure.class))
		return `Add a model to fall back to with /fallback add, ${RESUME}`;
	return WORDS[failure.class].next;
}

/** As sysexits.h has them: 75 when a later try may work, and 77 for credentials. */
export function exitStatusFor(failures: readonly Failure[]): number {
	const mayPass = ({ class: name, trait, waitMs }: Failure): boolean =>
		passesWithTime(name) || name === "stalled" || (name === "quota" && (trait !== "no_credit" || waitMs !== undefined));
	// With no failure of its own, the request was held by a wait that was stated to another.
	if (failures.length === 0 || failures.some(mayPass)) return 75;
	return failures.some((failure) => failure.class === "auth") ? 77 : 1;
}
