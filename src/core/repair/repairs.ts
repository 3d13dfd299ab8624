import { type ErrorReport, gatherEvidence } from "../failure/evidence.ts";
import type { Failure } from "../failure/failure.ts";
import { nameOf, type Target } from "../target.ts";
import { BLOCKED_TEXT } from "./blocked.ts";
import { EFFORT } from "./effort.ts";
import { BAD_IMAGE, IMAGE_BYTES, IMAGE_COUNT } from "./images.ts";
import { OUTPUT_CAP } from "./output-cap.ts";
import { FAULTY_REPLICA, OPTIONAL_PARAMETER } from "./parameters.ts";
import { MISSING_REASONING, STALE_REASONING, UNSIGNED_CALLS } from "./reasoning.ts";
import type { Change, Edits, Rejection, Repair, Request } from "./repair.ts";
import { LONG_IDS, NAMELESS_CALLS, REUSED_IDS, ROLE_ORDER, UNPAIRED_CALLS } from "./tool-calls.ts";
import { TOOL_SCHEMA } from "./tools.ts";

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
	TOOL_SCHEMA,
	FAULTY_REPLICA,
	BLOCKED_TEXT,
];

export const MAX_REPAIRS_PER_REQUEST = 16;

/** A repair as it applies to one provider or model. */
export interface Cure extends Change {
	/** `provider` or `provider/id`. */
	scope: string;
	untilMs?: number;
}

/** Its history is without any cure. */
export type RejectedRequest = Omit<Request, "provider"> & { target: Target };

const repairOf = (cure: Change): Repair | undefined => REPAIRS.find(({ name }) => name === cure.repair);
const covers = ({ scope }: Cure, target: Target): boolean => scope === target.provider || scope === nameOf(target);

/** Copilot refuses another account's items with a 401, so the bare status does not clear the request. */
const isAboutRequest = (failure: Failure): boolean =>
	!["rate_limit", "content_policy"].includes(failure.class) &&
	(failure.trait !== "key_rejected" || failure.rule === "status-401");

export function editsOf(changes: readonly Change[]): Edits {
	const apply = <Part>(part: Part, edit: (repair: Repair, part: Part, edit: unknown) => Part | undefined): Part =>
		changes.reduce((rest, change) => {
			const repair = repairOf(change);
			return (repair && edit(repair, rest, change.edit)) ?? rest;
		}, part);
	return {
		history: (history) => apply(history, (repair, rest, edit) => repair.editHistory?.(rest, edit)),
		effort: (effort) => apply(effort, (repair, rest, edit) => repair.editEffort?.(rest, edit)),
		payload: (payload, effort) => apply(payload, (repair, rest, edit) => repair.editPayload?.(rest, edit, effort)),
	};
}

/** What a change does, and the setting that does it for good. */
export function describe(change: Change): { description: string; advice?: string } {
	const repair = repairOf(change);
	return { description: repair?.describe(change.edit) ?? change.repair, advice: repair?.advise?.(change.edit) };
}

/** The repairs whose evidence the error holds. */
export function repairsFor(rejection: Rejection, failure: Failure): Repair[] {
	return isAboutRequest(failure) ? REPAIRS.filter((repair) => repair.evidence(rejection)) : [];
}

export function rejectionOf(
	report: ErrorReport,
	{ target, history, payload, api, effort }: RejectedRequest,
): Rejection {
	const { text, words, status } = gatherEvidence(report, 0);
	return { text, words, status, provider: target.provider, history, payload, api, effort };
}

function cureOf(change: Change, target: Target, nowMs: number): Cure {
	const repair = repairOf(change);
	const lastsMs = repair?.lastsMs?.(change.edit);
	const scope = repair?.scope === "model" ? nameOf(target) : target.provider;
	return { ...change, scope, untilMs: lastsMs === undefined ? undefined : nowMs + lastsMs };
}

/** The cures of one request: those that the session has proved, and those on trial until a reply proves them. */
export class Treatment {
	readonly #proven: () => readonly Cure[];
	#trials: Cure[] = [];
	/** What a diagnosis has put on trial. */
	#suspected: Cure[] = [];
	#repairsMade = 0;

	constructor(proven: () => readonly Cure[]) {
		this.#proven = proven;
	}

	/** `more` come after the cures, as for a probe. */
	edits(target: Target, more: readonly Change[] = []): Edits {
		return editsOf([...this.#cures(target), ...more]);
	}

	/** Takes the place of what was suspected before, for that target. */
	suspect(target: Target, changes: readonly Change[], nowMs: number): void {
		const others = this.#suspected.filter((cure) => !covers(cure, target));
		this.#suspected = [...others, ...changes.map((change) => cureOf(change, target, nowMs))];
	}

	/** Puts a cure on trial, and says what it does. If there is none, the trials that did not help are undone. */
	attempt(
		report: ErrorReport,
		failure: Failure,
		request: RejectedRequest,
		nowMs: number,
	): { name: string; description: string } | undefined {
		if (!isAboutRequest(failure)) return undefined;
		const { target } = request;
		const rejection = rejectionOf(report, request);
		const repairs = repairsFor(rejection, failure);
		for (const repair of this.#repairsMade < MAX_REPAIRS_PER_REQUEST ? repairs : []) {
			const tried = this.#trials.find((cure) => cure.repair === repair.name && covers(cure, target));
			const history = editsOf(this.#cures(target).filter((cure) => cure !== tried)).history(request.history);
			const edit = repair.propose({ ...rejection, history }, tried?.edit);
			if (edit === undefined) continue;
			const cure = cureOf({ repair: repair.name, edit }, target, nowMs);
			this.#trials = [...this.#trials.filter((other) => other !== tried), cure];
			this.#repairsMade++;
			return { name: repair.name, description: repair.describe(edit) };
		}
		const failed = repairs.map(({ name }) => name);
		this.#trials = this.#trials.filter((cure) => !failed.includes(cure.repair) || !covers(cure, target));
		return undefined;
	}

	/** The trials that a good reply from the target has proved. */
	provenBy(target: Target, nowMs: number): Cure[] {
		const proven = [...this.#trials, ...this.#suspected].filter(
			(cure) => covers(cure, target) && !(Number(cure.untilMs) <= nowMs),
		);
		this.dropTrials();
		return proven;
	}

	dropTrials(): void {
		this.#trials = [];
		this.#suspected = [];
		this.#repairsMade = 0;
	}

	#cures(target: Target): Cure[] {
		return [...this.#proven(), ...this.#trials, ...this.#suspected].filter((cure) => covers(cure, target));
	}
}
