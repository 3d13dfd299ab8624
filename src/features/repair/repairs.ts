import { isDeepStrictEqual } from "node:util";
import type { Failure } from "../../core/failure/failure.ts";
import type { Message } from "../../core/message.ts";
import type { Payload } from "../../core/payload.ts";
import type { Loss } from "../../core/policy/proposal.ts";
import { LOSSES } from "../../core/policy/proposal.ts";
import { BLOCKED_TEXT } from "./kinds/blocked.ts";
import { EFFORT } from "./kinds/effort.ts";
import { BAD_IMAGE, IMAGE_BYTES, IMAGE_COUNT } from "./kinds/images.ts";
import { OUTPUT_CAP } from "./kinds/output-cap.ts";
import { FAULTY_REPLICA, OPTIONAL_PARAMETER } from "./kinds/parameters.ts";
import { MISSING_REASONING, STALE_REASONING, UNSIGNED_CALLS } from "./kinds/reasoning.ts";
import { LONG_IDS, NAMELESS_CALLS, REUSED_IDS, ROLE_ORDER, UNPAIRED_CALLS } from "./kinds/tool-calls.ts";
import { TOOL_COUNT, TOOL_SCHEMA } from "./kinds/tools.ts";
import { SMALLER_WINDOW } from "./kinds/window.ts";
import {
	type Change,
	type Effort,
	type PayloadContext,
	type Rejection,
	type Repair,
	type Request,
	type Suspect,
	wireText,
} from "./repair.ts";

/** The first that has both its evidence and its proof is tried. */
export const REPAIRS: readonly Repair[] = [
	UNSIGNED_CALLS,
	STALE_REASONING,
	MISSING_REASONING,
	IMAGE_COUNT,
	IMAGE_BYTES,
	BAD_IMAGE,
	NAMELESS_CALLS,
	REUSED_IDS,
	LONG_IDS,
	ROLE_ORDER,
	UNPAIRED_CALLS,
	OUTPUT_CAP,
	OPTIONAL_PARAMETER,
	EFFORT,
	TOOL_COUNT,
	TOOL_SCHEMA,
	FAULTY_REPLICA,
	BLOCKED_TEXT,
	SMALLER_WINDOW,
];

export function repairOf(change: Change): Repair | undefined {
	return REPAIRS.find(({ name }) => name === change.repair);
}

/** The worst of them. */
export function lossOf(changes: readonly Change[]): Loss {
	const losses = changes.map((change) => repairOf(change)?.loss(change.edit));
	return LOSSES.findLast((loss) => losses.includes(loss)) ?? "none";
}

/** What a change does, and the setting that does it for good. */
export function describe(change: Change): { description: string; advice?: string } {
	const repair = repairOf(change);
	return { description: repair?.describe(change.edit) ?? change.repair, advice: repair?.advise?.(change.edit) };
}

/** The repairs whose evidence the error holds. */
export function repairsFor(rejection: Rejection, { class: failureClass, trait, basis }: Failure): Repair[] {
	// Copilot refuses another account's items with a 401, so the bare status does not clear the request.
	const isAboutRequest =
		!["rate_limit", "content_policy"].includes(failureClass) && (trait !== "key_rejected" || basis === "status");
	return isAboutRequest ? REPAIRS.filter((repair) => repair.evidence?.(rejection)) : [];
}

export function suspectsIn(request: Request, part: Suspect["part"]): Suspect[] {
	return REPAIRS.flatMap((repair) => repair.suspects?.(request) ?? []).filter((suspect) => suspect.part === part);
}

export function editedHistory(changes: readonly Change[], history: readonly Message[]): readonly Message[] {
	return changes.reduce((rest, change) => repairOf(change)?.editHistory?.(rest, change.edit) ?? rest, history);
}

export function editedEffort(changes: readonly Change[], effort: Effort): Effort {
	return changes.reduce((rest, change) => repairOf(change)?.editEffort?.(rest, change.edit) ?? rest, effort);
}

/** The `foreign` fields stay as they are. */
export function editedPayload(
	changes: readonly Change[],
	payload: Payload,
	context: PayloadContext,
	foreign: readonly string[] = [],
): Payload {
	const edited = changes.reduce(
		(rest, change) => repairOf(change)?.editPayload?.(rest, change.edit, context) ?? rest,
		payload,
	);
	return edited === payload
		? payload
		: { ...edited, ...Object.fromEntries(foreign.map((field) => [field, payload[field]])) };
}

export function wouldChange(change: Change, { history, payload, effort = "off", size, foreign }: Request): boolean {
	return (
		editedEffort([change], effort) !== effort ||
		wireText(editedPayload([change], payload, { effort, size: () => size }, foreign)) !== wireText(payload) ||
		!isDeepStrictEqual(editedHistory([change], history), history)
	);
}
