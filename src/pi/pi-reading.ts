import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { PiReading } from "../core/failure/classify.ts";

type PiChecks = Record<"isContextOverflow" | "isRetryableAssistantError", (message: AssistantMessage) => boolean>;

/** What pi makes of an error's text. Its checks read no other field. */
export function piReadingBy({ isContextOverflow, isRetryableAssistantError }: PiChecks): PiReading {
	return (errorMessage, provider) => {
		const message = { stopReason: "error", errorMessage, provider } as AssistantMessage;
		if (isContextOverflow(message)) return "overflow";
		return isRetryableAssistantError(message) ? "retry" : "final";
	};
}
