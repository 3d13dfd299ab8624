// In text mode pi sets the status itself as it leaves, and in JSON mode it leaves 0 whatever happened.

import { processWide } from "../process-wide.ts";
import type { Session } from "./session.ts";

interface Exit {
	status?: number;
	/** A part of the job has failed, so a later answer does not clear the status. */
	isFinal?: boolean;
	isHooked?: boolean;
}

const exit = processWide<Exit>("exit.1", () => ({}));

/** Sets the status that `-p` exits with, or with nothing leaves it to pi. A subagent's or a host's session has no say. */
export function exitWith({ isUnattendedJob }: Session, status: number | undefined): void {
	if (!isUnattendedJob || (exit.isFinal && status === undefined)) return;
	exit.status = status;
	if (status === undefined || exit.isHooked) return;
	exit.isHooked = true;
	process.on("exit", (code) => {
		// A signal's status says more than ours.
		if (code <= 1 && exit.status !== undefined) process.exitCode = exit.status;
	});
}

/** Makes the job fail whatever follows. pi alone would exit by its last prompt, and forget one before it that failed. */
export function failJob(session: Session): void {
	exitWith(session, exit.status ?? 1);
	exit.isFinal ||= session.isUnattendedJob;
}
