import type { AssistantMessage } from "@earendil-works/pi-ai";
import { piReading } from "../failure/classify.ts";
import { passesWithTime } from "../failure/failure.ts";
import { providerOf } from "../policy/chain.ts";
import { oneLine } from "../ui/output.ts";
import { CAUSES } from "../ui/phrases.ts";
import type { Engine } from "./engine.ts";
import type { Incident } from "./judge.ts";
import { asError, asNoOverflow, asOverflow } from "./messages.ts";

const PI_DEFAULT_MAX_RETRIES = 3;

/** What pi's own loop will make of an error, after our help. */
export interface HandOver {
	errorMessage: string;
	/** Absent if pi will not retry. */
	retry?: { number: number; of: number };
}

/** `retriesMade` mirrors pi's own counter, which no API shows. */
export function planHandOver(
	{ judge, session }: Engine,
	incident: Incident,
	original: string,
	retriesMade: number,
): HandOver {
	const { enabled = true, maxRetries = PI_DEFAULT_MAX_RETRIES } = session.hostSettings().retry ?? {};
	const errorMessage = judge.driver === "off" ? original : withHelp(incident, session.settings.retry.append);
	const willRetry = enabled && retriesMade < maxRetries && piReading(errorMessage) === "retry";
	return { errorMessage, retry: willRetry ? { number: retriesMade + 1, of: maxRetries } : undefined };
}

/** The error as pi's loop should see it, with a compact line in place of whatever was streamed. */
export function handedOver(
	{ judge, roster, session }: Engine,
	message: AssistantMessage,
	incident: Incident,
	{ errorMessage, retry }: HandOver,
): AssistantMessage {
	if (judge.driver === "off") return message;
	const helped = asError(message, errorMessage);
	if (!retry || !session.settings.retry.notify) return helped;
	const provider = oneLine(roster.providerName(incident.model)).replace(/[\\`*_[\]<>~&$]/g, "\\$&");
	const text = `⏳ _${provider} ${CAUSES[incident.failure.class]} — retry ${retry.number}/${retry.of}_`;
	return { ...helped, content: [{ type: "text", text }] };
}

function withHelp({ model, failure, error }: Incident, word: string): string {
	const provider = providerOf(model);
	if (failure.class === "context_overflow") return asOverflow(error, provider);
	const text = asNoOverflow(error, provider);
	const worthRetrying = passesWithTime(failure.class) && !failure.retryForbidden;
	return worthRetrying && piReading(text) !== "retry" ? `${text} ${word}`.trimEnd() : text;
}
