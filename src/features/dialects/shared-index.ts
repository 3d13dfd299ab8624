// Some servers give parallel calls the same `index`, and pi joins them into one call whose arguments are no JSON.

import { isDeepStrictEqual } from "node:util";
import type { AssistantMessage, ToolCall } from "@earendil-works/pi-ai";
import type { Delta } from "./typed-parts.ts";
import { wholeArguments } from "./whole-arguments.ts";

interface Part {
	id: string;
	name: string;
	json: string;
}

/** For each index, what came under each id. A chunk with no id goes on with the one before it. */
function partsByIndex(deltas: readonly Delta[]): Part[][] {
	const byIndex = new Map<unknown, { parts: Part[]; latest?: Part }>();
	for (const chunk of deltas.flatMap(({ tool_calls }) => (Array.isArray(tool_calls) ? tool_calls : []))) {
		const { index, id, function: call } = Object(chunk);
		const slot = byIndex.get(index) ?? { parts: [] };
		byIndex.set(index, slot);
		const known = id ? slot.parts.find((part) => part.id === id) : slot.latest;
		slot.latest = known ?? { id: id ?? "", name: "", json: "" };
		if (!known) slot.parts.push(slot.latest);
		slot.latest.name ||= call?.name ?? "";
		slot.latest.json += call?.arguments ?? "";
	}
	return Array.from(byIndex.values(), ({ parts }) => parts);
}

/** A server that repeats a call, or sends it again each time it has grown, has made only one. */
function isPartOf(call: ToolCall, other: ToolCall): boolean {
	const isHeld = ([key, value]: [string, unknown]): boolean => isDeepStrictEqual(other.arguments[key], value);
	return call.name === other.name && Object.entries(call.arguments).every(isHeld);
}

/** Nothing unless every part is a whole call, and no call is a part of another. */
function callsFrom(parts: readonly Part[]): ToolCall[] | undefined {
	const calls = parts.flatMap(({ id, name, json }): ToolCall[] => {
		const whole = wholeArguments(json);
		return id && name && whole ? [{ type: "toolCall", id, name, arguments: whole }] : [];
	});
	const isDistinct = calls.every((call) => calls.every((other) => other === call || !isPartOf(call, other)));
	return calls.length > 1 && calls.length === parts.length && isDistinct ? calls : undefined;
}

/** Nothing means that pi has joined no calls. */
export function withCallsSplit(reply: AssistantMessage, deltas: readonly Delta[]): AssistantMessage | undefined {
	const isJoined = reply.content.some((block) => block.type === "toolCall" && block.argumentsError !== undefined);
	if (!isJoined) return undefined;
	const ids = new Set(reply.content.flatMap((block) => (block.type === "toolCall" ? block.id : [])));
	const joined = partsByIndex(deltas).filter((parts) => parts.filter(({ id }) => ids.has(id)).length === 1);
	const groups = joined.map(callsFrom).filter((calls) => calls !== undefined);
	if (groups.length === 0) return undefined;
	const content = reply.content.flatMap((block): AssistantMessage["content"] => {
		const group = block.type === "toolCall" && groups.find((calls) => calls.some(({ id }) => id === block.id));
		return group || [block];
	});
	return { ...reply, content };
}
