// Which requests a plan pays for. pi's catalog gives a plan's models the API's list price, so the price does not tell.

import type { PlanWindow } from "../../core/failure/rate-headers.ts";
import type { Target } from "../../core/target.ts";
import type { PiModel } from "../../pi/attempt/wrapper.ts";
import type { Session } from "../../pi/session.ts";

/** Copilot bills each request once its allowance is used up. */
export const METERED_PLAN = "github-copilot";
/** These serve only plans, with a key, and bill nothing past them. `kimi-coding` and `opencode-go` can, so they are paid. */
const PLAN_ONLY = ["zai", "zai-coding-cn"];
/** pi calls this login a subscription, but Anthropic bills its use in other programs by the token. */
const BILLED_LOGIN = "anthropic";

export function hasPlan({ ctx, settings }: Session, { provider, account }: Target): boolean {
	if (PLAN_ONLY.includes(provider)) return true;
	if (provider === BILLED_LOGIN || !ctx.modelRegistry.getProvider(provider)?.auth.oauth?.isSubscription) return false;
	if (account !== undefined) return settings.accounts[provider]?.[account]?.login === true;
	return ctx.modelRegistry.isUsingOAuth({ provider } as PiModel);
}

/** Whether the plan is used up, and the provider goes on answering for money. */
export function isPastPlan({ provider }: Target, window: PlanWindow | undefined): boolean {
	return window !== undefined && window.usedPercent >= 100 && (provider === METERED_PLAN || window.hasCredits === true);
}

/** Radius says of each reply, and not before, whether the plan has paid for it. */
export function isMarkedAsPlan(headers: Record<string, string>): boolean {
	return headers["x-radius-credit-pool"] === "plan";
}
