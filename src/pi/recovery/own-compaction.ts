// pi compacts and asks again, by itself, when a reply stops short of the model's own output limit.
import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { FailureClass } from "../../core/failure/failure.ts";
import { isContextOverflow, isRecoverableLength } from "../../sdk.ts";
import type { PiModel } from "../attempt/wrapper.ts";

/** A context this full is why the model had no room to write, so compaction is what helps. */
const FULL_CONTEXT = 0.9;

export function piCompactsFor(
	reply: AssistantMessage,
	model: PiModel | undefined,
	failureClass: FailureClass,
): boolean {
	if (!model || reply.stopReason !== "length" || (failureClass !== "truncated" && failureClass !== "empty"))
		return false;
	if (isContextOverflow(reply, model.contextWindow)) return true;
	const isFull = reply.usage.totalTokens >= FULL_CONTEXT * model.contextWindow;
	return isRecoverableLength(reply, model.maxTokens) && (failureClass === "truncated" || isFull);
}
