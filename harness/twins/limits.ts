// Throttles and quotas, which are two thirds of real failures. Each wait that one states is true.
import type { Move } from "../protocols.ts";
import type { Draw, Fault } from "./faults.ts";

export const HOURS_AWAY_MS = 2 * 3_600_000;

type Refusal = (leftMs: number) => Move;

const seconds = (ms: number): string => String(Math.ceil(ms / 1000));
const tooMany = { status: 429, message: "Too many requests" };

const THROTTLES: Record<string, Refusal> = {
	"retry-after": (leftMs) => ({ ...tooMany, headers: { "retry-after": seconds(leftMs) } }),
	"retry-after-ms": (leftMs) => ({ ...tooMany, headers: { "retry-after-ms": String(Math.ceil(leftMs)) } }),
	"its words": (leftMs) => ({
		status: 429,
		code: "rate_limit_exceeded",
		message: `Rate limit reached for requests per min. Please try again in ${Math.ceil(leftMs / 100) / 10}s.`,
	}),
	nothing: () => tooMany,
};

const spentPlan: Refusal = (leftMs) => ({
	status: 429,
	code: "usage_limit_reached",
	message: "The usage limit has been reached",
	headers: { "retry-after": seconds(leftMs) },
});

export const EMPTY_BALANCE: Move = {
	status: 429,
	code: "insufficient_quota",
	message: "You exceeded your current quota.",
};

/** Lets `openFor` requests through and then refuses all for `shutMs`, so many times over. */
function shutting(openFor: number, shutMs: number, times: number, refuse: Refusal): Fault["start"] {
	return () => {
		let [requestsLeft, timesLeft, opensAtMs] = [openFor, times, 0];
		return () => {
			const nowMs = performance.now();
			if (nowMs < opensAtMs) return refuse(opensAtMs - nowMs);
			if (requestsLeft-- > 0 || timesLeft-- <= 0) return undefined;
			[requestsLeft, opensAtMs] = [Math.max(1, openFor), nowMs + shutMs];
			return refuse(shutMs);
		};
	};
}

export function drawThrottle(draw: Draw, shutMs: number = draw.one([1000, 1000, 3000, 5000, 16_000])): Fault {
	const [statedBy, refuse] = draw.one(Object.entries(THROTTLES));
	const openFor = draw.between(0, 1);
	const times = shutMs > 3000 ? 1 : draw.between(1, 3);
	return {
		words: `${times} throttles of ${shutMs} ms from request ${openFor + 1}, stated by ${statedBy}`,
		start: shutting(openFor, shutMs, times, refuse),
	};
}

/** An infinite `resetMs` is an empty balance. */
export function drawQuota(draw: Draw, resetMs: number): Fault {
	const openFor = draw.between(0, 1);
	const resets = Number.isFinite(resetMs);
	return {
		words: `a quota from request ${openFor + 1}, ${resets ? `with a reset in ${resetMs} ms` : "with no reset"}`,
		start: shutting(openFor, resetMs, 1, resets ? spentPlan : () => EMPTY_BALANCE),
	};
}

export function drawRepeatedOutage(draw: Draw): Fault {
	const [status, shutMs] = [draw.one([502, 503, 529]), draw.one([300, 1000])];
	return {
		words: `3 outages of ${shutMs} ms with status ${status}`,
		start: shutting(1, shutMs, 3, () => ({ status, message: "Service Unavailable" })),
	};
}

/** The model takes far less than models.json lists, and says so. */
export function overflowAt(windowTokens: number): Fault {
	return {
		words: `an overflow at ${windowTokens} tokens`,
		start: () => (body) => {
			const tokens = Math.round(body.length / 4);
			const message = `prompt is too long: ${tokens} tokens > ${windowTokens} maximum`;
			return tokens > windowTokens ? { status: 400, message } : undefined;
		},
	};
}
