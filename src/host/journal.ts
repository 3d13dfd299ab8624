import type { AttemptEntry, BurstEntry } from "../entries.ts";
import { DECISION_CHANNEL, type DecisionEvent } from "../events.ts";
import type { Decision } from "../policy/decision.ts";
import { oneLine } from "../ui/output.ts";
import {
	advice,
	attemptLabel,
	CAUSES,
	describeDecision,
	describeSkips,
	describeSwitch,
	duration,
	plural,
} from "../ui/phrases.ts";
import type { Engine } from "./engine.ts";
import type { Incident } from "./judge.ts";
import { countdown, type Wait } from "./waiter.ts";

const MAX_DETAIL_CHARS = 300;

/** The failures of one class on one model. */
interface Tally {
	latest: Incident;
	count: number;
}

/** Tells the user, the transcript and other extensions what happens in a burst. */
export class Journal {
	readonly #engine: Engine;
	readonly #tallies = new Map<string, Tally>();
	readonly #announced = new Set<string>();
	#waitedMs: Record<string, number> = {};

	constructor(engine: Engine) {
		this.#engine = engine;
	}

	/** Records a failure and what is to be done, and returns the wait that goes with it. */
	record(incident: Incident, decision: Decision): Wait {
		const { session, roster } = this.#engine;
		const { model, failure, error, atMs: nowMs } = incident;
		const label = oneLine(attemptLabel(roster.providerName(model), failure, decision));
		const key = `${model} ${failure.class}`;
		this.#tallies.set(key, { latest: incident, count: (this.#tallies.get(key)?.count ?? 0) + 1 });

		const { rule, status, waitMs } = failure;
		const resetAtMs = waitMs && nowMs + waitMs;
		const entry: AttemptEntry = {
			version: 1,
			label,
			model,
			class: failure.class,
			rule,
			action: decision.action,
			error,
			status,
			resetAtMs,
		};
		session.pi.appendEntry("resilience.attempt", entry);
		session.pi.events.emit(
			DECISION_CHANNEL,
			structuredClone<DecisionEvent>({ version: 1, model, failure, error, decision }),
		);
		session.debug(
			() => `decision for ${model}, ${failure.class} by rule ${rule}: ${describeDecision(decision, nowMs)}`,
		);

		const wait = { label, untilMs: "atMs" in decision ? decision.atMs : nowMs, showsClock: failure.class === "quota" };
		const isWorthALine = decision.action === "retry" || wait.untilMs > nowMs;
		if (isWorthALine && session.settings.retry.notify) session.output.progress(countdown(wait, nowMs));
		return wait;
	}

	/** Models that all fail take turns; each is announced once in a burst, and the footer follows the rest. */
	announceSwitch({ model, failure }: Incident, decision: Extract<Decision, { action: "switch" }>): void {
		if (this.#announced.has(decision.model)) return;
		this.#announced.add(decision.model);
		this.announce(describeSwitch(model, decision, CAUSES[failure.class]) + describeSkips(decision.skipped));
	}

	announce(text: string): void {
		const { session } = this.#engine;
		session.debug(() => text);
		if (session.settings.fallback.notify) session.output.notice(oneLine(text));
	}

	addWait(model: string, waitedMs: number): void {
		if (this.#tallies.size > 0) this.#waitedMs[model] = (this.#waitedMs[model] ?? 0) + waitedMs;
	}

	/** The provider's error, what was tried, and what the user can do. */
	explainStop({ failure, error }: Incident, decision: Extract<Decision, { action: "stop" }>): string {
		const { roster, route } = this.#engine;
		const tried = Array.from(
			this.#tallies.values(),
			({ latest, count }) => `${latest.model} (${CAUSES[latest.failure.class]}${count > 1 ? ` ×${count}` : ""})`,
		);
		return [
			error,
			oneLine(
				`pi-resilience stopped: ${decision.reason}. Tried ${tried.join(", ")}.${describeSkips(decision.skipped)}`,
			),
			advice(failure, Date.now(), roster.chain(route.primary).length > 0),
		].join("\n");
	}

	/** Ends the burst, if there is one, with its single line. */
	close(outcome: BurstEntry["outcome"], answeredBy?: string): void {
		const { session } = this.#engine;
		const tallies = [...this.#tallies.values()];
		const [first] = tallies;
		if (!first) return;
		const details = tallies.map(({ latest: { model, failure, error }, count }) => {
			return oneLine(`${count}× ${model}, ${CAUSES[failure.class]}: ${error}`).slice(0, MAX_DETAIL_CHARS);
		});
		const line = session.settings.retry.notify ? this.#summary(outcome, tallies, answeredBy) : undefined;
		const entry: BurstEntry = {
			version: 1,
			outcome,
			model: first.latest.model,
			waitedMs: this.#waitedMs,
			line,
			details,
		};
		this.#tallies.clear();
		this.#announced.clear();
		this.#waitedMs = {};
		session.pi.appendEntry("resilience.burst", entry);
	}

	#summary(outcome: BurstEntry["outcome"], tallies: Tally[], answeredBy: string | undefined): string {
		const causes = new Set(
			tallies.map(({ latest }) => `${this.#engine.roster.providerName(latest.model)} ${CAUSES[latest.failure.class]}`),
		);
		const failures = tallies.reduce((sum, { count }) => sum + count, 0);
		const waitedMs = Object.values(this.#waitedMs).reduce((sum, ms) => sum + ms, 0);
		const elsewhere = answeredBy && answeredBy !== tallies[0]?.latest.model ? ` on ${answeredBy}` : "";
		const verb = { recovered: `Recovered${elsewhere}`, gave_up: "Gave up", cancelled: "Cancelled" }[outcome];
		const waited = waitedMs >= 100 ? `, ${duration(waitedMs)} waited` : "";
		return oneLine(`↻ ${verb} after ${plural(failures, "failed attempt")}${waited}: ${[...causes].join(", ")}`);
	}
}
