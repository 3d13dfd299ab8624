// What one attempt has cost. Usage comes last, so a reply that breaks off has little of it, and is paid for all the same.
import { tokensAtMost } from "../../core/tokens.ts";
import type { Ended } from "../../pi/attempt/attempt.ts";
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
	const { evidence, interruption } = attempt;
	const { usage, content, stopReason } = reply;
	const reportedUsd = usage.cost.totalFromProvider ? usage.cost.total : evidence.reportedUsd;
	if (reportedUsd !== undefined || !model) return { usd: reportedUsd ?? usage.cost.total, isEstimate: false };

	const isBroken = stopReason === "error" || stopReason === "aborted";
	const hasInput = usage.input + usage.cacheRead + usage.cacheWrite > 0;
	const isAbandoned =
		attempt.hasDeparted && !evidence.isRejected && (interruption !== undefined || stopReason === "aborted");
	const isBilled = !isBroken || hasInput || content.length > 0 || evidence.hasBegun || isAbandoned;
	const isUnpriced = isRouter(model) && isFree(model.cost);
	const isCounted = hasInput && !isBroken && (usage.output > 0 || content.length === 0);
	if (!isBilled || (isCounted && !isUnpriced)) return { usd: usage.cost.total, isEstimate: false };

	const { counted, uncounted } = hasInput ? { counted: 0, uncounted: 0 } : attempt.size();
	const input = hasInput ? usage.input : Math.max(counted + 1.5 * uncounted, tokensAtMost(textOf(evidence.payload)));
	const output = Math.max(usage.output, isCounted ? 0 : tokensAtMost(textOf(content)));
	const cost = calculateCost(isUnpriced ? { ...model, cost: DEAR } : model, {
		...usage,
		input,
		output,
		cost: { ...usage.cost },
	});
	return { usd: cost.total, isEstimate: true };
}

function textOf(part: unknown): string {
	const isEncoded = (value: unknown): boolean =>
		value instanceof Uint8Array ||
		(typeof value === "string" && value.length > ENCODED_CHARS && /^[\w+/=:;,]+$/.test(value) && /[A-Z]/.test(value));
	return JSON.stringify(part, function (this: Record<string, unknown>, key, value) {
		return isEncoded(this[key]) ? "x".repeat(1.5 * ENCODED_CHARS) : value;
	});
}
