// Runs one diagnosis within its bounds.

import type { Failure } from "../../../core/failure/failure.ts";
import type { Incident } from "../../../core/incident.ts";
import type { Message } from "../../../core/message.ts";
import { charsOf } from "../../../core/message.ts";
import type { Halt } from "../../../core/policy/proposal.ts";
import type { StepAfterFailure } from "../../../core/step.ts";
import { imagesIn } from "../kinds/images.ts";
import type { Change } from "../repair.ts";
import type { RepairSearch, Sent } from "../repair-search.ts";
import { editedHistory } from "../repairs.ts";
import type { Ask, Finding } from "./diagnose.ts";
import { diagnose } from "./diagnose.ts";
import type { Depth } from "./need.ts";
import { isRejection } from "./need.ts";

export const MAX_PROBES = 40;
/** No more probes go once those that were answered add up to this many times the rejected request. */
const MAX_BILLED_SHARE = 3;
const BILLED_SLACK_CHARS = 2000;
/** An image is billed as about a thousand tokens. */
const IMAGE_CHARS = 4000;

function billedCharsOf(history: readonly Message[]): number {
	return charsOf(history) + IMAGE_CHARS * imagesIn(history).length;
}

export interface DiagnosisPlan {
	failure: Failure;
	sent: Sent;
	depth: Depth;
	/** The changes that the rejected request carried, and that each probe carries too. */
	carried: readonly Change[];
	/** Gives the probe's failure, or nothing for an answer. */
	probe(history: readonly Message[], changes: readonly Change[], number: number): Promise<Incident | Halt | undefined>;
	retryOrSwitch(incident: Incident): Promise<StepAfterFailure>;
}

/** Unwinds the search, which knows only of answers and rejections. */
class Halted extends Error {
	readonly halt: Halt;

	constructor(halt: Halt) {
		super("The diagnosis was halted.");
		this.halt = halt;
	}
}

export async function runDiagnosis(plan: DiagnosisPlan, search: RepairSearch): Promise<Finding | Halt> {
	const { sent, carried, failure } = plan;
	const maxBilledChars = MAX_BILLED_SHARE * billedCharsOf(sent.history) + BILLED_SLACK_CHARS;
	const ask: Ask = async (history, changes = []) => {
		if (search.probes >= MAX_PROBES || search.billedChars > maxBilledChars)
			throw new Halted({ kind: "halt", why: `No cause was found in ${search.probes} test requests.` });
		const failed = await plan.probe(history, [...carried, ...changes], search.probes + 1);
		if (failed && "kind" in failed) throw new Halted(failed);
		if (failed && !isRejection(failed.failure, failure)) {
			const step = await plan.retryOrSwitch(failed);
			if (step.action !== "retry") throw new Halted({ kind: "halt", step });
			return ask(history, changes);
		}
		search.probes++;
		if (!failed) search.billedChars += billedCharsOf(editedHistory(changes, history));
		return !failed;
	};
	try {
		const request = { ...sent, history: editedHistory(carried, sent.history) };
		return await diagnose(request, failure, plan.depth, ask);
	} catch (error) {
		if (error instanceof Halted) return error.halt;
		throw error;
	}
}
