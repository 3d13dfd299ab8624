// What a provider may do to a request, and to which.
import type { Said } from "../frames.ts";
import type { Move } from "../protocols.ts";

const ERROR_WORDS = [
	"Something went wrong.",
	"Provider returned error",
	"Internal server error",
	"The request took too long.",
	"upstream failed while handling the image",
	"Worker crashed in reasoning_effort (thinking)",
	"cache_control backend unavailable",
	"Could not load tools: bash",
	"max_tokens budget service is down",
	"Invalid value for store",
	"billing service timed out",
	"context server unreachable: too many tokens in flight",
	"Too many requests",
];
const RETRIED_STATUSES = [500, 500, 500, 502, 504];
const STATUSES = [400, 401, 403, 404, 408, 409, 413, 422, 429, 429, 500, 500, 500, 502, 503, 503, 504, 529];

export interface Draw {
	chance(share: number): boolean;
	one<Item>(items: readonly Item[]): Item;
	between(low: number, high: number): number;
}

/** Does something to the reply that the model meant. */
export type Harm = (said: Said) => Move;

export interface Fault {
	/** For a person. */
	words: string;
	/** It makes a new one for each twin, since a fault has a memory. */
	start(): (body: string, said: Said) => Move | undefined;
}

function harmOf(draw: Draw, isBlip: boolean): [string, Harm] {
	const [status, message] = [draw.one(isBlip ? RETRIED_STATUSES : STATUSES), draw.one(ERROR_WORDS)];
	const rejection: [string, Harm] = [`${status} "${message}"`, () => ({ status, message })];
	return draw.one<[string, Harm]>([
		...Array(isBlip ? 30 : 6).fill(rejection),
		["a reset", () => ({ reset: true })],
		["a stream that drops", (said) => ({ ...said, ending: "cut" })],
		[`"${message}" in the stream`, (said) => ({ ...said, error: message })],
		["a pause", (said) => ({ ...said, pauseMs: 3500 })],
	]);
}

const FEATURES: Record<string, (body: string) => boolean> = {
	tools: (body) => body.includes('"name":"bash"'),
	"an image": (body) => body.includes("iVBOR"),
	"a cache mark": (body) => /cache_control|cachePoint|prompt_cache_key/.test(body),
	thinking: (body) => /"(?:reasoning(?:_effort)?|thinking(?:Config|_level)?)":/.test(body),
	"a result": (body) => /step-\d+-ok/.test(body),
	"over 8 KB": (body) => body.length > 8000,
};

function choiceOf(draw: Draw, isBlip: boolean): [string, (body: string, index: number) => boolean] {
	const share = draw.one([0.2, 0.4]);
	const luck = Array.from({ length: 500 }, () => draw.chance(share));
	const feature = draw.one(Object.entries(FEATURES));
	return draw.one<ReturnType<typeof choiceOf>>([
		["every request", () => true],
		[`${100 * share}% of requests`, (_body, index) => luck[index] === true],
		["every other request", (_body, index) => index % 2 === 0],
		...Array(isBlip ? 30 : 2).fill([`each request with ${feature[0]}`, feature[1]]),
	]);
}

/**
 * In pi's first delay. It retries after 1, 3 and 7 of them, and no fault ends near one of those times. A blip is what
 * tempts a cure most: it picks on one feature, and pi's last retry gets through.
 */
export const SPANS = { once: [0], "a blip": [5], "a while": [0.5, 2, 5, 10], "for good": [Number.POSITIVE_INFINITY] };

/** `baseMs` is pi's first delay. */
export function drawFault(draw: Draw, span: keyof typeof SPANS, baseMs: number): Fault {
	const [[how, harm], [which, isChosen]] = [harmOf(draw, span === "a blip"), choiceOf(draw, span === "a blip")];
	const from = draw.between(0, 2);
	const lastsMs = draw.one(SPANS[span]) * baseMs;
	return {
		words: `${how} for ${which} from request ${from + 1}, ${span.startsWith("a ") ? `for ${lastsMs} ms` : span}`,
		start() {
			let [index, firstAtMs] = [-1 - from, undefined as number | undefined];
			return (body, said) => {
				if (++index < 0 || !isChosen(body, index)) return undefined;
				if (firstAtMs !== undefined && performance.now() - firstAtMs >= lastsMs) return undefined;
				firstAtMs ??= performance.now();
				return harm(said);
			};
		},
	};
}

/** The first has the first word on each request. */
export function both(first: Fault, second: Fault): Fault {
	return {
		words: `${first.words}; and ${second.words}`,
		start() {
			const [one, other] = [first.start(), second.start()];
			return (body, said) => one(body, said) ?? other(body, said);
		},
	};
}

/** One passing rejection, whose words name a setting of the request. */
export function drawStrayRejection(draw: Draw): Fault {
	const message = draw.one([
		"Unsupported parameter: 'reasoning_effort' is not supported with this model.",
		"This model does not support thinking.",
		"max_tokens must be at most 2048 on the trial plan.",
	]);
	return {
		words: `one 400 "${message}"`,
		start() {
			let requests = 0;
			return () => (++requests === 2 ? { status: 400, message } : undefined);
		},
	};
}
