// A change that an answer has proved. It expires, and the first request after that goes without it, to see whether it
// is still needed.

import type { Failure } from "../../core/failure/failure.ts";
import { fingerprint } from "../../core/failure/redact.ts";
import type { StoredRepair } from "../../core/health/state.ts";
import { LONGEST_TTL_MS } from "../../core/health/state.ts";
import { SMALLER_WINDOW } from "./kinds/window.ts";
import type { Change } from "./repair.ts";
import { describe, lossOf, repairOf } from "./repairs.ts";

const MINUTE_MS = 60_000;
const FIRST_TTL_MS = { lossless: 60 * MINUTE_MS, lossy: 5 * MINUTE_MS };
const GROWTH = 4;

export type ProvenRepair = StoredRepair;

/** What tells one rejection from another. */
export function signatureOf({ class: failureClass, status }: Failure): string {
	return `${failureClass} ${status ?? ""}`.trim();
}

/** A later repair with the same id takes the place of an earlier one. A model has one window. */
export function idOf({
	scope,
	endpoint,
	repair,
	edit,
}: Pick<ProvenRepair, "scope" | "endpoint" | "repair" | "edit">): string {
	return fingerprint(JSON.stringify([scope, endpoint, repair, repair !== SMALLER_WINDOW.name && edit]));
}

/** It is infinite for a repair that is never retested, and 0 for one that is not kept. */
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

/** A shared row whose edit its repair cannot read was not written by us. */
export function isSoundRow(row: StoredRepair): boolean {
	try {
		return isShareable(row) && describe(row).description !== "";
	} catch {
		return false;
	}
}
