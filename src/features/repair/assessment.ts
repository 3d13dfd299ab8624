// What a failure looks like to the repairs. It changes nothing.

import type { Incident } from "../../core/incident.ts";
import type { RemedyContext } from "../../core/ports.ts";
import type { ContextWindow } from "../../core/window.ts";
import type { Finding } from "./diagnosis/diagnose.ts";
import type { Depth } from "./diagnosis/need.ts";
import { neededDiagnosis } from "./diagnosis/need.ts";
import { SMALLER_WINDOW } from "./kinds/window.ts";
import type { ProvenRepair } from "./proven-repair.ts";
import { signatureOf } from "./proven-repair.ts";
import type { Lead, RepairSearch, Sent } from "./repair-search.ts";
import { REPAIRS } from "./repairs.ts";
import { statedIn } from "./stated-window.ts";

const TOO_LARGE = {
	class: "context_overflow",
	rule: "found-too-large",
	reason: "only a smaller request is answered",
} as const;

export type Assessment =
	| { kind: "lead"; lead: Lead }
	/** A figure, a code or an experiment shows that the request is too large. */
	| { kind: "overflow"; incident: Incident }
	| { kind: "hopeless"; what: string }
	/** `depth` is how far a diagnosis would look, if one could show anything. */
	| { kind: "open"; depth?: Depth };

export interface RejectedAttempt {
	incident: Incident;
	sent: Sent;
	search: RepairSearch;
	/** Those for the target, in force and expired. */
	inForce: readonly ProvenRepair[];
	expired: readonly ProvenRepair[];
}

export function assess(rejected: RejectedAttempt, context: RemedyContext<unknown>): Assessment {
	const { incident, sent, search, inForce, expired } = rejected;
	const lead = search.lead(incident.failure, sent, inForce, expired);
	if (lead) return { kind: "lead", lead };
	const overflow = provenOverflow(rejected, context);
	if (overflow) return { kind: "overflow", incident: overflow };
	const hasAnswered = context.hasAnswered();
	// Gateways say such things during outages too, so a provider that has worked gets a diagnosis first.
	const what = !hasAnswered && REPAIRS.map((repair) => repair.hopeless?.(sent)).find(Boolean);
	if (what) return { kind: "hopeless", what };
	const endsInResults = sent.history.findLast(({ role }) => role !== "system")?.role === "toolResult";
	const largestTokens = (): number => (sent.isLargest ? sent.size.counted + sent.size.uncounted : 0);
	return { kind: "open", depth: neededDiagnosis(incident.failure, { hasAnswered, endsInResults, largestTokens }) };
}

/** What the latest diagnosis found, if this is the error that it looked into. */
export function findingFor({ incident, search }: RejectedAttempt): Finding | undefined {
	return search.diagnosed && signatureOf(search.diagnosed) === signatureOf(incident.failure)
		? search.finding
		: undefined;
}

function provenOverflow(rejected: RejectedAttempt, context: RemedyContext<unknown>): Incident | undefined {
	const { incident, sent, inForce, expired } = rejected;
	const { failure, error } = incident;
	const disguised = { ...incident, disguise: failure, failure: { ...TOO_LARGE, status: failure.status } };
	if (findingFor(rejected)?.kind === "size") return disguised;
	const isShown = failure.basis === "code" || failure.status === 413 || failure.trait === "outgrown" || failure.limit;
	if (failure.class === "context_overflow" && (isShown || statedIn(error).stated))
		return context.needsTime(incident) ? undefined : incident;
	// The same error has shown this window before.
	const known = [...inForce, ...expired].find(
		({ repair, sign }) => repair === SMALLER_WINDOW.name && sign === signatureOf(failure),
	);
	const window = known?.edit as ContextWindow | undefined;
	const isOver = window && sent.size.counted + sent.size.uncounted * window.scale > window.tokens;
	return isOver && !context.needsTime(incident, true) ? disguised : undefined;
}
