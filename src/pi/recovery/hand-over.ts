// Where pi's own loop does the retrying, by the user's choice, for a virtual model or on an old pi.

import type { AssistantMessage } from "@earendil-works/pi-ai";
import { PI_DEFAULT_MAX_RETRIES } from "../../config/limits.ts";
import { passesWithTime } from "../../core/failure/failure.ts";
import type { Incident } from "../../core/incident.ts";
import { oneLine } from "../../report/output.ts";
import { CAUSES } from "../../report/phrases.ts";
import type { Session } from "../session.ts";
import { asError, asNoOverflow, asOverflow, piReading } from "../transcript/replacements.ts";
import type { Dispatcher } from "./dispatcher.ts";

/** What pi's own loop will make of an error, after our help. */
interface HandOverPlan {
	errorMessage: string;
	/** Absent if pi will not retry. */
	retry?: { number: number; of: number };
}

/** `retriesMade` mirrors pi's own counter, which no API shows. */
export function planHandOver(session: Session, incident: Incident, retriesMade: number): HandOverPlan {
	const { enabled = true, maxRetries = PI_DEFAULT_MAX_RETRIES } = session.hostSettings().retry ?? {};
	const errorMessage = session.driver === "off" ? incident.error : withHelp(incident, session.settings.retry.append);
	const willRetry = enabled && retriesMade < maxRetries && piReading(errorMessage) === "retry";
	return { errorMessage, retry: willRetry ? { number: retriesMade + 1, of: maxRetries } : undefined };
}

class PiRetries {
	made = 0;
}

/** Gives the message for pi's loop, and records the failure if that will retry. */
export async function handOverToPi(
	session: Session,
	{ request, recovery, journal }: Dispatcher,
	reply: AssistantMessage,
	incident: Incident,
): Promise<{ message: AssistantMessage; willRetry: boolean }> {
	const retries = request.stateOf(PiRetries);
	const plan = planHandOver(session, incident, retries.made);
	retries.made = plan.retry?.number ?? 0;
	if (plan.retry) {
		// A router may answer a stated wait by choosing another model.
		if (session.driver === "pi" && !session.whyLeftToPi) await recovery.shareStatedWait(incident);
		journal.record(incident, { action: "hand_over", to: "retry", reason: "pi's own loop does the retrying" });
	}
	return { message: handedOver(session, reply, incident, plan), willRetry: plan.retry !== undefined };
}

/** The error as pi's loop should see it, with a compact line in place of whatever was streamed. */
function handedOver(
	session: Session,
	message: AssistantMessage,
	{ failure }: Incident,
	{ errorMessage, retry }: HandOverPlan,
): AssistantMessage {
	const helped = asError(message, errorMessage);
	if (session.driver === "off" || !retry || !session.settings.retry.notify) return helped;
	const name = session.ctx.modelRegistry.getProviderDisplayName(message.provider);
	const provider = oneLine(name).replace(/[\\`*_[\]<>~&$]/g, "\\$&");
	const text = `⏳ _${provider} ${CAUSES[failure.class]} — retry ${retry.number}/${retry.of}_`;
	return { ...helped, content: [{ type: "text", text }] };
}

function withHelp({ target: { provider }, failure, error }: Incident, word: string): string {
	if (failure.class === "context_overflow") return asOverflow(error, provider);
	const text = asNoOverflow(error, provider);
	const worthRetrying = passesWithTime(failure.class) && !failure.retryForbidden;
	return worthRetrying && piReading(text) !== "retry" ? `${text} ${word}`.trimEnd() : text;
}
