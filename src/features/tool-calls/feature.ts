import type { AssistantMessage } from "@earendil-works/pi-ai";
import { callsOf } from "../../core/message.ts";
import type { Exchange, Feature, ReplyCheck } from "../../pi/feature.ts";
import type { Services } from "../../pi/services.ts";
import type { Session } from "../../pi/session.ts";
import { repairCalls } from "./repair-calls.ts";
import { toolboxOf } from "./toolbox.ts";

/** Marks a reply whose calls are repaired. No request carries it. */
interface Marked {
	resilience: { version: 1; originalCalls: AssistantMessage["content"] };
}

/** Repairs a reply's tool calls before pi validates them and other extensions check them. */
export class ToolCallsFeature implements Feature {
	readonly check: ReplyCheck = { amend: (exchange) => this.#repaired(exchange) };
	readonly #session: Session;
	#hasSpoken = false;

	constructor({ session }: Services) {
		this.#session = session;
	}

	#repaired({ reply, attempt, requester }: Exchange): (AssistantMessage & Marked) | undefined {
		const { pi, settings } = this.#session;
		const isWhole = reply.stopReason === "toolUse" || reply.stopReason === "stop";
		const repaired =
			settings.repair.enabled && isWhole && callsOf(reply).length > 0 && repairCalls(reply.content, toolboxOf(pi));
		if (!repaired) return undefined;
		const line = `Repaired a tool call ${repaired.faults[0]}. The transcript keeps the original.`;
		if (!this.#hasSpoken) requester.journal.note("repair", attempt.target, line);
		this.#hasSpoken = true;
		return { ...reply, content: repaired.content, resilience: { version: 1, originalCalls: repaired.originals } };
	}
}
