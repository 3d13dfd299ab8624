// The experiments that find why a request is rejected. They read none of the provider's words.
import type { Message } from "../message.ts";
import type { Change, Request, Suspect, Trials } from "../repair/repair.ts";
import { REPAIRS } from "../repair/repairs.ts";
import {
	charsOf,
	fillerFor,
	newPartOf,
	promptOf,
	SHORT_MESSAGE,
	skeletonOf,
	systemPromptOf,
	withTools,
} from "./excerpts.ts";
import { besides, leastChanges } from "./search.ts";

/** Up to this size, a history is searched as it is. */
const SHORT_HISTORY_CHARS = 64_000;
/** No model's window is smaller. */
const SMALLEST_WINDOW_CHARS = 8000;

/**
 * A `control` or a `probe` is a short request of our own. A `retry` or a `trial` is the real request, and an answer to
 * it ends the ladder. A failed control or retry is part of an outage.
 */
export type Experiment =
	| { kind: "control" | "probe"; changes: Change[]; history: readonly Message[] }
	| { kind: "retry" | "trial"; changes: Change[] };

export type Cause = "prompt" | "system_prompt" | "size" | "unknown";

export interface Case extends Request {
	/** The model has answered no larger request. */
	isLargest: boolean;
}

type Steps<Result> = Generator<Experiment, Result, boolean>;

export function suspectsIn(request: Request): Suspect[] {
	return REPAIRS.flatMap((repair) => repair.suspects?.(request) ?? []);
}

/** What takes every optional field, the effort and the cap off a request. */
export function bareChanges(request: Request): Change[] {
	return suspectsIn({ ...request, history: [] }).flatMap(({ change, isInHistory }) => (isInHistory ? [] : change));
}

/** What the ladder has shown so far. */
export interface Findings {
	cleared: string[];
	/** What the parameters and tools need, and what the history seems to. */
	kept: Change[];
	mended: Change[];
}

export function* ladder(request: Case, findings: Findings): Steps<Cause> {
	const { cleared } = findings;
	const { history } = request;
	// A provider may demand a field that the bare control lacks, so every other control is a plain one.
	const control = (changes: Change[]): Experiment => ({ kind: "control", changes, history: [SHORT_MESSAGE] });
	for (let isBare = true; !(yield control(isBare ? bareChanges(request) : [])); isBare = !isBare) {
		yield { kind: "retry", changes: [] };
	}
	cleared.push("the provider and the key");
	yield { kind: "trial", changes: [] };

	const setUp = withTools(history, [SHORT_MESSAGE]);
	if (!(yield { kind: "probe", changes: [], history: setUp })) {
		const suspects = suspectsIn(request).filter(({ isInHistory }) => !isInHistory);
		const found = yield* probing(setUp, leastChanges(suspects));
		findings.kept = found ?? [];
		yield trialOf(findings);
		if (!found) return "unknown";
	}
	cleared.push("its parameters and tools");

	const cause = (yield* newPart(request, findings)) ?? (yield* olderParts(request, findings));
	// It ends on the real request, so that a run never stops on a probe's word or on one rejection of a cure.
	yield trialOf(findings);
	return cause;
}

export function trialOf({ kept, mended }: Findings): Experiment {
	return { kind: "trial", changes: [...kept, ...mended] };
}

function* newPart(request: Case, findings: Findings): Steps<Cause | undefined> {
	const { kept } = findings;
	const part = newPartOf(request.history);
	if (!(yield { kind: "probe", changes: kept, history: part })) {
		const found = yield* searchIn(part, request, kept, 2 * charsOf(part) > charsOf(request.history));
		if (found === "size") return found;
		const prompt: Experiment = { kind: "probe", changes: kept, history: promptOf(request.history) };
		if (!found && prompt.history.length > 0 && !(yield prompt) && !(yield prompt)) return "prompt";
		findings.mended = found ?? [];
		// Signed reasoning may be bound to the history that the probe lacked.
		const unsealed = findings.mended.filter(({ repair }) => repair !== "stale-reasoning");
		if (unsealed.length > 0) yield trialOf({ ...findings, mended: unsealed });
		if (unsealed.length < findings.mended.length) yield trialOf(findings);
	}
	findings.cleared.push("its newest messages");
	return undefined;
}

function* olderParts(request: Case, findings: Findings): Steps<Cause> {
	const { history } = request;
	const { kept, mended } = findings;
	const isShort = charsOf(history) <= SHORT_HISTORY_CHARS;
	const part = isShort ? history : skeletonOf(history);
	// All that was tried may be sound, and the rejections chance.
	yield trialOf(findings);
	const isSound = !isShort && (yield { kind: "probe", changes: [...kept, ...mended], history: part });
	const found = isSound ? undefined : yield* searchIn(part, request, [...kept, ...mended], isShort);
	if (found === "size") return found;
	if (found) {
		findings.mended = [...mended, ...found];
		yield trialOf(findings);
	} else {
		const system: Experiment = { kind: "probe", changes: kept, history: systemPromptOf(history) };
		if (!(yield system) && !(yield system)) return "system_prompt";
	}
	findings.cleared.push("its older messages");
	return !isShort && request.isLargest ? "size" : "unknown";
}

/** Searches a part of the history that is rejected with the changes in `kept`. */
function* searchIn(
	part: readonly Message[],
	request: Case,
	kept: Change[],
	mayBeTooLarge: boolean,
): Steps<Change[] | "size" | undefined> {
	const probe = (history: readonly Message[], changes: Change[] = []): Experiment => ({
		kind: "probe",
		changes: [...kept, ...changes],
		history,
	});
	// Removing any suspect makes a request smaller too, so size is ruled out first.
	if (mayBeTooLarge && request.isLargest && charsOf(part) > SMALLEST_WINDOW_CHARS) {
		if (!(yield probe(fillerFor(part))) && !(yield probe(fillerFor(part)))) return "size";
	}
	const all = suspectsIn({ ...request, history: part }).filter(({ isInHistory }) => isInHistory);
	const removals = all.filter(({ adds }) => !adds);
	const found = yield* probing(part, besides(kept, leastChanges(removals)));
	if (found) return found;
	for (const addition of all.filter(({ adds }) => adds)) {
		const suspects = [addition, ...removals];
		const isAnswered = yield probe(
			part,
			suspects.map(({ change }) => change),
		);
		if (isAnswered) return yield* probing(part, besides(kept, leastChanges(suspects, true)));
	}
	return undefined;
}

function* probing<Result>(history: readonly Message[], trials: Trials<Result>): Steps<Result> {
	for (let next = trials.next(); ; next = trials.next(yield { kind: "probe", changes: next.value, history })) {
		if (next.done) return next.value;
	}
}
