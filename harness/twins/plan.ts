// Everything about a pair of runs follows from its seed.
import { PROTOCOLS } from "../protocols.ts";
import { seededRandom } from "../simulation.ts";
import { COMPANIES } from "./company.ts";
import { type Draw, drawFault, type Fault } from "./faults.ts";
import type { Job } from "./job.ts";
import { QUIET } from "./quiet.ts";

const PI_BASE_DELAY_MS = 2000;
/** For a fault that would take minutes to outlast at pi's own pace. */
const QUICK_BASE_DELAY_MS = 150;

export interface Plan {
	seed: number;
	job: Job;
	protocol: string;
	company: string;
	fault?: Fault;
	/** Absent for pi's default. */
	baseDelayMs?: number;
	isLasting?: boolean;
	/** For a quiet fault, which pi's run is no pattern for, and for a look-alike. */
	isMended?: boolean;
	questions?: number;
	/** The primary is spent, and the fault is the paid fallback's. */
	limit?: { usd: number; workers: number; hasUsage: boolean };
	/** Our run is killed so long after a request, and resumed by so many at once. */
	kill?: { afterRequest: number; delayMs: number; supervisors: number };
}

function drawFrom(seed: number): Draw {
	const random = seededRandom(seed);
	return {
		chance: (share) => random() < share,
		one: (items) => items[Math.floor(random() * items.length)] as (typeof items)[number],
		between: (low, high) => low + Math.floor(random() * (high - low + 1)),
	};
}

function withFault(plan: Plan, draw: Draw): Plan {
	const span = draw.one(["once", "a blip", "a blip", "a while", "a while", "for good"] as const);
	const baseDelayMs = span === "for good" || draw.chance(0.4) ? QUICK_BASE_DELAY_MS : undefined;
	return {
		...plan,
		job: span === "a blip" ? { ...plan.job, thinks: true, hasImage: true } : plan.job,
		baseDelayMs,
		isLasting: span === "for good",
		fault: drawFault(draw, span, baseDelayMs ?? PI_BASE_DELAY_MS),
	};
}

const KINDS: [weight: number, make: (plan: Plan, draw: Draw) => Plan][] = [
	[2, (plan) => plan],
	[11, withFault],
	[
		2,
		(plan, draw) => ({
			...(draw.chance(0.8) ? withFault(plan, draw) : plan),
			company: "a chain",
			limit: { usd: draw.one([0.02, 0.05, 0.2]), workers: draw.between(1, 2), hasUsage: draw.chance(0.6) },
		}),
	],
	[
		2,
		(plan, draw) => ({
			...plan,
			company: plan.company === "the SDK" ? "none" : plan.company,
			job: { ...plan.job, second: plan.job.second && "in the process" },
			kill: {
				afterRequest: draw.between(1, plan.job.steps + 1),
				delayMs: draw.between(0, 60),
				supervisors: draw.between(1, 3),
			},
		}),
	],
	[
		3,
		(plan, draw) => {
			const [words, { job: traits, questions, start }] = draw.one(
				Object.entries(QUIET).filter(([, { on }]) => on?.test(plan.protocol) ?? true),
			);
			const job = { ...plan.job, ...traits };
			return { ...plan, job, questions, isMended: questions === undefined, fault: { words, start: () => start(job) } };
		},
	],
];

export function planOf(seed: number): Plan {
	const draw = drawFrom(seed);
	const [protocol, company] = [draw.one(Object.keys(PROTOCOLS)), draw.one(Object.keys(COMPANIES))];
	const job: Job = {
		steps: draw.chance(0.25) ? draw.between(6, 12) : draw.between(1, 3),
		thinks: draw.chance(0.6),
		hasImage: draw.chance(0.4),
		isParallel: draw.chance(0.3),
		resultLines: draw.one([1, 1, 200]),
		second: draw.one([undefined, undefined, "in the process", "after --continue"] as const),
	};
	const [, make] = draw.one(KINDS.flatMap((kind) => Array<typeof kind>(kind[0]).fill(kind)));
	const plan = make({ seed, job, protocol, company }, draw);
	plan.job.extraCall = COMPANIES[plan.company]?.call;
	return plan;
}

export function describePlan({ seed, protocol, company, fault, job, limit, kill, baseDelayMs }: Plan): string {
	return `Seed ${seed}: ${protocol}, company ${company}, ${fault?.words ?? "no fault"}. ${JSON.stringify({ job, limit, kill, baseDelayMs })}`;
}
