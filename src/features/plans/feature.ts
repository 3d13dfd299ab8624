import { LONGEST_THROTTLE_MS } from "../../core/failure/failure.ts";
import { fullestWindow } from "../../core/failure/rate-headers.ts";
import { withRow } from "../../core/health/state.ts";
import type { Incident } from "../../core/incident.ts";
import type { Decision } from "../../core/policy/decide.ts";
import type { Limits } from "../../core/policy/limits.ts";
import type { Remedy } from "../../core/ports.ts";
import { accountKeyOf } from "../../core/target.ts";
import type { Ended } from "../../pi/attempt/attempt.ts";
import type { Exchange, Feature } from "../../pi/feature.ts";
import type { Services } from "../../pi/services.ts";

/** Plans' short windows last five hours. */
const LONGEST_RESET_WAIT_MS = 6 * 3_600_000;

/** Follows how much of a subscription's window is used, and waits for its reset in the TUI. */
export class PlansFeature implements Feature {
	readonly remedy: Remedy<Exchange> = { onDecision: (incident, decision) => this.#onDecision(incident, decision) };
	readonly #services: Services;
	#hasWaitedInPrompt = false;

	constructor(services: Services) {
		this.#services = services;
	}

	/** Somebody who is at the terminal can cancel a long wait, and a script cannot. */
	reviseLimits(limits: Limits): Limits {
		const isAttended = this.#services.session.ctx.mode === "tui" && this.#services.session.subagentName === undefined;
		const mayWait = isAttended && limits.quotaGraceMs > 0 && !this.#hasWaitedInPrompt;
		return mayWait ? { ...limits, quotaGraceMs: LONGEST_RESET_WAIT_MS } : limits;
	}

	onPrompt(): void {
		this.#hasWaitedInPrompt = false;
	}

	async onAttemptEnd({ attempt: { target, evidence }, endedAtMs }: Ended): Promise<void> {
		const { session, ports } = this.#services;
		const window = fullestWindow(evidence.headers, endedAtMs);
		// Only a choice of accounts, or a plan that now costs money, is worth a write for every reply.
		if (!window || !(session.settings.accounts[target.provider] || window.usedPercent >= 100)) return;
		await ports.store.report((health) =>
			withRow(health, "planWindows", accountKeyOf(target), { ...window, sinceMs: endedAtMs }),
		);
	}

	#onDecision({ failure, endedAtMs }: Incident, { step }: Decision): void {
		const waitMs = "atMs" in step ? step.atMs - endedAtMs : 0;
		const usualMs = failure.class === "quota" ? this.#services.session.limits().quotaGraceMs : LONGEST_THROTTLE_MS;
		this.#hasWaitedInPrompt ||= waitMs > usualMs;
	}
}
