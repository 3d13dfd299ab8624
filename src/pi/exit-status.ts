// In text mode pi sets the status itself as it leaves, and in JSON mode it leaves 0 whatever happened.
import { outcomeAt } from "../report/outcome.ts";
import type { Session } from "./session.ts";

let status: number | undefined;
let isKept = false;

function onExit(code: number): void {
	// A signal's status says more than ours.
	if (code <= 1) process.exitCode = status;
}

/** Sets the status that `-p` exits with, or with nothing leaves it to pi. A subagent's or a host's session has no say. */
export function exitWith({ ctx, isJob }: Session, code: number | undefined): void {
	if (ctx.hasUI || !isJob || (isKept && code === undefined)) return;
	process.off("exit", onExit);
	status = code;
	if (code !== undefined) process.on("exit", onExit);
}

/** The same, unless a status is set already. */
export function exitWithFailure(session: Session): void {
	exitWith(session, status ?? 1);
}

/** For a job's next prompt. pi would exit by the last alone, and say nothing of one before it that failed. */
export function keepFailure({ ctx, isJob, output }: Session): void {
	if (ctx.hasUI || !isJob || status === undefined) return;
	const last = ctx.sessionManager.getBranch().findLast(outcomeAt);
	if (last?.type !== "message" || last.message.role !== "assistant" || outcomeAt(last) !== "gave_up") return;
	isKept = true;
	output.notice(
		`A prompt got no whole answer, so the job will count as failed. ${last.message.errorMessage ?? ""}`.trim(),
		"warning",
	);
}
