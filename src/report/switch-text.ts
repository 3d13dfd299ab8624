// The words for a switch: one line, and the details that Ctrl+O shows.

import type { FailureClass } from "../core/failure/failure.ts";
import { labelOf } from "../core/policy/candidates.ts";
import type { Switch } from "../core/step.ts";
import type { Target } from "../core/target.ts";
import { targetOf } from "../core/target.ts";
import { messageIn } from "./giving-up.ts";
import type { Cost } from "./phrases.ts";
import { CAUSES, describeSkips, price } from "./phrases.ts";

const MAX_QUOTED_CHARS = 200;

interface SwitchFacts {
	from: Target;
	/** What `from` has failed with, and its error. */
	cause?: FailureClass;
	said?: string;
	cost?: Cost;
	isSummary: boolean;
}

export function describeSwitch(step: Switch, facts: SwitchFacts): { line: string; details: string[] } {
	const { said, cost } = facts;
	const to = labelOf(targetOf(step.model, step.account));
	const details = [
		said && `It said: ${messageIn(said, MAX_QUOTED_CHARS).replace(/(?<![.…!?])$/, ".")}`,
		step.cause && !step.isReturn && "It is still cooling down.",
		cost && `Price: ${price(cost)}.`,
		step.drawback && `${to} ${step.drawback}, but nothing else is left.`,
		describeSkips(step.skipped),
	];
	return { line: lineFor(step, to, facts), details: details.flatMap((detail) => detail || []) };
}

function lineFor({ isReturn, reason }: Switch, to: string, { from, cause, isSummary }: SwitchFacts): string {
	if (isReturn) return `Back on ${to} from ${labelOf(from)}.`;
	const why = cause ? `${CAUSES[cause]} on ${labelOf(from)}` : reason;
	return `Switched ${isSummary ? "the summary " : ""}to ${to}: ${why}.`;
}
