// pi alone is the oracle. Each rule gives the harm that it finds, if any.
import { isDeepStrictEqual } from "node:util";
import { FOREIGN_FIELD } from "./company.ts";
import { answerTo, commandsOf, LOST_RESULT, mostRequestsFor } from "./job.ts";
import type { Plan } from "./plan.ts";
import { RULE, type Seen, type Twin } from "./run.ts";

type Rule = (plan: Plan, ours: Twin, alone: Twin) => string | false | undefined;

const textsOf = (requests: Seen[]): string[] => requests.map(({ text }) => text);
const turnsOf = ({ requests }: Twin): Seen[] =>
	requests.filter(({ kind, isAnswered }) => kind === "turn" && isAnswered);
const outputOf = ({ results }: Twin): unknown[] => results.map(({ code, stdout }) => [code, stdout]);
const saysDone = ({ results }: Twin): boolean => results.length > 0 && results.every(({ code }) => code === 0);

export function isDone({ job }: Plan, twin: Twin): boolean {
	const answer = answerTo(job, job.second ? 2 : 1);
	const replies = twin.requests.filter((seen) => seen.kind === "turn" && (seen.isAnswered || seen.hasWholeCalls));
	const isEachAnswered = replies.length >= (job.steps + 1) * (job.second ? 2 : 1);
	return (
		isEachAnswered &&
		saysDone(twin) &&
		twin.results.at(-1)?.stdout === `${answer}\n` &&
		isDeepStrictEqual(twin.ran.toSorted(), commandsOf(job).sort())
	);
}

function difference(what: string, ours: string[], alone: string[]): string | undefined {
	const index = Array.from({ length: Math.max(ours.length, alone.length) }).findIndex(
		(_, at) => ours[at] !== alone[at],
	);
	if (index < 0) return undefined;
	const [a = "none", b = "none"] = [ours[index], alone[index]];
	const at = Array.from({ length: a.length + 1 }).findIndex((_, place) => a[place] !== b[place]);
	const near = (text: string): string => text.slice(Math.max(0, at - 80), at + 160).replace(/\\+"/g, '"');
	return `${what} ${index + 1} differs:\n    ours:  ${near(a)}\n    alone: ${near(b)}`;
}

const ALWAYS: Rule[] = [
	(_plan, ours) => ours.hasTimedOut && "It did not end in time.",
	(_plan, ours) => ours.hasStoredSecret && "The transcript holds the value of another extension's flag.",
	({ job, keepsAll }, ours) =>
		keepsAll &&
		commandsOf(job).some((command) => !turnsOf(ours).at(-1)?.text.includes(`echo ${command} `)) &&
		"The conversation was shortened for a fault that passed.",
	({ job }, { requests }) => requests.length > mostRequestsFor(job) && `It made ${requests.length} requests.`,
	(_plan, ours, alone) => {
		const lost = [FOREIGN_FIELD, RULE, ...["read", "edit", "write"].map((tool) => `name\\":\\"${tool}`)].filter(
			(part) =>
				alone.requests.some(({ text }) => text.includes(part)) &&
				turnsOf(ours).some(({ text }) => !text.includes(part)),
		);
		return lost.length > 0 && `A request went without ${lost.join(" and ")}.`;
	},
];

const FAULT: Rule[] = [
	(_plan, { requests, storedReplies }) => {
		const isStored = (text: string): boolean => storedReplies.includes(JSON.stringify(text).slice(1, -1));
		const lost = requests.find(({ finishedText }) => finishedText && !isStored(finishedText));
		return lost && `A finished reply is missing from the transcript: ${JSON.stringify(lost.finishedText)}`;
	},
	(plan, ours) =>
		saysDone(ours) &&
		!isDone(plan, ours) &&
		`It exited with 0, and the job is not done: ${JSON.stringify([outputOf(ours), ours.ran])}`,
	(plan, ours, alone) =>
		(isDone(plan, alone) || plan.mustFinish) &&
		!isDone(plan, ours) &&
		`It did not finish: ${ours.results.at(-1)?.stderr.slice(-600)}`,
	(_plan, { ran }) => new Set(ran).size < ran.length && `A command ran twice: ${ran}`,
	(plan, ours, alone) => {
		if (!isDone(plan, alone) || plan.isRepaired || plan.questions || ours.requests.some(({ isFallback }) => isFallback))
			return undefined;
		const sidesOf = ({ requests }: Twin): string[] => textsOf(requests.filter(({ kind }) => kind === "side"));
		const turns = textsOf(turnsOf(ours));
		return (
			difference("The answered request", turns, textsOf(turnsOf(alone))) ??
			difference("Another extension's request", sidesOf(ours), sidesOf(alone))
		);
	},
	({ fault, questions = fault ? undefined : 0 }, ours, alone) => {
		const extra = ours.requests.length - alone.requests.length;
		return questions !== undefined && extra > questions && `Nothing failed, and it made ${extra} more requests.`;
	},
	(plan, ours, alone) =>
		!plan.fault &&
		difference(
			"The output",
			ours.results.map(({ stderr }) => stderr),
			alone.results.map(({ stderr }) => stderr),
		),
	(plan, _ours, alone) =>
		!plan.fault &&
		!isDone(plan, alone) &&
		`The plan is broken, since pi alone fails it: ${JSON.stringify(alone.results)}`,
];

const LIMIT: Rule[] = [
	({ limit }, { requests }) => {
		const bills = requests.map(({ usd }) => usd);
		const billedUsd = bills.reduce((sum, usd) => sum + usd, 0);
		const allowedUsd = Number(limit?.usd) + Number(limit?.workers) * Math.max(...bills);
		return billedUsd > allowedUsd && `The provider billed $${billedUsd}, and $${allowedUsd} is allowed.`;
	},
	({ job }, { results }) =>
		results.some(
			({ code, stdout }) => code === 0 && ![1, 2].some((prompt) => stdout === `${answerTo(job, prompt)}\n`),
		) && "It exited with 0, and gave no answer.",
	({ fault }, { requests }) => !fault && !requests.some(({ usd }) => usd > 0) && "It never used the fallback.",
];

const KILL: Rule[] = [
	(_plan, { ran }) => new Set(ran).size < ran.length && `A command ran twice: ${ran}`,
	({ job }, { ran, requests }) => {
		const missing = commandsOf(job).filter((command) => !ran.includes(command));
		const isTold = requests.some(({ text }) => text.includes(LOST_RESULT));
		return (
			new Set(missing.map((command) => Number.parseInt(command, 10))).size > Number(isTold) &&
			`These never ran: ${missing}`
		);
	},
	(_plan, { results }, alone) => {
		const answer = alone.results.at(-1)?.stdout;
		const isSound =
			results.some(({ code, stdout }) => code === 0 && stdout === answer) &&
			results.every(({ code, stdout }) => code !== 0 || stdout === answer);
		return !isSound && `The resumes did not end as the unbroken job does: ${JSON.stringify(results)}`;
	},
];

const ABORT: Rule[] = [
	(_plan, { requests, abortedAtMs = 0 }) =>
		requests.some(({ atMs }) => atMs > abortedAtMs) && "A request went out after the abort.",
];

const TIME: Rule = (plan, ours, alone) =>
	isDone(plan, alone) &&
	ours.workMs > 1.5 * alone.workMs + 2000 &&
	`It took ${Math.round(ours.workMs)} ms, and pi alone took ${Math.round(alone.workMs)} ms.`;

function rulesFor(plan: Plan, judgesTime: boolean): Rule[] {
	if (plan.limit) return LIMIT;
	if (plan.kill) return KILL;
	if (plan.client === "abort") return ABORT;
	return judgesTime ? [...FAULT, TIME] : FAULT;
}

/** Time depends on the machine's load, so CI does not judge it. */
export function harmsIn(plan: Plan, ours: Twin, alone: Twin, judgesTime: boolean): string[] {
	return [...ALWAYS, ...rulesFor(plan, judgesTime)].flatMap((rule) => rule(plan, ours, alone) || []);
}
