import type { AgentBeforeSettleEvent, BoundaryResult, TurnEndEvent } from "@earendil-works/pi-coding-agent";
import type { Session } from "../session.ts";

export interface BoundaryHandlers {
	onTurnEnd(event: TurnEndEvent): Promise<BoundaryResult>;
	/** A handler of its own, to see the queues as they are after a wait. */
	afterTurnEnd(event: TurnEndEvent): void;
	beforeSettle(event: AgentBeforeSettleEvent): Promise<BoundaryResult>;
}

/** A boundary handler makes pi copy the whole branch each turn, so ours are there only while they have work. */
export class Boundaries {
	readonly #session: Session;
	readonly #handlers: BoundaryHandlers;
	#unsubscribes: (() => void)[] = [];

	constructor(session: Session, handlers: BoundaryHandlers) {
		this.#session = session;
		this.#handlers = handlers;
	}

	listen(isNeeded: boolean): void {
		const { pi, safety } = this.#session;
		if (!isNeeded) for (const unsubscribe of this.#unsubscribes.splice(0)) unsubscribe();
		else if (this.#unsubscribes.length === 0) {
			this.#unsubscribes = [
				pi.on("turn_end", safety.guard(this.#handlers.onTurnEnd)),
				pi.on("turn_end", safety.guard(this.#handlers.afterTurnEnd)),
				pi.on("agent_before_settle", safety.guard(this.#handlers.beforeSettle)),
			];
		}
	}
}
