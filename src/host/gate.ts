import { closureOf, mustWaitOut } from "../health/cooldown.ts";
import type { Candidate } from "../policy/candidates.ts";
import { steer } from "../policy/steer.ts";
import { CAUSES, describeSwitch } from "../ui/phrases.ts";
import type { Engine } from "./engine.ts";
import type { Demand } from "./roster.ts";
import { countdown, type Wait, type WaitOutcome } from "./waiter.ts";

const SHORTEST_REPORTED_HOLD_MS = 2000;

/** What is settled about the next request. */
export type Clearance =
	| { kind: "open" }
	/** It starts a prompt of the user's, which a guess of ours must not hold up for long. */
	| { kind: "prompt" }
	/** Its wait could not be served where it was decided. */
	| { kind: "after"; wait: Wait }
	/** It has passed the gate, or the user has said to send it. */
	| { kind: "cleared" };

/** Before each request: picks the model that is known to work, and holds the request for cooldowns and pace. */
export class Gate {
	readonly #engine: Engine;
	clearance: Clearance = { kind: "open" };
	/** The model whose probe we hold, and which is therefore open to us alone. */
	#probing: string | undefined;
	/** Whether the request under way has waited its slot out. One that the user has hurried is not held again. */
	#hasKeptSlot = false;

	constructor(engine: Engine) {
		this.#engine = engine;
	}

	reset(): void {
		this.clearance = { kind: "open" };
		this.#probing = undefined;
	}

	async chooseModel(): Promise<void> {
		const { session, route, ledger, journal, health } = this.#engine;
		if (this.clearance.kind === "cleared" || this.clearance.kind === "after") return;
		const from = session.modelName;
		let next = this.#betterModel();
		const wanted = next?.model ?? from;
		const probe = await ledger.claimProbe(wanted);
		if (probe === "won") this.#probing = wanted;
		if (probe === "lost") next = this.#betterModel();

		const { primary } = route;
		if (!next || !(await route.switchTo(next.model))) return;
		const cause = closureOf(health.read(), from, Date.now())?.cause;
		if (next.model === primary) return journal.announce(`Back on ${primary} from ${from}: it may answer again.`);
		journal.announce(describeSwitch(from, next, cause ? `cooling down (${CAUSES[cause]})` : "it left the chain"));
	}

	/** Waits until the request may go. Where pi has fixed its model already, says if it should go elsewhere. */
	async admit(modelIsFixed: boolean): Promise<"go" | "reroute"> {
		const { session } = this.#engine;
		const model = session.modelName;
		while (this.clearance.kind !== "cleared" && !this.#isAllClear()) {
			if (!modelIsFixed) await this.chooseModel();
			const outcome = await this.#holdOnce();
			if (outcome === "cancelled" || outcome === "skipped" || outcome === "free") break;
			if (modelIsFixed && (session.modelName !== model || this.#betterModel())) return "reroute";
		}
		this.clearance = { kind: "cleared" };
		return "go";
	}

	/** A request can leave well after its slot, as when pi first loads a provider's SDK. The next must not catch up. */
	async keepDistance(): Promise<undefined> {
		const { session, ledger } = this.#engine;
		if (!this.#hasKeptSlot || session.request.kind !== "sent") return;
		this.#hasKeptSlot = false;
		const { model } = session.request;
		const booking = await ledger.bookDeparture(model);
		if (booking) await this.#pace(model, booking.slotAtMs);
	}

	/** The common case, which a healthy turn should not pay for asking about piece by piece. */
	#isAllClear(): boolean {
		const { session, route, health } = this.#engine;
		if (this.clearance.kind === "after" || route.isOnFallback) return false;
		const { cooldowns, lanes } = health.read();
		return [cooldowns, lanes, session.settings.pace].every((table) => Object.keys(table).length === 0);
	}

	/** Serves the first thing that holds the request. `free` means that nothing does any more. */
	async #holdOnce(): Promise<WaitOutcome | "free"> {
		const { session, health, ledger, roster, judge } = this.#engine;
		const { clearance } = this;
		if (clearance.kind === "after") {
			this.clearance = { kind: "open" };
			return this.#engine.wait(clearance.wait);
		}
		const model = session.modelName;
		const statedWait = (): Wait | undefined => {
			const closure = closureOf(health.read(), model, Date.now());
			if (!closure || !mustWaitOut(closure)) return undefined;
			return { label: `${roster.providerName(model)} ${CAUSES[closure.cause]} — sending`, untilMs: closure.untilMs };
		};
		const stated = statedWait();
		if (stated) return this.#hold(stated);

		const booking = await ledger.bookSlot(model);
		if (!booking) return "free";
		const lane = booking.health.lanes[model];
		const guessedMs =
			clearance.kind === "prompt" && lane ? lane.resumeAtMs - Date.now() - judge.limits().rateLimitBackoff.baseMs : 0;
		const outcome = await this.#pace(model, booking.slotAtMs - Math.max(0, guessedMs));
		this.#hasKeptSlot = outcome === "elapsed";
		const slowedSince = (health.read().lanes[model]?.sinceMs ?? 0) > (lane?.sinceMs ?? 0);
		return outcome === "elapsed" && !slowedSince && !statedWait() ? "free" : outcome;
	}

	#pace(model: string, untilMs: number): Promise<WaitOutcome> {
		return this.#hold({ label: `Pacing ${this.#engine.roster.providerName(model)} — next request`, untilMs });
	}

	#hold(wait: Wait): Promise<WaitOutcome> {
		const { output, settings } = this.#engine.session;
		const nowMs = Date.now();
		if (settings.retry.notify && wait.untilMs - nowMs >= SHORTEST_REPORTED_HOLD_MS)
			output.progress(countdown(wait, nowMs));
		return this.#engine.wait(wait);
	}

	#betterModel(): Candidate | undefined {
		const { session, route, roster, health, judge, recovery } = this.#engine;
		const active = session.modelName;
		if (!route.isOnFallback && !closureOf(health.read(), active, Date.now())) return undefined;
		const { primary, mayReturn } = route;
		const outlook = { nowMs: Date.now(), active, primary, mayReturn, burst: recovery.burst, limits: judge.limits() };
		const steerFor = (demand?: Demand): Candidate | undefined => {
			const candidates = roster.candidates(primary, demand);
			return steer({
				...outlook,
				candidates: candidates.map((one) => (one.model === this.#probing ? { ...one, closure: undefined } : one)),
			});
		};
		return steerFor() && steerFor(roster.conversation());
	}
}
