import type { AgentBeforeSettleEvent, BoundaryResult, TurnEndEvent } from "@earendil-works/pi-coding-agent";
import type { Safety } from "../safety.ts";

export interface BoundaryHandlers {
	onTurnEnd(event: TurnEndEvent): Promise<BoundaryResult>;
	/** A handler of its own, to see the queues as they are after a wait. */
	afterTurnEnd(event: TurnEndEvent): void;
	beforeSettle(event: AgentBeforeSettleEvent): Promise<BoundaryResult>;
}

/** A boundary handler makes pi copy the whole branch each turn, so ours are there only while they have work. */
export class Boundaries {
	readonly #safety: Safety;
	readonly #handlers: BoundaryHandlers;
	#unsubscribes: (() => void)[] = [];

	constructor(safety: Safety, handlers: BoundaryHandlers) {
		this.#safety = safety;
		this.#handlers = handlers;
	}

	listen(isNeeded: boolean): void {
		if (!isNeeded) for (const unsubscribe of this.#unsubscribes.splice(0)) unsubscribe();
		else if (this.#unsubscribes.length === 0) {
			this.#unsubscribes = [
				this.#safety.on("turn_end", this.#handlers.onTurnEnd),
				this.#safety.on("turn_end", this.#handlers.afterTurnEnd),
				this.#safety.on("agent_before_settle", this.#handlers.beforeSettle),
			];
		}
	}
}
