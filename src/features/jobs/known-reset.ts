import { earliest, labelOf } from "../../core/policy/candidates.ts";
import { keyOf, type Target, targetOf } from "../../core/target.ts";
import type { Services } from "../../pi/services.ts";
import { dataOf } from "../../report/entries.ts";
import type { Countdown } from "../../report/phrases.ts";

/** The earliest reset that the failed run was told of, or that another run has shared. Throws if there is none. */
export async function earliestReset({ turn, session }: Services): Promise<{ target: Target; wait: Countdown }> {
	const branch = session.ctx.sessionManager.getBranch();
	const promptAt = branch.findLastIndex((entry) => entry.type === "message" && entry.message.role === "user");
	const attempts = branch.slice(promptAt + 1).flatMap((entry) => dataOf(entry, "resilience.attempt") ?? []);
	const resets = (await turn.dispatcher.candidates()).flatMap(({ target, unusable, cooldown }) => {
		const latest = attempts.findLast(({ model, account }) => keyOf(targetOf(model, account)) === keyOf(target));
		const untilMs = cooldown?.stated ? cooldown.untilMs : latest?.resetAtMs;
		return untilMs && !unusable ? { target, untilMs } : [];
	});
	const reset = earliest(resets, ({ untilMs }) => untilMs);
	if (!reset) throw new Error("No provider has stated a reset to wait for. /retry now resumes at once.");
	const label = `Waiting for ${labelOf(reset.target)} to reset — resuming`;
	return { target: reset.target, wait: { label, untilMs: reset.untilMs, showsClock: true } };
}
