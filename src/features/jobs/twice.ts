import { textOf } from "../../core/message.ts";
import type { Session } from "../../pi/session.ts";
import { OWNED, type Owner } from "./owner.ts";

/** Two supervisors may start one job at once. Any other prompt goes ahead, as it would with pi alone. */
export async function isStartedTwice(session: Session, owner: Owner, prompt: string): Promise<boolean> {
	const { ctx, isUnattendedJob, output } = session;
	if (!isUnattendedJob) return false;
	const last = ctx.sessionManager
		.getBranch()
		.findLast((entry) => entry.type === "message" && entry.message.role === "user");
	const isSameJob = last?.type !== "message" || textOf(last.message) === prompt;
	if (!isSameJob || (await owner.take())) return false;
	output.notice(OWNED, "error");
	owner.exitAsOwned();
	return true;
}
