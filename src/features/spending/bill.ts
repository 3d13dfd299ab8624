// What one attempt has cost. Usage comes last, so a reply that breaks off has little of it, and is paid for all the same.

import type { Usage } from "@earendil-works/pi-ai";
import { tokensAtMost } from "../../core/tokens.ts";
import type { Attempt, Ended } from "../../pi/attempt/attempt.ts";
import type { PiModel } from "../../pi/attempt/wrapper.ts";
import { isFree } from "../../report/phrases.ts";
import { calculateCost } from "../../sdk.ts";

/** Dollars for a million tokens, where a router has not said what its choice cost. */
const DEAR = { input: 15, output: 75, cacheRead: 1.5, cacheWrite: 18.75 };
/** An image or a signature costs about the same whatever its bytes. */
const ENCODED_CHARS = 4000;

export interface Bill {
	usd: number;
	isEstimate: boolean;
}

/** It is listed at 0 because its price is that of whichever model it picks. */
export function isRouter(model: PiModel): boolean {
	return (
		model.api === "pi-virtual" || (/openrouter/.test(model.provider + model.baseUrl) && !/(?::|\/)free$/.test(model.id))
	);
}

/** `model` is the one that replied. */
export function billOf({ attempt, reply }: Pick<Ended, "attempt" | "reply">, model: PiModel | undefined): Bill {
	const { evidence } = attempt;
	const { usage, content, stopReason } = reply;
	const reportedUsd = usage.cost.totalFromProvider ? usage.cost.total : believed(evidence.reportedUsd, model);
	if (reportedUsd !== undefined || !model) return { usd: reportedUsd ?? usage.cost.total, isEstimate: false };

	const isBroken = stopReason === "error" || stopReason === "aborted";
	const isUnpriced = isRouter(model) && isFree(model.cost);
	const isCounted = hasInput(usage) && !isBroken && (usage.output > 0 || content.length === 0);
	const isListedRight = isBroken ? !hasBegunWork({ attempt, reply }) : isCounted && !isUnpriced;
	if (isListedRight) return { usd: usage.cost.total, isEstimate: false };

	const input = hasInput(usage) ? usage.input : estimatedInput(attempt);
	const output = Math.max(usage.output, isCounted ? 0 : tokensAtMost(textOf(content)));
	const priced = isUnpriced ? { ...model, cost: DEAR } : model;
	return { usd: calculateCost(priced, { ...usage, input, output, cost: { ...usage.cost } }).total, isEstimate: true };
}

function hasInput({ input, cacheRead, cacheWrite }: Usage): boolean {
	return input + cacheRead + cacheWrite > 0;
}

/** A rejection costs nothing. A request that the provider has started on, or that we have walked away from, does. */
function hasBegunWork({ attempt, reply }: Pick<Ended, "attempt" | "reply">): boolean {
	const { evidence, interruption, hasDeparted } = attempt;
	const isAbandoned =
		hasDeparted && !evidence.isRejected && (interruption !== undefined || reply.stopReason === "aborted");
	return hasInput(reply.usage) || reply.content.length > 0 || evidence.hasBegun || isAbandoned;
}

/** It errs on the high side, so that a limit holds. */
function estimatedInput(attempt: Attempt): number {
	const { counted, uncounted } = attempt.size();
	return Math.max(counted + 1.5 * uncounted, tokensAtMost(textOf(attempt.evidence.payload)));
}

/** LiteLLM reports 0 for a model that it has no price for. */
function believed(reportedUsd: number | undefined, model: PiModel | undefined): number | undefined {
	return reportedUsd === 0 && model && !isFree(model.cost) ? undefined : reportedUsd;
}

function textOf(part: unknown): string {
	const isEncoded = (value: unknown): boolean =>
		value instanceof Uint8Array ||
		(typeof value === "string" && value.length > ENCODED_CHARS && /^[\w+/=:;,]+$/.test(value) && /[A-Z]/.test(value));
	return JSON.stringify(part, function (this: Record<string, unknown>, key, value) {
		return isEncoded(this[key]) ? "x".repeat(1.5 * ENCODED_CHARS) : value;
	});
}
