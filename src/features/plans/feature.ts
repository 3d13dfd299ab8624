import { LONGEST_THROTTLE_MS } from "../../core/failure/failure.ts";
import type { PlanWindow } from "../../core/failure/rate-headers.ts";
import { fullestWindow } from "../../core/failure/rate-headers.ts";
import { withRow } from "../../core/health/state.ts";
import type { Incident } from "../../core/incident.ts";
import type { Candidate } from "../../core/policy/candidates.ts";
import type { Decision } from "../../core/policy/decide.ts";
import type { Limits } from "../../core/policy/limits.ts";
import type { Remedy } from "../../core/ports.ts";
import type { Target } from "../../core/target.ts";
import { accountKeyOf } from "../../core/target.ts";
import type { Ended } from "../../pi/attempt/attempt.ts";
import type { Exchange, Feature } from "../../pi/feature.ts";
import type { Services } from "../../pi/services.ts";
import { localTime } from "../../report/phrases.ts";
import { isInReserve, Reserve } from "./reserve.ts";

/** Plans' short windows last five hours. */
const LONGEST_RESET_WAIT_MS = 6 * 3_600_000;

const NOTABLE_PERCENT = 90;

/** Follows how much of a subscription's window is used, keeps a reserve of it, and waits for its reset in the TUI. */
export class PlansFeature implements Feature {
	readonly remedy: Remedy<Exchange> = { onDecision: (incident, decision) => this.#onDecision(incident, decision) };
	readonly #services: Services;
	readonly #reserve = new Reserve();
	/** By `accountKeyOf`: the reset of the window that the user has been told is running out. */
	readonly #toldUntilMs = new Map<string, number>();
	#hasWaitedInPrompt = false;

	constructor(services: Services) {
		this.#services = services;
	}

	reviseLimits(limits: Limits): Limits {
		return this.#hasWaitedInPrompt ? limits : this.atPromptStart(limits);
	}

	/** Somebody who is at the terminal can cancel a long wait, and a script cannot. */
	atPromptStart(limits: Limits): Limits {
		const { ctx, subagentName } = this.#services.session;
		const mayWait = ctx.mode === "tui" && subagentName === undefined && limits.quotaGraceMs > 0;
		return mayWait ? { ...limits, quotaGraceMs: LONGEST_RESET_WAIT_MS } : limits;
	}

	revise(candidate: Candidate): Candidate {
		const { session, ports, accounts } = this.#services;
		const { reservePercent } = session.settings.quota;
		if (reservePercent === 0) return candidate;
		const window = ports.store.latest.planWindows[accountKeyOf(candidate.target)];
		const isReached = isInReserve(window, reservePercent, Date.now());
		return this.#reserve.revise(candidate, accounts.targetFor(session.modelName), isReached);
	}

	onPrompt(): void {
		this.#hasWaitedInPrompt = false;
	}

	async onAttemptEnd({ attempt: { target, evidence }, endedAtMs }: Ended): Promise<void> {
		const { session, ports } = this.#services;
		const window = fullestWindow(evidence.headers, endedAtMs);
		if (!window) return;
		// A rejection has words of its own.
		if (window.usedPercent >= NOTABLE_PERCENT && !evidence.isRejected) this.#tellOnce(target, window, endedAtMs);
		const key = accountKeyOf(target);
		// A write for every reply is worth it only where a choice of account, or money, depends on the row.
		const matters =
			key in ports.store.latest.planWindows ||
			session.settings.accounts[target.provider] ||
			window.usedPercent >= 100 ||
			isInReserve(window, session.settings.quota.reservePercent, endedAtMs);
		if (matters)
			await ports.store.report((health) => withRow(health, "planWindows", key, { ...window, sinceMs: endedAtMs }));
	}

	#tellOnce(target: Target, { usedPercent, resetAtMs }: PlanWindow, nowMs: number): void {
		const { session, models } = this.#services;
		if (!session.settings.retry.notify || Number(this.#toldUntilMs.get(accountKeyOf(target))) > nowMs) return;
		this.#toldUntilMs.set(accountKeyOf(target), resetAtMs);
		const plan = `${models.providerName(target.provider)}${target.account ? ` (account ${target.account})` : ""}`;
		session.output.notice(`${plan}: ${usedPercent}% of the plan is used. It resets at ${localTime(resetAtMs, nowMs)}.`);
	}

	#onDecision({ failure, endedAtMs }: Incident, { step }: Decision): void {
		const waitMs = "atMs" in step ? step.atMs - endedAtMs : 0;
		const usualMs = failure.class === "quota" ? this.#services.session.limits().quotaGraceMs : LONGEST_THROTTLE_MS;
		this.#hasWaitedInPrompt ||= waitMs > usualMs;
	}
}
