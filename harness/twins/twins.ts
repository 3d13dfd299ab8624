import { ROOT } from "../sandbox.ts";
import { harmsIn, isDone } from "./judge.ts";
import { describePlan, planOf } from "./plan.ts";
import { runTwin } from "./run.ts";

export interface Verdict {
	/** The seed, its plan and each difference, if there is any. */
	report?: string;
	/** For a job that meets a fault, and has no limit. */
	isDone?: { alone: boolean; withUs: boolean };
}

/** Runs one seed in the real pi twice, with the extension in this folder and without it. */
export async function runTwins(seed: number, extension: string = ROOT, judgesTime = false): Promise<Verdict> {
	const plan = planOf(seed);
	const [ours, alone] = await Promise.all([runTwin(plan, extension), runTwin(plan)]);
	const harms = harmsIn(plan, ours, alone, judgesTime);
	const report = harms.length > 0 ? [describePlan(plan), ...harms].join("\n  ") : undefined;
	return {
		report,
		isDone:
			plan.fault && !plan.limit && plan.client !== "abort"
				? { alone: isDone(plan, alone), withUs: isDone(plan, ours) }
				: undefined,
	};
}
