import type { ToolCall } from "@earendil-works/pi-ai";
import { isPayload } from "../../core/payload.ts";
import { parsedExactly } from "../tool-calls/json.ts";

/** A call's arguments, if their text is a whole JSON object. pi's own reading also closes one that is cut off. */
export function wholeArguments(json: string): ToolCall["arguments"] | undefined {
	const value = parsedExactly(json);
	return isPayload(value) ? (value as ToolCall["arguments"]) : undefined;
}
