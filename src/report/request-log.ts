import type { Incident } from "../core/incident.ts";
import { labelOf } from "../core/policy/candidates.ts";
import { keyOf, type Target } from "../core/target.ts";
import type { BurstEntry } from "./entries.ts";
import { oneLine } from "./output.ts";
import { CAUSES, type Countdown, duration, plural } from "./phrases.ts";

const MAX_DETAIL_CHARS = 300;

/** All that has happened to one request. */
export class RequestLog {
	readonly announced = new Set<string>();
	readonly waitedMs: Record<string, number> = {};
	readonly repairs: string[] = [];
	latest: Incident | undefined;
	delay: Countdown | undefined;
	explanation: string | undefined;
	hadLongWait = false;
	/** When the transcript says that the wait ends. */
	recordedUntilMs = 0;
	/** A line on the screen has told of the latest failure. */
	isTold = false;
	/** The latest incident and the count, for each class on each target. */
	readonly #tallies = new Map<string, { latest: Incident; count: number }>();

	add(incident: Incident): void {
		const { target, failure } = incident;
		const key = `${keyOf(target)} ${failure.class}`;
		this.#tallies.set(key, { latest: incident, count: (this.#tallies.get(key)?.count ?? 0) + 1 });
		this.latest = { ...incident, explanation: incident.explanation ?? this.latestOn(target)?.explanation };
		this.isTold = false;
	}

	latestOn(target: Target): Incident | undefined {
		return this.latest && keyOf(this.latest.target) === keyOf(target) ? this.latest : undefined;
	}

	get firstFailed(): Target | undefined {
		return this.#tallies.values().next().value?.latest.target;
	}

	get totalWaitedMs(): number {
		return Object.values(this.waitedMs).reduce((sum, ms) => sum + ms, 0);
	}

	/** How each target failed last. */
	get #lastIncidents(): Incident[] {
		const inOrder = Array.from(this.#tallies.values(), ({ latest }) => latest).sort(
			(a, b) => a.endedAtMs - b.endedAtMs,
		);
		return [...new Map(inOrder.map((incident) => [keyOf(incident.target), incident])).values()];
	}

	/** The stated waits that are not over, the earliest first. */
	resets(nowMs: number): { model: string; atMs: number }[] {
		return this.#lastIncidents
			.map(({ target, endedAtMs, failure }) => ({ model: labelOf(target), atMs: endedAtMs + (failure.waitMs ?? 0) }))
			.filter(({ atMs }) => atMs > nowMs)
			.sort((a, b) => a.atMs - b.atMs);
	}

	get tried(): string[] {
		return Array.from(
			this.#tallies.values(),
			({ latest, count }) =>
				`${labelOf(latest.target)} (${CAUSES[latest.failure.class]}${count > 1 ? ` ×${count}` : ""})`,
		);
	}

	get details(): string[] {
		return Array.from(this.#tallies.values(), ({ latest: { target, failure, error }, count }) =>
			oneLine(`${count}× ${labelOf(target)}, ${CAUSES[failure.class]}: ${error}`).slice(0, MAX_DETAIL_CHARS),
		);
	}

	causes(providerName: (provider: string) => string): Set<string> {
		return new Set(
			Array.from(
				this.#tallies.values(),
				({ latest }) => `${providerName(latest.target.provider)} ${CAUSES[latest.failure.class]}`,
			),
		);
	}

	summary(
		outcome: BurstEntry["outcome"],
		answeredBy: Target | undefined,
		providerName: (provider: string) => string,
	): string {
		const tallies = [...this.#tallies.values()];
		const causes = this.causes(providerName);
		const failures = tallies.reduce((sum, { count }) => sum + count, 0);
		const isElsewhere = answeredBy && this.firstFailed && keyOf(answeredBy) !== keyOf(this.firstFailed);
		const verb = {
			recovered: `Recovered${isElsewhere ? ` on ${labelOf(answeredBy)}` : ""}`,
			gave_up: "Gave up",
			cancelled: "Cancelled",
		}[outcome];
		const waited = this.totalWaitedMs >= 100 ? `, ${duration(this.totalWaitedMs)} waited` : "";
		return oneLine(
			`${verb} after ${plural(failures, "failed attempt")}${waited}${causes.size > 0 ? ": " : ""}${[...causes].join(", ")}`,
		);
	}
}
