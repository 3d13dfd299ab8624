// A change that an answer has proved. It holds for a term, and the first request after that goes without it.
import type { Failure } from "../../core/failure/failure.ts";
import { fingerprint } from "../../core/failure/redact.ts";
import { SMALLER_WINDOW } from "./kinds/window.ts";
import type { Change } from "./repair.ts";
import { lossOf, repairOf } from "./repairs.ts";

const MINUTE_MS = 60_000;
const FIRST_TTL_MS = { lossless: 60 * MINUTE_MS, lossy: 5 * MINUTE_MS };
const GROWTH = 4;
export const LONGEST_TTL_MS = 7 * 24 * 60 * MINUTE_MS;

export interface ProvenRepair extends Change {
	/** `provider` or `provider/id`. */
	scope: string;
	/** The fingerprint of the address and protocol, and for a model of its listed limits too. Older entries have none. */
	endpoint?: string;
	sinceMs: number;
	/** Absent for text that a filter refused. */
	untilMs?: number;
	/** The terms in a row for which it was needed. 0 marks a cure that has ended. */
	strikes: number;
	/** Of the rejection that it cures. */
	sign?: string;
	/** Present on one that loses quality and is shared: the fingerprint of the credential that it holds for. */
	credential?: string;
	/** The same for the schemas of the tools that it changes. */
	schemas?: string;
}

/** What tells one rejection from another. */
export function signatureOf({ class: failureClass, status }: Failure): string {
	return `${failureClass} ${status ?? ""}`.trim();
}

/** A later cure with the same id takes the place of an earlier one. A model has one window. */
export function idOf({
	scope,
	endpoint,
	repair,
	edit,
}: Pick<ProvenRepair, "scope" | "endpoint" | "repair" | "edit">): string {
	return fingerprint(JSON.stringify([scope, endpoint, repair, repair !== SMALLER_WINDOW.name && edit]));
}

/** It is infinite for a cure that is never retested, and 0 for one that is not kept. */
export function ttlMs(change: Change, strikes: number, status?: number): number {
	const firstMs = lossOf([change]) === "none" ? FIRST_TTL_MS.lossless : FIRST_TTL_MS.lossy;
	return repairOf(change)?.ttlMs?.(status) ?? Math.min(LONGEST_TTL_MS, firstMs * GROWTH ** (strikes - 1));
}

export function isExpired({ untilMs }: ProvenRepair, nowMs: number): boolean {
	return untilMs !== undefined && untilMs <= nowMs;
}

/** Whether other sessions could use it, since it is about no one conversation. */
export function isShareable(change: Change): boolean {
	const repair = repairOf(change);
	return repair !== undefined && repair.loss(change.edit) !== "content" && !repair.isPrivate?.(change.edit);
}
