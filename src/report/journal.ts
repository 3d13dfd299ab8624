import type { Api, Model } from "@earendil-works/pi-ai";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Settings } from "../config/settings.ts";
import type { Failure } from "../core/failure/failure.ts";
import { withoutCredentials } from "../core/failure/redact.ts";
import type { Incident } from "../core/incident.ts";
import { labelOf } from "../core/policy/candidates.ts";
import type { RequestState } from "../core/request-state.ts";
import type { StepAfterFailure, Stop, Switch, Wait } from "../core/step.ts";
import { keyOf, nameOf, type Target } from "../core/target.ts";
import type { Alerts } from "./alerts.ts";
import type { AttemptEntry, BurstEntry, NoteEntry } from "./entries.ts";
import { placeOf, publish } from "./events.ts";
import type { Outlook } from "./giving-up.ts";
import { causeInWords, messageIn, nextStepInWords } from "./giving-up.ts";
import { type Output, oneLine } from "./output.ts";
import {
	type Countdown,
	causeOf,
	countdown,
	describeSkips,
	describeStep,
	LASTING_FIX,
	nextStep,
	wordsForWait,
} from "./phrases.ts";
import { RequestLog } from "./request-log.ts";
import { ShortRecoveries } from "./short-recoveries.ts";
import { describeSwitch } from "./switch-text.ts";

const SHORTEST_REPORTED_HOLD_MS = 2000;
const HINT_FROM_MS = 10_000;
const LONG_WAIT_MS = 60_000;
/** A recovery that has waited less gets no line of its own. */
const NOTABLE_RECOVERY_MS = 10_000;
/** A wait that ends within this of what the transcript says already is not recorded again. */
const RECORDED_WAIT_TOLERANCE_MS = 3000;

/** How a request's trying ends. One that is `unfinished` leaves no entry, as if the process had been killed. */
export type Closing = BurstEntry["outcome"] | "unfinished";

interface Host {
	id: string;
	pi: ExtensionAPI;
	settings: Settings;
	output: Output;
	debug(line: () => string): void;
}

interface Names {
	provider(id: string): string;
	model(name: string): Model<Api> | undefined;
	hasAnswered(provider: string): boolean;
}

interface Subject {
	purpose: "turn" | "summary";
	/** The one that is under way. */
	request(): RequestState;
}

/** Tells the user, the transcript, the alert command and other extensions what happens to a request. */
export class Journal {
	readonly #host: Host;
	readonly #names: Names;
	readonly #alerts: Alerts;
	readonly #subject: Subject;
	#shortRecoveries = new ShortRecoveries();

	constructor(host: Host, names: Names, alerts: Alerts, subject: Subject) {
		this.#host = host;
		this.#names = names;
		this.#alerts = alerts;
		this.#subject = subject;
	}

	get #log(): RequestLog {
		return this.#subject.request().log.stateOf(RequestLog);
	}

	/** Records a failure and what is to be done. */
	record(incident: Incident, step: StepAfterFailure, isDiagnosis = false): void {
		const { pi, output, settings } = this.#host;
		const { target, failure, error, endedAtMs } = incident;
		const log = this.#log;
		const repair = step.action === "retry" ? step.repair : undefined;
		// The failure is recorded with the decision that follows its diagnosis.
		if (!isDiagnosis) log.add(incident);

		const label = oneLine(`${this.#names.provider(target.provider)} ${causeOf(failure)} — ${nextStep(step)}`);
		const [model, { account }, { rule, status, waitMs }] = [nameOf(target), target, failure];
		const resetAtMs = waitMs && endedAtMs + waitMs;
		const entry: AttemptEntry = {
			version: 1,
			label,
			model,
			class: failure.class,
			rule,
			action: step.action,
			error,
			status,
			resetAtMs,
			nextAtMs: "atMs" in step ? step.atMs : undefined,
			account,
			repair,
		};
		if (!isDiagnosis) pi.appendEntry("resilience.attempt", entry);
		publish(this.#host, "decision", { model, account, failure, error, decision: step });
		this.#host.debug(
			() => `decision for ${labelOf(target)}, ${failure.class} by rule ${rule}: ${describeStep(step, endedAtMs)}`,
		);

		log.delay = {
			label,
			cause: causeOf(failure),
			untilMs: "atMs" in step ? step.atMs : endedAtMs,
			showsClock: failure.class === "quota",
		};
		log.recordedUntilMs = log.delay.untilMs;
		if (repair && !isDiagnosis) log.repairs.push(`Tried for ${model}: ${step.reason}.`);
		// A repair is said once a reply has proved it.
		const isNews = !repair || (isDiagnosis && !log.announced.has(label));
		log.announced.add(label);
		if (settings.retry.notify && isNews && (step.action === "retry" || log.delay.untilMs > endedAtMs))
			output.progress(countdown(log.delay, endedAtMs));
	}

	/** Said once a good reply has proved them. */
	noteRepairs(target: Target, repairs: readonly { description: string; advice?: string }[]): void {
		if (repairs.length === 0) return;
		const advice = repairs.flatMap((repair) => (repair.advice ? `${LASTING_FIX} ${repair.advice}` : []));
		const line = `Repaired for ${nameOf(target)}: ${repairs.map(({ description }) => description).join("; ")}.`;
		this.note("repair", target, line, advice);
	}

	/** One line on the screen, in the transcript and in the report. */
	note(kind: NoteEntry["kind"], target: Target, line: string, details: string[] = []): void {
		const { pi, output, settings } = this.#host;
		const isQuiet = !settings[kind === "switch" ? "fallback" : "retry"].notify || undefined;
		const entry: NoteEntry = {
			version: 1,
			kind,
			model: nameOf(target),
			line: oneLine(line),
			details: details.map(oneLine),
			isQuiet,
		};
		pi.appendEntry("resilience.note", entry);
		this.#host.debug(() => [entry.line, ...entry.details].join(" "));
		this.#log.isTold ||= !isQuiet;
		if (!isQuiet) output.beside([entry.line, ...entry.details].join(" "));
	}

	/** For a delay that no failure has called for. */
	labelDelay(delay: Countdown): void {
		this.#log.delay = delay;
	}

	/** The words for a wait. One that no failure has announced gets a line, so that no wait is silent. */
	countdownFor(target: Target, { cause, untilMs }: Wait, hasChain: boolean): Countdown {
		const log = this.#log;
		const nowMs = Date.now();
		const expectedMs = log.totalWaitedMs + untilMs - nowMs;
		const isQueue = cause === "pace" || cause === "concurrency";
		const words = wordsForWait(cause, this.#names.provider(target.provider), log.delay);
		const isTurn = this.#subject.purpose === "turn";
		const hint =
			isTurn && !hasChain && expectedMs > HINT_FROM_MS ? "/fallback next goes on with another model" : undefined;
		const wait = { ...words, label: oneLine(isTurn ? words.label : `Summary: ${words.label}`), untilMs, hint };
		if (cause !== "delay" && expectedMs >= SHORTEST_REPORTED_HOLD_MS && !log.announced.has(words.label)) {
			log.announced.add(words.label);
			if (this.#host.settings.retry.notify) this.#host.output.progress(countdown(wait, nowMs));
		}
		if (!isQueue && untilMs - Math.max(nowMs, log.recordedUntilMs) > RECORDED_WAIT_TOLERANCE_MS)
			this.#recordWait(log, nameOf(target), untilMs);
		if (expectedMs >= LONG_WAIT_MS && !log.hadLongWait && !isQueue) {
			log.hadLongWait = true;
			this.#alerts.send("long_wait", nameOf(target), countdown(wait, nowMs));
		}
		return wait;
	}

	/** Lets the report say when a sleeping job wakes. */
	#recordWait(log: RequestLog, model: string, untilMs: number): void {
		log.recordedUntilMs = untilMs;
		this.#host.pi.appendEntry("resilience.wait", { version: 1, model, untilMs });
	}

	addWait(target: Target, waitedMs: number): void {
		this.#log.waitedMs[nameOf(target)] = (this.#log.waitedMs[nameOf(target)] ?? 0) + waitedMs;
	}

	/** What the target that a switch leaves has failed with. */
	causeOf(from: Target, step: Switch): Failure["class"] | undefined {
		return step.cause ?? this.#log.latestOn(from)?.failure.class;
	}

	/** Targets that all fail take turns; each is announced once for a request, and the footer follows the rest. */
	announceSwitch(from: Target, to: Target, step: Switch, primary: string): void {
		const { announced } = this.#log;
		if (announced.has(keyOf(to)) || keyOf(from) === keyOf(to)) return;
		announced.add(keyOf(to));
		const said = step.cause ? undefined : this.#log.latestOn(from)?.error;
		const isPriced = step.model !== primary && step.model !== nameOf(from);
		const { line, details } = describeSwitch(step, {
			from,
			cause: this.causeOf(from, step),
			said,
			cost: isPriced ? this.#names.model(step.model)?.cost : undefined,
			isSummary: this.#subject.purpose === "summary",
		});
		this.note("switch", to, line, details);
		if (!step.isReturn) this.#alerts.send("switched", step.model, oneLine([line, ...details].join(" ")));
	}

	/** The lines of the final error. The last is the next step. */
	explainStop(step: Stop, target: Target, { hasChain, isInTui }: Pick<Outlook, "hasChain" | "isInTui">): string[] {
		const log = this.#log;
		const nowMs = Date.now();
		const held: Failure = { class: "rate_limit", rule: "stated-wait", reason: step.reason };
		const { failure, error, target: failed } = log.latest ?? { failure: held, error: "", target };
		const cause = log.latest ? causeInWords(failure, this.#names.provider(failed.provider)) : "No request was sent.";
		log.latest ??= { failure, error, target, sentAtMs: nowMs, endedAtMs: nowMs };
		const { tried } = log;
		const known = step.reopening ? [step.reopening] : [];
		const [reset] = [...log.resets(nowMs), ...known].filter(({ atMs }) => atMs > nowMs).sort((a, b) => a.atMs - b.atMs);
		const baseUrl = this.#names.hasAnswered(failed.provider) ? undefined : this.#names.model(nameOf(failed))?.baseUrl;
		const url = baseUrl && withoutCredentials(baseUrl.replace(/\?.*/, ""), []);
		const lines = [
			cause,
			messageIn(error),
			log.latest.explanation ?? "",
			oneLine(
				`Stopped: ${step.reason}.${tried.length > 0 ? ` Tried ${tried.join(", ")}.` : ""}${describeSkips(step.skipped)}`,
			),
			oneLine(nextStepInWords(failure, { reset, url, hasChain, isInTui }, nowMs)),
		].filter(Boolean);
		log.explanation = lines.join(" ");
		return lines;
	}

	/** Sums up a request that is over. */
	close(request: RequestState, outcome: Closing, answeredBy?: Target): void {
		const log = request.log.stateOf(RequestLog);
		if (outcome === "unfinished") return;
		const [heldModel] = Object.keys(log.waitedMs);
		// With no failure there is no other entry to say that the wait was cut short.
		if (!log.firstFailed && heldModel && log.recordedUntilMs > Date.now()) this.#recordWait(log, heldModel, Date.now());
		if (!log.latest && !log.hadLongWait) return;
		const summary = log.summary(outcome, answeredBy, this.#names.provider);
		if (answeredBy && log.hadLongWait) this.#alerts.send("recovered", nameOf(answeredBy), summary);
		if (outcome === "gave_up" && log.latest && this.#subject.purpose === "turn") {
			this.#alerts.send("gave_up", nameOf(log.latest.target), log.explanation ?? summary);
		}
		if (!log.firstFailed || !log.latest) return;
		const ending = {
			outcome,
			model: nameOf(log.firstFailed),
			cause: log.latest.failure.class,
			answeredBy: answeredBy && placeOf(answeredBy),
			resetAtMs: log.resets(Date.now())[0]?.atMs,
		};
		const entry: BurstEntry = {
			version: 1,
			...ending,
			waitedMs: log.waitedMs,
			line: this.#lineFor(log, outcome, summary),
			details: log.details,
			repairs: log.repairs.length > 0 ? log.repairs : undefined,
		};
		this.#host.pi.appendEntry("resilience.burst", entry);
		publish(this.#host, "settled", { ...ending, waitedMs: log.totalWaitedMs });
	}

	/** Gives the short recoveries of a prompt their one line. */
	onSettled(): void {
		const recap = this.#shortRecoveries.recap();
		this.#shortRecoveries = new ShortRecoveries();
		if (recap) this.#host.pi.appendEntry("resilience.recap", { version: 1, ...recap });
	}

	/** There is none where a note or the final error has told of the failure, or the line at the prompt's end will. */
	#lineFor(log: RequestLog, outcome: Closing, summary: string): string | undefined {
		if (!this.#host.settings.retry.notify || log.isTold || outcome === "gave_up") return undefined;
		const isShort = outcome === "recovered" && log.totalWaitedMs < NOTABLE_RECOVERY_MS;
		if (!isShort || this.#subject.purpose !== "turn") return `↻ ${summary}`;
		this.#shortRecoveries.add(log, summary, this.#names.provider);
		return undefined;
	}
}
