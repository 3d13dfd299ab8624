import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { Failure } from "./failure.ts";

export function textOf(message: AssistantMessage): string {
	return message.content.map((block) => (block.type === "text" ? block.text : "")).join("");
}

export function hasToolCall(message: AssistantMessage): boolean {
	return message.content.some((block) => block.type === "toolCall");
}

/** How a reply that reports no error falls short, if it does. */
export function shortfallOf(message: AssistantMessage): Failure | undefined {
	if (!["stop", "length", "toolUse"].includes(message.stopReason) || hasToolCall(message)) return undefined;
	if (textOf(message).trim() === "") return { class: "empty", ...whyEmpty(message) };
	if (message.stopReason !== "length") return undefined;
	return { class: "truncated", rule: "output-limit", reason: "it reached the output limit" };
}

function whyEmpty(message: AssistantMessage): Pick<Failure, "rule" | "reason"> {
	if (message.stopReason === "length") {
		return { rule: "limit-before-text", reason: "the model reached its output limit before it wrote anything" };
	}
	if (message.stopReason === "toolUse") {
		return { rule: "tool-stop-without-call", reason: "the model stopped for a tool but called none" };
	}
	if (message.content.some((block) => block.type === "thinking")) {
		return { rule: "thinking-only", reason: "the model thought but wrote nothing" };
	}
	return { rule: "blank", reason: "it has no text and no tool call" };
}
