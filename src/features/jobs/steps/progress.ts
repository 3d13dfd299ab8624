// How far a job has got, as its transcript records it.

import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { withoutCredentials } from "../../../core/failure/redact.ts";
import { textOf } from "../../../core/message.ts";
import { dataOf, type JobStep } from "../../../report/entries.ts";
import { oneLine } from "../../../report/output.ts";

const NAME_CHARS = 60;

export interface Progress {
	steps: readonly JobStep[];
	/** The first step that provably never began. */
	next: number;
	/** A step that got no answer, and after which the conversation has moved on. */
	failed?: JobStep;
	/** Steps that may have begun, and are not known to have ended. */
	unsure: JobStep[];
}

const DONE: Progress = { steps: [], next: 0, unsure: [] };

export function isOpen({ steps, next, failed, unsure }: Progress): boolean {
	return next < steps.length || failed !== undefined || unsure.length > 0;
}

export function nameOfStep(step: JobStep): string {
	if ("command" in step) return `/${step.command}`;
	const text = oneLine(withoutCredentials(step.prompt, []));
	return `"${text.length > NAME_CHARS ? `${text.slice(0, NAME_CHARS).toWellFormed()}…` : text}"`;
}

export function progressIn(branch: readonly SessionEntry[]): Progress {
	const from = branch.findLastIndex((entry) => {
		const run = dataOf(entry, "resilience.run");
		return run?.steps ?? run?.prompts;
	});
	const { steps, prompts } = dataOf(branch[from], "resilience.run") ?? {};
	if (prompts?.length) return fromOldPrompts(prompts, branch.slice(from));
	return steps?.length ? fromMarks(steps, branch.slice(from)) : DONE;
}

function promptIn(entry: SessionEntry): string | undefined {
	return entry.type === "message" && entry.message.role === "user" ? textOf(entry.message) : undefined;
}

interface Marks {
	began: number;
	/** The latest step under which a prompt has reached the transcript. */
	spoke: number;
	/** By step: whether it ended well. */
	ends: Map<number, boolean>;
}

function marksIn(entries: readonly SessionEntry[]): Marks {
	const marks: Marks = { began: -1, spoke: -1, ends: new Map() };
	for (const entry of entries) {
		const { began = marks.began, ended } = dataOf(entry, "resilience.run") ?? {};
		marks.began = began;
		if (ended) marks.ends.set(ended.step, ended.outcome === "finished");
		if (promptIn(entry) !== undefined) marks.spoke = began;
	}
	return marks;
}

function fromMarks(steps: readonly JobStep[], entries: readonly SessionEntry[]): Progress {
	const { began, spoke, ends } = marksIn(entries);
	const failed = steps.find((_step, at) => at < spoke && ends.get(at) === false);
	const latest = steps[began];
	if (!latest || ends.has(began)) return { steps, next: began + 1, failed, unsure: [] };
	// pi says nothing as it goes from one command to the next, so all of those in a row may have begun.
	const next = "command" in latest ? endOfCommands(steps, began) : began + 1;
	if ("command" in latest) return { steps, next, failed, unsure: steps.slice(began, next) };
	if (spoke === began) return { steps, next, failed, unsure: [] };
	// The process died before the prompt was stored. The first one cannot be sent again, since it held stdin and files.
	return began === 0 ? { steps, next, failed: latest, unsure: [] } : { steps, next: began, failed, unsure: [] };
}

/** The place of the first prompt after `from`, or the number of steps. */
export function endOfCommands(steps: readonly JobStep[], from: number): number {
	const at = steps.findIndex((step, place) => place > from && "prompt" in step);
	return at < 0 ? steps.length : at;
}

/** 0.4.0 marked no beginnings. A message that is not the next prompt may be that prompt as an extension rewrote it. */
function fromOldPrompts(prompts: readonly string[], entries: readonly SessionEntry[]): Progress {
	const said = entries.flatMap((entry) => promptIn(entry) ?? []).slice(1);
	const steps = ["", ...prompts].map((prompt) => ({ prompt }));
	let next = 1;
	let others = 0;
	for (const text of said) {
		const expected = steps[next]?.prompt;
		// A skill or a template is stored as what it expands to.
		const isExpected = expected !== undefined && (expected.startsWith("/") || text.includes(expected));
		next += isExpected ? 1 : 0;
		others = isExpected ? 0 : others + 1;
	}
	const unsure = steps.slice(next, next + others);
	return { steps, next: next + unsure.length, unsure };
}
