import { fullName, isGlob } from "../core/chain.ts";
import { cooldownOf } from "../core/circuit-breaker.ts";
import type { Candidate } from "../core/policy/candidates.ts";
import { accountKeyOf, DEFAULT_ACCOUNT, nameOf } from "../core/target.ts";
import type { Services } from "../pi/services.ts";
import { describeHealth, localTime, plural } from "../report/phrases.ts";

/** A primary or a chain entry, as the status and the menu show it. */
export interface HealthRow {
	/** As it is written, and the model that it names. */
	entry: string;
	name: string;
	state: string;
	level: "success" | "warning" | "error";
	/** A line for each account, where there is more than one. */
	accounts: string[];
}

export type HealthView = (primary: string, entries: readonly string[]) => HealthRow[];

/** Looks at the store once, so that the menu can draw without waiting. The first row is the primary's. */
export async function chainHealth({ models, turn, credentials, ports }: Services): Promise<HealthView> {
	credentials.lookAgain();
	const inForce = await turn.dispatcher.candidates();
	const health = ports.store.latest;

	function withHealth(candidate: Candidate): Candidate {
		const known = inForce.find(
			({ target }) => nameOf(target) === nameOf(candidate.target) && target.account === candidate.target.account,
		);
		return {
			...candidate,
			cooldown: known ? known.cooldown : cooldownOf(health, candidate.target, Date.now()),
		};
	}

	function accountLine(candidate: Candidate, isInUse: boolean): string {
		const window = health.planWindows[accountKeyOf(candidate.target)];
		const usage = window
			? `; ${window.usedPercent}% of the plan window used, resets at ${localTime(window.resetAtMs, Date.now())}`
			: "";
		return `account ${candidate.target.account ?? DEFAULT_ACCOUNT}${isInUse ? ", in use" : ""}: ${describeHealth(candidate, Date.now())}${usage}`;
	}

	return (primary, entries) =>
		[primary, ...entries].map((entry) => {
			const names = models.catalog.resolve(entry, primary).map(({ model }) => fullName(model));
			const own = models
				.candidates(primary, [entry])
				.filter(({ target }) => names.includes(nameOf(target)))
				.map(withHealth);
			const best = own.find(({ unusable, cooldown }) => !unusable && !cooldown) ?? own[0];
			if (!best) return { entry, name: entry, state: "unknown model", level: "error", accounts: [] };
			const state = `${isGlob(entry) ? `${plural(names.length, "model")}, ` : ""}${describeHealth(best, Date.now())}`;
			const accounts =
				own.length > 1 && names.length === 1 ? own.map((one, index) => accountLine(one, index === 0)) : [];
			return { entry, name: isGlob(entry) ? entry : nameOf(best.target), state, level: levelOf(best), accounts };
		});
}

function levelOf({ unusable, cooldown }: Candidate): HealthRow["level"] {
	if (unusable) return "error";
	return cooldown ? "warning" : "success";
}
