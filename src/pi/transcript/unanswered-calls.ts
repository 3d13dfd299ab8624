import type { ToolCall, ToolResultMessage } from "@earendil-works/pi-ai";
import type { ContextEvent } from "@earendil-works/pi-coding-agent";

type Messages = ContextEvent["messages"];

const MAY_HAVE_RUN =
	"pi was stopped before this call's result was stored. It may have run, wholly or in part. Check its effects before you repeat it.";

/** Gives a result to each call that a killed pi left without one. pi's own, "No result provided", invites a repeat. */
export function withLostResults(messages: Messages): Messages {
	const whole: Messages = [];
	let open: ToolCall[] = [];
	let timestamp = 0;
	const close = (): void => void whole.push(...open.splice(0).map((call) => lostResult(call, timestamp)));
	for (const message of messages) {
		if (message.role === "toolResult") open = open.filter(({ id }) => id !== message.toolCallId);
		else if (message.role !== "system") close();
		whole.push(message);
		if (message.role !== "assistant" || ["error", "aborted"].includes(message.stopReason)) continue;
		open = message.content.filter((block) => block.type === "toolCall");
		timestamp = message.timestamp;
	}
	close();
	return whole;
}

function lostResult({ id, name }: ToolCall, timestamp: number): ToolResultMessage {
	const content = [{ type: "text" as const, text: MAY_HAVE_RUN }];
	return { role: "toolResult", toolCallId: id, toolName: name, content, isError: false, timestamp };
}
