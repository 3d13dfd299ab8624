import type { AssistantMessage } from "@earendil-works/pi-ai";
import { shortfallOf } from "../../core/failure/shortfall.ts";
import type { Exchange, Inspection, ReplyCheck } from "../feature.ts";

/** A turn's reply, as the checks have amended and judged it. */
export interface Inspected extends Exchange {
	isAmended: boolean;
	inspection: Inspection;
}

function amended(checks: readonly ReplyCheck[], given: Exchange): AssistantMessage {
	return checks.reduce((known, check) => check.amend?.({ ...given, reply: known }) ?? known, given.reply);
}

export function inspectSummary(checks: readonly ReplyCheck[], given: Exchange): Exchange {
	const reply = amended(checks, given);
	// A summary that ran out of room goes back to whoever asked, since a plain retry would run out too.
	if (reply.stopReason === "length") return { ...given, reply };
	const objection = shortfallOf(reply) ?? checks.map((check) => check.inspectSummary?.(reply)).find(Boolean);
	return { ...given, reply, objection };
}

export async function inspectReply(checks: readonly ReplyCheck[], given: Exchange): Promise<Inspected> {
	const reply = amended(checks, given);
	const exchange = { ...given, reply };
	const inspection = (await firstInspection(checks, exchange)) ?? byShortfall(reply);
	const objection = inspection.kind === "reject" ? inspection.objection : undefined;
	return { ...exchange, objection, inspection, isAmended: reply !== given.reply };
}

async function firstInspection(checks: readonly ReplyCheck[], exchange: Exchange): Promise<Inspection | undefined> {
	for (const check of checks) {
		const inspection = check.inspect && (await check.inspect(exchange));
		if (inspection) return inspection;
	}
	return undefined;
}

/** An empty or truncated reply is a failure, with or without features. */
function byShortfall(reply: AssistantMessage): Inspection {
	const objection = shortfallOf(reply);
	return objection ? { kind: "reject", objection } : { kind: "accept" };
}
