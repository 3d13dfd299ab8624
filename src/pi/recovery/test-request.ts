import { SHORT_MESSAGE } from "../../core/diagnosis/excerpts.ts";
import { MAX_EXPERIMENTS } from "../../core/diagnosis/inquiry.ts";
import { suspectsIn } from "../../core/diagnosis/ladder.ts";
import { leastChanges } from "../../core/diagnosis/search.ts";
import { type Change, NO_EDITS } from "../../core/repair/repair.ts";
import { describe, Treatment } from "../../core/repair/repairs.ts";
import type { Target } from "../../core/target.ts";
import { Attempt } from "../attempt/attempt.ts";
import { PROBE, sendProbe } from "../attempt/probe.ts";
import type { Call, PiModel } from "../attempt/wrapper.ts";
import type { Shared } from "./driver.ts";
import { type Ended, Reader, type Setback } from "./reader.ts";

/** The least that every API takes. */
const MAX_TOKENS = 16;

export interface TestResult {
	/** Absent if the target has answered. */
	setback?: Setback;
	/** What had to be changed for that. */
	repairs: string[];
}

/** Asks a target for a word, with the repairs that a run would make. None of them is kept. */
export async function sendTestRequest(
	shared: Shared,
	model: PiModel,
	target: Target,
	signal: AbortSignal,
): Promise<TestResult> {
	const { session, models, cures } = shared;
	const treatment = new Treatment(() => cures.inForce());
	const reader = new Reader(shared, treatment);
	const like: Call = {
		model,
		context: { messages: [] } as unknown as Call["context"],
		options: { maxTokens: MAX_TOKENS },
	};
	const mayRepair = session.settings.repair.enabled;
	let requests = 0;

	async function send(changes: readonly Change[] = []): Promise<Ended | undefined> {
		requests++;
		const attempt = new Attempt({ ...PROBE, target, edits: mayRepair ? treatment.edits(target, changes) : NO_EDITS });
		const reply = await sendProbe(attempt, session.access, like, [SHORT_MESSAGE], signal);
		await models.spending.add(target, reply, attempt.evidence.reportedUsd);
		return ["error", "aborted"].includes(reply.stopReason) ? { attempt, reply, endedAtMs: Date.now() } : undefined;
	}
	const mayAsk = (): boolean => requests < MAX_EXPERIMENTS && !signal.aborted;

	const repairs: string[] = [];
	for (let failed = await send(); failed; failed = await send()) {
		const setback = await reader.read(failed);
		if (setback.remedy && mayAsk()) {
			repairs.push(setback.remedy.description);
			continue;
		}
		if (!mayRepair || !["invalid_request", "unknown"].includes(setback.failure.class)) return { setback, repairs };
		const suspects = suspectsIn({ ...failed.attempt.evidence, provider: target.provider, history: [] });
		const search = leastChanges(suspects.filter(({ isInHistory }) => !isInHistory));
		let trial = search.next();
		while (!trial.done && mayAsk()) trial = search.next((await send(trial.value)) === undefined);
		if (!trial.done || !trial.value) return { setback, repairs };
		return { repairs: [...repairs, ...trial.value.map((change) => describe(change).description)] };
	}
	return { repairs };
}
