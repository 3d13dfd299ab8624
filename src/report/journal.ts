import type { Api, Model } from "@earendil-works/pi-ai";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { Settings } from "../config/settings.ts";
import { DIAGNOSIS } from "../core/episode.ts";
import type { Failure } from "../core/failure/failure.ts";
import { withoutCredentials } from "../core/failure/redact.ts";
import type { Incident } from "../core/incident.ts";
import { labelOf } from "../core/policy/candidates.ts";
import { REOPENED, type StepAfterFailure, type Stop, type Switch, type Wait } from "../core/step.ts";
import { keyOf, nameOf, type Target } from "../core/target.ts";
import type { Alerts } from "./alerts.ts";
import type { AttemptEntry, BurstEntry, NoteEntry } from "./entries.ts";
import { placeOf, publish } from "./events.ts";
import { causeInWords, messageIn, nextStepInWords } from "./giving-up.ts";
import { type Output, oneLine } from "./output.ts";
import { CAUSES, type Countdown, causeOf, countdown, describeSkips, describeStep, nextStep, price } from "./phrases.ts";
import { RequestLog } from "./request-log.ts";

const MAX_QUOTED_CHARS = 200;
/** A longer one would not fit its line. */
const MAX_REASON_CHARS = 40;
const SHORTEST_REPORTED_HOLD_MS = 2000;
const LONG_WAIT_MS = 60_000;

/** How a request's trying ends. One that is `unfinished` leaves no burst, as if the process had been killed. */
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

/** Tells the user, the transcript, the alert command and other extensions what happens to a request. */
export class Journal {
	readonly #host: Host;
	readonly #names: Names;
	readonly #alerts: Alerts;
	readonly #kind: "turn" | "summary";
	#story = new RequestLog();

	constructor(host: Host, names: Names, alerts: Alerts, kind: "turn" | "summary") {
		this.#host = host;
		this.#names = names;
		this.#alerts = alerts;
		this.#kind = kind;
	}

	/** Records a failure and what is to be done. */
	record(incident: Incident, step: StepAfterFailure): void {
		const { pi, output, settings } = this.#host;
		const { target, failure, error, endedAtMs } = incident;
		const story = this.#story;
		const repair = step.action === "retry" ? step.repair : undefined;
		// The failure is recorded with the decision that follows its diagnosis.
		const isLooking = repair === DIAGNOSIS.name;
		if (!isLooking) story.add(incident);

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
		if (!isLooking) pi.appendEntry("resilience.attempt", entry);
		publish(this.#host, "decision", { model, account, failure, error, decision: step });
		this.#host.debug(
			() => `decision for ${labelOf(target)}, ${failure.class} by rule ${rule}: ${describeStep(step, endedAtMs)}`,
		);

		story.delay = { label, untilMs: "atMs" in step ? step.atMs : endedAtMs, showsClock: failure.class === "quota" };
		if (repair && !isLooking) story.repairs.push(`Tried for ${model}: ${step.reason}.`);
		// A repair is said once a reply has proved it.
		const isNews = !repair || (isLooking && !story.announced.has(label));
		story.announced.add(label);
		if (settings.retry.notify && isNews && (step.action === "retry" || story.delay.untilMs > endedAtMs))
			output.progress(countdown(story.delay, endedAtMs));
	}

	describeProbe(target: Target, number: number): string {
		return oneLine(`Asking ${this.#names.provider(target.provider)} what it rejects — test ${number}`);
	}

	/** Said once a good reply has proved them. */
	announceCures(target: Target, cures: readonly { description: string; advice?: string }[]): void {
		if (cures.length === 0) return;
		const advice = cures.flatMap((cure) => (cure.advice ? `For good: ${cure.advice}` : []));
		const line = `Repaired for ${nameOf(target)}: ${cures.map(({ description }) => description).join("; ")}.`;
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
		this.#story.isTold ||= !isQuiet;
		if (!isQuiet) output.beside([entry.line, ...entry.details].join(" "));
	}

	/** For a delay that no failure has called for. */
	labelDelay(delay: Countdown): void {
		this.#story.delay = delay;
	}

	/** The words for a wait. One that no failure has announced gets a line, so that no wait is silent. */
	countdownFor(target: Target, { cause, untilMs }: Wait): Countdown {
		const story = this.#story;
		const provider = this.#names.provider(target.provider);
		const labels: Record<string, string | undefined> = {
			delay: story.delay?.label ?? `${provider} — sending`,
			pace: `Pacing ${provider} — next request`,
			concurrency: `${provider} is busy with your other requests`,
		};
		const label = labels[cause] ?? `${provider} ${CAUSES[cause as Failure["class"]]} — sending`;
		const showsClock = cause === "delay" ? story.delay?.showsClock : cause === "quota";
		const wait = { label: oneLine(this.#kind === "summary" ? `Summary: ${label}` : label), untilMs, showsClock };
		const nowMs = Date.now();
		const expectedMs = story.totalWaitedMs + untilMs - nowMs;
		if (cause !== "delay" && expectedMs >= SHORTEST_REPORTED_HOLD_MS && !story.announced.has(label)) {
			story.announced.add(label);
			if (this.#host.settings.retry.notify) this.#host.output.progress(countdown(wait, nowMs));
		}
		if (expectedMs >= LONG_WAIT_MS && !story.hadLongWait && cause !== "pace" && cause !== "concurrency") {
			story.hadLongWait = true;
			this.#alerts.send("long_wait", nameOf(target), countdown(wait, nowMs));
		}
		return wait;
	}

	addWait(target: Target, waitedMs: number): void {
		this.#story.waitedMs[nameOf(target)] = (this.#story.waitedMs[nameOf(target)] ?? 0) + waitedMs;
	}

	/** What the target that a switch leaves has failed with. */
	causeOf(from: Target, step: Switch): Failure["class"] | undefined {
		return step.cause ?? this.#story.latestOn(from)?.failure.class;
	}

	/** Targets that all fail take turns; each is announced once for a request, and the footer follows the rest. */
	announceSwitch(from: Target, to: Target, step: Switch, primary: string): void {
		const { announced } = this.#story;
		if (announced.has(keyOf(to)) || keyOf(from) === keyOf(to)) return;
		announced.add(keyOf(to));
		const isReturn = step.reason === REOPENED;
		const incident = step.cause ? undefined : this.#story.latestOn(from);
		const cause = this.causeOf(from, step);
		const isBrief = step.reason.length <= MAX_REASON_CHARS;
		const why = cause
			? `${CAUSES[cause]} on ${labelOf(from)}`
			: isBrief
				? step.reason
				: `${labelOf(from)} cannot be used`;
		const line = isReturn
			? `Back on ${labelOf(to)} from ${labelOf(from)}.`
			: `Switched ${this.#kind === "summary" ? "the summary " : ""}to ${labelOf(to)}: ${why}.`;
		const said = incident && messageIn(incident.error, MAX_QUOTED_CHARS);
		const isPriced = step.model !== primary && step.model !== nameOf(from);
		const cost = isPriced ? this.#names.model(step.model)?.cost : undefined;
		const details = [
			said ? `It said: ${said.replace(/(?<![.…!?])$/, ".")}` : "",
			cause || isBrief || isReturn ? "" : `Reason: ${step.reason}.`,
			step.cause && !isReturn ? "It is still cooling down." : "",
			cost ? `Price: ${price(cost)}.` : "",
			step.drawback ? `${labelOf(to)} ${step.drawback}, but nothing else is left.` : "",
			describeSkips(step.skipped),
		].filter(Boolean);
		this.note("switch", to, line, details);
		if (!isReturn) this.#alerts.send("switched", step.model, oneLine([line, ...details].join(" ")));
	}

	/** The lines of the final error. The last is the next step. */
	explainStop(step: Stop, target: Target, hasChain: boolean): string[] {
		const story = this.#story;
		const nowMs = Date.now();
		const held: Failure = { class: "rate_limit", rule: "stated-wait", reason: step.reason };
		const { failure, error, target: failed } = story.latest ?? { failure: held, error: "", target };
		const cause = story.latest ? causeInWords(failure, this.#names.provider(failed.provider)) : "No request was sent.";
		story.latest ??= { failure, error, target, sentAtMs: nowMs, endedAtMs: nowMs };
		const { tried } = story;
		const known = step.reopening ? [step.reopening] : [];
		const [reset] = [...story.resets(nowMs), ...known]
			.filter(({ atMs }) => atMs > nowMs)
			.sort((a, b) => a.atMs - b.atMs);
		const baseUrl = this.#names.hasAnswered(failed.provider) ? undefined : this.#names.model(nameOf(failed))?.baseUrl;
		const url = baseUrl && withoutCredentials(baseUrl.replace(/\?.*/, ""), []);
		const lines = [
			cause,
			messageIn(error),
			story.latest.verdict ?? "",
			oneLine(
				`Stopped: ${step.reason}.${tried.length > 0 ? ` Tried ${tried.join(", ")}.` : ""}${describeSkips(step.skipped)}`,
			),
			oneLine(nextStepInWords(failure, { reset, url, hasChain }, nowMs)),
		].filter(Boolean);
		story.explanation = lines.join(" ");
		return lines;
	}

	/** Ends the story. It gets a line if anything failed that no note and no final error has told of. */
	close(outcome: Closing, answeredBy?: Target): void {
		const story = this.#story;
		this.#story = new RequestLog();
		if (outcome === "unfinished" || !(story.latest || story.hadLongWait)) return;
		const summary = story.summary(outcome, answeredBy, this.#names.provider);
		if (answeredBy && story.hadLongWait) this.#alerts.send("recovered", nameOf(answeredBy), summary);
		if (outcome === "gave_up" && story.latest && this.#kind === "turn") {
			this.#alerts.send("gave_up", nameOf(story.latest.target), story.explanation ?? summary);
		}
		if (!story.firstFailed || !story.latest) return;
		const ending = {
			outcome,
			model: nameOf(story.firstFailed),
			cause: story.latest.failure.class,
			answeredBy: answeredBy && placeOf(answeredBy),
			resetAtMs: story.resets(Date.now())[0]?.atMs,
		};
		const isNews = !story.isTold && outcome !== "gave_up";
		const entry: BurstEntry = {
			version: 1,
			...ending,
			waitedMs: story.waitedMs,
			line: this.#host.settings.retry.notify && isNews ? `↻ ${summary}` : undefined,
			details: story.details,
			repairs: story.repairs.length > 0 ? story.repairs : undefined,
		};
		this.#host.pi.appendEntry("resilience.burst", entry);
		publish(this.#host, "settled", { ...ending, waitedMs: story.totalWaitedMs });
	}
}
