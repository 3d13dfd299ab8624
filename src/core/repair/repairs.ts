import { type ErrorReport, gatherEvidence } from "../failure/evidence.ts";
import type { Failure } from "../failure/failure.ts";
import type { Message } from "../message.ts";
import { nameOf, type Target } from "../target.ts";
import { BAD_IMAGE, IMAGE_BYTES, IMAGE_COUNT } from "./images.ts";
import { OUTPUT_CAP } from "./output-cap.ts";
import { FAULTY_REPLICA, OPTIONAL_PARAMETER } from "./parameters.ts";
import { MISSING_REASONING, STALE_REASONING, UNSIGNED_CALLS } from "./reasoning.ts";
import type { Payload, Rejection, Repair } from "./repair.ts";
import { NAMELESS_CALLS, REUSED_IDS, ROLE_ORDER, UNPAIRED_CALLS } from "./tool-calls.ts";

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
	ROLE_ORDER,
	UNPAIRED_CALLS,
	OUTPUT_CAP,
	OPTIONAL_PARAMETER,
	FAULTY_REPLICA,
];

export const MAX_REPAIRS_PER_REQUEST = 16;

/** A repair as it applies to one provider or model. */
export interface Cure {
	repair: string;
	/** `provider` or `provider/id`. */
	scope: string;
	edit: unknown;
	untilMs?: number;
}

export interface RejectedRequest {
	target: Target;
	/** Without any cure. */
	history: readonly Message[];
	payload: Payload;
}

const repairOf = (cure: Cure): Repair | undefined => REPAIRS.find(({ name }) => name === cure.repair);
const covers = ({ scope }: Cure, target: Target): boolean => scope === target.provider || scope === nameOf(target);

const isAboutRequest = (failure: Failure): boolean =>
	!["rate_limit", "content_policy"].includes(failure.class) && failure.trait !== "key_rejected";

/** The repairs whose evidence the error holds. */
export function repairsFor(rejection: Rejection, failure: Failure): Repair[] {
	return isAboutRequest(failure) ? REPAIRS.filter((repair) => repair.evidence(rejection)) : [];
}

export function rejectionOf(report: ErrorReport, { target, history, payload }: RejectedRequest): Rejection {
	const { text, words, status } = gatherEvidence(report, 0);
	return { text, words, status, provider: target.provider, history, payload };
}

/** The cures of one request: those that the session has proved, and those on trial until a reply proves them. */
export class Treatment {
	readonly #proven: () => readonly Cure[];
	#trials: Cure[] = [];
	#repairsMade = 0;

	constructor(proven: () => readonly Cure[]) {
		this.#proven = proven;
	}

	history(target: Target, history: readonly Message[], except?: Cure): readonly Message[] {
		return this.#cures(target)
			.filter((cure) => cure !== except)
			.reduce((rest, cure) => repairOf(cure)?.editHistory?.(rest, cure.edit) ?? rest, history);
	}

	payload(target: Target, payload: Payload): Payload {
		return this.#cures(target).reduce((rest, cure) => repairOf(cure)?.editPayload?.(rest, cure.edit) ?? rest, payload);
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
			const edit = repair.propose({ ...rejection, history: this.history(target, request.history, tried) }, tried?.edit);
			if (edit === undefined) continue;
			const lastsMs = repair.lastsMs?.(edit);
			const scope = repair.scope === "model" ? nameOf(target) : target.provider;
			const cure = { repair: repair.name, scope, edit, untilMs: lastsMs === undefined ? undefined : nowMs + lastsMs };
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
		const proven = this.#trials.filter((cure) => covers(cure, target) && !(Number(cure.untilMs) <= nowMs));
		this.dropTrials();
		return proven;
	}

	dropTrials(): void {
		this.#trials = [];
		this.#repairsMade = 0;
	}

	#cures(target: Target): Cure[] {
		return [...this.#proven(), ...this.#trials].filter((cure) => covers(cure, target));
	}
}
