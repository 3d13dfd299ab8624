import type { AssistantMessage } from "@earendil-works/pi-ai";
import { callsOf } from "../../core/message.ts";
import type { Session } from "../../pi/session.ts";
import { repairCalls } from "./repair-calls.ts";
import { toolboxOf } from "./toolbox.ts";

/** Marks a reply whose calls are mended. No request carries it. */
interface Marked {
	resilience: { version: 1; originalCalls: AssistantMessage["content"] };
}

/** Mends a reply's calls before pi validates them and other extensions check them. */
export class Mender {
	readonly #session: Session;
	readonly #say: (line: string) => void;
	#hasSpoken = false;

	constructor(session: Session, say: (line: string) => void) {
		this.#session = session;
		this.#say = say;
	}

	/** Nothing means that it needs no mend. */
	mended(reply: AssistantMessage): (AssistantMessage & Marked) | undefined {
		const { pi, settings } = this.#session;
		const isWhole = reply.stopReason === "toolUse" || reply.stopReason === "stop";
		const mended =
			settings.repair.enabled && isWhole && callsOf(reply).length > 0 && repairCalls(reply.content, toolboxOf(pi));
		if (!mended) return undefined;
		if (!this.#hasSpoken) this.#say(`Mended a tool call ${mended.faults[0]}. The transcript keeps the original.`);
		this.#hasSpoken = true;
		return { ...reply, content: mended.content, resilience: { version: 1, originalCalls: mended.originals } };
	}
}
