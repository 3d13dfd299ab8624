// `/fallback next`. With no chain, the TUI asks which model to go on with.

import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import type { Failure } from "../core/failure/failure.ts";
import { alternatives, firstHealthy } from "../core/policy/candidates.ts";
import { policyInput } from "../core/policy-input.ts";
import { RequestState } from "../core/request-state.ts";
import type { Target } from "../core/target.ts";
import { nameOf } from "../core/target.ts";
import { JobsFeature } from "../features/jobs/feature.ts";
import type { Services } from "../pi/services.ts";
import { workLeft } from "../pi/transcript/resume.ts";
import { chooseFallback, modelsToOffer } from "../ui/choose-fallback.ts";

const LEFT_BY_USER: Failure = { class: "stalled", trait: "slow", rule: "left-by-user", reason: "you left the model" };
const NO_OTHER = "There is no other model to go to. Add one with /fallback add, or choose one with /model.";

export async function next(
	services: Services,
	_argument: string,
	ctx: ExtensionCommandContext,
): Promise<string | undefined> {
	const { session, turn, waiter } = services;
	if (ctx.isIdle() && !waiter.status && !workLeft(ctx))
		return "No request is under way or waiting, and no run has stopped.";
	if (!(await otherTarget(services))) {
		const choices = ctx.mode === "tui" && session.fallbackEnabled ? await modelsToOffer(services) : [];
		if (choices.length === 0) return NO_OTHER;
		if (!(await chooseFallback(services, choices))) return undefined;
	}
	// The run may have gone on, or stopped, while the user chose.
	if (waiter.status) {
		if (!(await turn.dispatcher.recovery.leave())) return "No other model is ready. /fallback status shows why.";
		waiter.wake();
	} else if (ctx.isIdle()) {
		return resumeElsewhere(services, ctx);
	} else {
		turn.outgoing.attempt?.interrupt({ kind: "failure", failure: LEFT_BY_USER });
	}
	return undefined;
}

/** The first other model of the chain that is ready, or else the first that may be asked at all. */
async function otherTarget({ session, turn }: Services): Promise<Target | undefined> {
	const input = await policyInput(turn.dispatcher.ports, new RequestState(), true);
	const others = alternatives(input).filter(({ target }) => nameOf(target) !== session.modelName);
	return (firstHealthy(others, {}) ?? others[0])?.target;
}

async function resumeElsewhere(services: Services, ctx: ExtensionCommandContext): Promise<string | undefined> {
	if (!workLeft(ctx)) return "The run has finished meanwhile.";
	const target = await otherTarget(services);
	if (!target || !(await services.selection.switchTo(target, { reason: "you left it" }, true))) return NO_OTHER;
	return services.features.find(JobsFeature).resume(ctx, false);
}
