import { setImmediate as nextTick } from "node:timers/promises";
import {
	type CompactionResult,
	getLatestCompactionEntry,
	type SessionBeforeCompactEvent,
	type SessionBeforeCompactResult,
	type SessionBoundaryDraft,
	type SessionCompactFailedEvent,
} from "@earendil-works/pi-coding-agent";
import { NO_BURST } from "../policy/burst.ts";
import type { Engine } from "./engine.ts";
import type { Incident } from "./judge.ts";
import { summarize } from "./summarizer.ts";

/** pi's own details of a compaction, marked as made by us. */
interface Details {
	readFiles?: string[];
	modifiedFiles?: string[];
	resilience?: { version: 1 };
}

type State =
	| { kind: "idle" }
	| { kind: "pi_summarizes"; event: SessionBeforeCompactEvent }
	/** We have asked pi to compact again, and will supply the summary. */
	| { kind: "redoing"; incident: Incident }
	| { kind: "ready"; result: CompactionResult };

/** pi puts these before the provider's error, and "overflow" among them would mislead the classifier. */
const PI_PREFIXES =
	/^(?:(?:Context overflow recovery|Auto-compaction|Compaction|(?:Turn prefix )?Summarization) failed: )+/i;

/** Steps in only after pi's own summary request has failed for good. */
export class CompactionRescue {
	readonly #engine: Engine;
	#state: State = { kind: "idle" };

	constructor(engine: Engine) {
		this.#engine = engine;
	}

	get hasSummary(): boolean {
		return this.#state.kind === "ready";
	}

	reset(): void {
		this.#state = { kind: "idle" };
	}

	async onStart(event: SessionBeforeCompactEvent): Promise<SessionBeforeCompactResult | undefined> {
		const state = this.#state;
		carryFileLists(event);
		this.#state = state.kind === "redoing" ? { kind: "idle" } : { kind: "pi_summarizes", event };
		if (state.kind !== "redoing") return undefined;
		const compaction = await this.#summarize(event, state.incident);
		return compaction ? { compaction } : { cancel: true };
	}

	async onFailed({ errorMessage, fromExtension, reason }: SessionCompactFailedEvent): Promise<void> {
		const { judge, session } = this.#engine;
		const state = this.#state;
		if (state.kind !== "pi_summarizes") return;
		this.reset();
		if (!errorMessage || fromExtension) return;
		const incident = await judge.diagnose(session.modelName, { errorMessage: errorMessage.replace(PI_PREFIXES, "") });
		if (judge.decide(incident, NO_BURST, "spent").decision.action === "stop") return;
		if (reason === "manual") return this.#redo(state.event, incident);
		// pi's signal for an automatic compaction stays live during this event, so Esc still works.
		const result = await this.#summarize(state.event, incident);
		if (result) this.#state = { kind: "ready", result };
	}

	/** An automatic compaction is applied at pi's next boundary. */
	takeDrafts(): SessionBoundaryDraft[] {
		if (this.#state.kind !== "ready") return [];
		const { summary, firstKeptEntryId, details, usage } = this.#state.result;
		this.reset();
		return [{ type: "compaction", summary, firstKeptEntryId, details, usage }];
	}

	/** No boundary follows a manual compaction, and its signal is dead, so pi is asked for a new one. */
	async #redo({ customInstructions }: SessionBeforeCompactEvent, incident: Incident): Promise<void> {
		const { ctx } = this.#engine.session;
		// A prompt that was queued behind the compaction starts now, and compacting would abort it.
		await nextTick();
		if (!ctx.isIdle()) return;
		this.#state = { kind: "redoing", incident };
		await new Promise((resolve) => ctx.compact({ customInstructions, onComplete: resolve, onError: resolve }));
		this.reset();
	}

	async #summarize(event: SessionBeforeCompactEvent, incident: Incident): Promise<CompactionResult | undefined> {
		const result = await summarize(this.#engine, event, incident);
		const details: Details = { ...(result?.details as Details), resilience: { version: 1 } };
		return result && { ...result, details };
	}
}

/** pi carries its file lists forward only from a compaction of its own. */
function carryFileLists({ branchEntries, preparation: { fileOps } }: SessionBeforeCompactEvent): void {
	const details = getLatestCompactionEntry(branchEntries)?.details as Details | undefined;
	if (!details?.resilience) return;
	for (const file of details.readFiles ?? []) fileOps.read.add(file);
	for (const file of details.modifiedFiles ?? []) fileOps.edited.add(file);
}
