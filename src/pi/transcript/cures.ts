import type { SessionBeforeCompactEvent } from "@earendil-works/pi-coding-agent";
import { BLOCKED_TEXT } from "../../core/repair/blocked.ts";
import { type Cure, editsOf } from "../../core/repair/repairs.ts";
import { dataOf, type Entries, sinceRetest } from "../../report/entries.ts";
import type { Session } from "../session.ts";

type Preparation = SessionBeforeCompactEvent["preparation"];

/** The cures that have worked in this session. The transcript holds them, and its messages stay as they were. */
export class Cures {
	readonly #session: Session;
	#kept: Cure[];

	constructor(session: Session) {
		this.#session = session;
		this.#kept = sinceRetest(session.ctx.sessionManager.getEntries()).flatMap(
			(entry) => dataOf(entry, "resilience.repair") ?? [],
		);
	}

	inForce(): readonly Cure[] {
		return this.#session.settings.repair.enabled
			? this.#kept.filter(({ untilMs }) => !untilMs || Date.now() < untilMs)
			: [];
	}

	/** pi writes a summary's request from the originals, which would be blocked again. */
	withholdFrom(preparation: Pick<Preparation, "messagesToSummarize" | "turnPrefixMessages">): void {
		const { history } = editsOf(this.inForce().filter(({ repair }) => repair === BLOCKED_TEXT.name));
		for (const part of ["messagesToSummarize", "turnPrefixMessages"] as const) {
			preparation[part] = history(preparation[part]) as Preparation[typeof part];
		}
	}

	/** The next request goes out as it is, and is mended again if it still needs that. */
	retest(): void {
		this.#session.pi.appendEntry("resilience.retest", { version: 1 });
		this.#kept = [];
	}

	keep(cures: readonly Cure[]): void {
		for (const cure of cures) {
			const entry: Entries["resilience.repair"] = { version: 1, ...cure };
			this.#session.pi.appendEntry("resilience.repair", entry);
			this.#kept.push(cure);
		}
	}
}
