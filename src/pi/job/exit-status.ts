// In text mode pi sets the status itself as it leaves, and in JSON mode it leaves 0 whatever happened.
import type { Session } from "../session.ts";

let status: number | undefined;

function onExit(code: number): void {
	// A signal's status says more than ours.
	if (code <= 1) process.exitCode = status;
}

/** Sets the status that `-p` exits with, or with nothing leaves it to pi. A subagent's or a host's session has no say. */
export function exitWith({ ctx, isJob }: Session, code: number | undefined): void {
	if (ctx.hasUI || !isJob) return;
	process.off("exit", onExit);
	status = code;
	if (code !== undefined) process.on("exit", onExit);
}

/** The same, unless a status is set already. */
export function exitWithFailure(session: Session): void {
	exitWith(session, status ?? 1);
}
