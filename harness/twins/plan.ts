// Everything about a pair of runs follows from its seed.
import { PROTOCOLS } from "../protocols.ts";
import { seededRandom } from "../simulation.ts";
import { COMPANIES } from "./company.ts";
import { both, type Draw, drawFault, drawStrayRejection, type Fault } from "./faults.ts";
import { ENDINGS, type Job } from "./job.ts";
import { drawQuota, drawRepeatedOutage, drawThrottle, HOURS_AWAY_MS, overflowAt } from "./limits.ts";
import { LONG, QUIET } from "./quiet.ts";
import { USAGE_STYLES, type UsageStyle } from "./usage.ts";

const PI_BASE_DELAY_MS = 2000;
/** For a fault that would take minutes to outlast at pi's own pace. */
const QUICK_BASE_DELAY_MS = 150;

export interface Plan {
	seed: number;
	kind: string;
	job: Job;
	protocol: string;
	company: string;
	usage: UsageStyle;
	/** Present if the server is Ollama, which states this window. */
	ollamaWindowTokens?: number;
	/** What the user has allowed beside the primary. */
	fallback?: "a chain" | "an account";
	/** An RPC client runs the job, and sends its second prompt in this way or aborts it. */
	client?: "steer" | "followUp" | "abort";
	fault?: Fault;
	/** An earlier session in the same folder met this. */
	earlierFault?: Fault;
	/** Absent for pi's default. */
	baseDelayMs?: number;
	isLasting?: boolean;
	/** Some allowed model can answer, so the job has to finish, whether or not pi alone finishes it. */
	mustFinish?: boolean;
	/** The fault is cured by changing the requests, so pi's run is no pattern for ours. */
	isRepaired?: boolean;
	/** For a healthy look-alike: the further requests that it may cost. */
	questions?: number;
	keepsAll?: boolean;
	/** After this request, a second pi tries to resume the job while its owner is stopped or blocked. */
	intruder?: { afterRequest: number; owner: "stopped" | "blocked" };
	/** The primary is spent, and the fault is the paid fallback's. */
	limit?: { usd: number; workers: number };
	/** Our run is killed so long after a request, and resumed by so many at once. */
	kill?: { afterRequest: number; delayMs: number; supervisors: number };
}

type Make = (plan: Plan, draw: Draw) => Plan;

function drawFrom(seed: number): Draw {
	const random = seededRandom(seed);
	return {
		chance: (share) => random() < share,
		one: (items) => items[Math.floor(random() * items.length)] as (typeof items)[number],
		between: (low, high) => low + Math.floor(random() * (high - low + 1)),
	};
}

/** A virtual model's router chooses for itself, and pi's loop does its retrying. */
const isRouted = ({ company }: Plan): boolean => company === "a virtual model";

function drawFallback({ company }: Plan, draw: Draw): Plan["fallback"] {
	return draw.one([undefined, "a chain", COMPANIES[company]?.model ? "a chain" : "an account"] as const);
}

const withError: Make = (plan, draw) => {
	const span = draw.one(["once", "a blip", "a blip", "a while", "a while", "for good"] as const);
	const baseDelayMs = span === "for good" || draw.chance(0.4) ? QUICK_BASE_DELAY_MS : undefined;
	return {
		...plan,
		job: span === "a blip" ? { ...plan.job, thinks: true, hasImage: true } : plan.job,
		baseDelayMs,
		isLasting: span === "for good",
		fault: drawFault(draw, span, baseDelayMs ?? PI_BASE_DELAY_MS),
	};
};

const withThrottle: Make = (plan, draw) => {
	const throttle = drawThrottle(draw);
	const fault = draw.chance(0.25) ? both(throttle, drawRepeatedOutage(draw)) : throttle;
	return { ...plan, fault, fallback: drawFallback(plan, draw), mustFinish: !isRouted(plan) };
};

const withQuota: Make = (plan, draw) => {
	const resetMs = draw.one([3000, HOURS_AWAY_MS, Number.POSITIVE_INFINITY]);
	const fallback = drawFallback(plan, draw);
	const mustFinish = !isRouted(plan) && (fallback !== undefined || resetMs < HOURS_AWAY_MS);
	return { ...plan, fault: drawQuota(draw, resetMs), fallback, mustFinish };
};

const withQuietFault: Make = (plan, draw) => {
	const possible = Object.entries(QUIET).filter(([, { on }]) => on?.test(plan.protocol) ?? true);
	const [words, { job: traits, questions, ollamaWindowTokens, keepsAll, start }] = draw.one(possible);
	const job = { ...plan.job, ...traits };
	const isFault = questions === undefined;
	return {
		...plan,
		...{ job, questions, ollamaWindowTokens, keepsAll, isRepaired: isFault, mustFinish: true, usage: "true" },
		company: isRouted(plan) ? "none" : plan.company,
		fault: { words, start: () => start(job) },
	};
};

const withOverflow: Make = (plan) => ({
	...plan,
	...{ usage: "true", isRepaired: true, mustFinish: true, ollamaWindowTokens: undefined },
	// A request on Codex's WebSocket holds only what is new, so its size says nothing.
	protocol: plan.protocol.replace("on a WebSocket", "over SSE"),
	company: isRouted(plan) ? "none" : plan.company,
	job: { ...plan.job, ...LONG },
	fault: overflowAt(12_000),
});

const withSpendingLimit: Make = (plan, draw) => ({
	...(draw.chance(0.8) ? withError(plan, draw) : plan),
	...{ company: "none", fallback: "a chain", client: undefined },
	usage: draw.one(["true", "true", "none"] as const),
	limit: { usd: draw.one([0.02, 0.05, 0.2]), workers: draw.between(1, 2) },
});

const withKill: Make = (plan, draw) => ({
	...plan,
	client: undefined,
	company: plan.company === "the SDK" ? "none" : plan.company,
	job: { ...plan.job, second: plan.job.second && "in the process" },
	kill: {
		afterRequest: draw.between(1, plan.job.steps + 1),
		delayMs: draw.between(0, 60),
		supervisors: draw.between(1, 3),
	},
});

const withIntruder: Make = (plan, draw) => {
	const owner = draw.one(["stopped", "blocked"] as const);
	const company = plan.company === "the SDK" ? "none" : plan.company;
	return {
		...plan,
		client: undefined,
		company: owner === "blocked" ? "a hook that blocks" : company,
		intruder: { afterRequest: owner === "blocked" ? 1 : draw.between(1, plan.job.steps), owner },
	};
};

const withAbort: Make = (plan, draw) => ({
	...plan,
	client: "abort",
	company: plan.company === "the SDK" ? "none" : plan.company,
	fault: drawThrottle(draw, 60_000),
});

const afterAnotherSession: Make = (plan, draw) => ({
	...plan,
	job: { ...plan.job, thinks: true },
	earlierFault: drawStrayRejection(draw),
});

/** Of real failed runs, 44% meet a throttle and 21% a quota. */
const KINDS: Record<string, [weight: number, make: Make]> = {
	healthy: [7, (plan, draw) => ({ ...plan, job: draw.chance(0.5) ? { ...plan.job, ...LONG } : plan.job })],
	"after another session": [2, afterAnotherSession],
	throttle: [14, withThrottle],
	quota: [6, withQuota],
	error: [6, withError],
	outages: [1, (plan, draw) => ({ ...plan, fault: drawRepeatedOutage(draw), mustFinish: true })],
	quiet: [5, withQuietFault],
	overflow: [1, withOverflow],
	"spending limit": [2, withSpendingLimit],
	kill: [3, withKill],
	intruder: [2, withIntruder],
	abort: [1, withAbort],
};

function drawHealthy(seed: number, kind: string, draw: Draw): Plan {
	const isOllama = draw.chance(0.12);
	const protocol = isOllama ? "chat completions" : draw.one(Object.keys(PROTOCOLS));
	const company = draw.one(Object.keys(COMPANIES));
	const client = COMPANIES[company]?.isSdk || draw.chance(0.8) ? undefined : draw.one(["steer", "followUp"] as const);
	const job: Job = {
		steps: draw.chance(0.2) ? draw.between(6, 12) : draw.between(1, 3),
		thinks: draw.chance(0.6),
		hasImage: draw.chance(0.4),
		isParallel: draw.chance(0.3),
		resultLines: draw.one([1, 1, 200]),
		second: client ? "in the process" : draw.one([undefined, undefined, "in the process", "after --continue"] as const),
		ending: draw.one(ENDINGS),
	};
	const usage = isOllama || draw.chance(0.4) ? "true" : draw.one(Object.keys(USAGE_STYLES) as UsageStyle[]);
	return { seed, kind, job, protocol, company, client, usage, ollamaWindowTokens: isOllama ? 131_072 : undefined };
}

export function planOf(seed: number): Plan {
	const draw = drawFrom(seed);
	const [kind, [, make]] = draw.one(Object.entries(KINDS).flatMap((row) => Array<typeof row>(row[1][0]).fill(row)));
	const plan = make(drawHealthy(seed, kind, draw), draw);
	plan.job.extraCall = COMPANIES[plan.company]?.call;
	return plan;
}

export function describePlan({ seed, kind, protocol, company, fault, earlierFault, ...rest }: Plan): string {
	const trouble = (fault ?? earlierFault)?.words ?? "no fault";
	return `Seed ${seed} (${kind}): ${protocol}, company ${company}, ${trouble}. ${JSON.stringify(rest)}`;
}
