import { textOf } from "../../core/message.ts";
import { exitWith } from "../../pi/exit-status.ts";
import type { Session } from "../../pi/session.ts";
import type { Owner } from "./owner.ts";

export const OWNED = "Another pi owns this session's run, so nothing was sent.";

export function exitAsOwned(session: Session): void {
	exitWith(session, session.settings.exitCodes ? 75 : 1);
}

/** Two supervisors may start one job at once. Any other prompt goes ahead, as it would with pi alone. */
export async function isStartedTwice(session: Session, owner: Owner, prompt: string): Promise<boolean> {
	const { ctx, isJob, output } = session;
	if (!isJob || ctx.hasUI) return false;
	const last = ctx.sessionManager
		.getBranch()
		.findLast((entry) => entry.type === "message" && entry.message.role === "user");
	const isSameJob = last?.type !== "message" || textOf(last.message) === prompt;
	if (!isSameJob || (await owner.take())) return false;
	output.notice(OWNED, "error");
	exitAsOwned(session);
	return true;
}
