// Causes that a provider may reject a request for without naming them, and a conversation that holds them all.

import { blocksOf, callsOf, type Message, textOf, toolsOf } from "../src/core/message.ts";
import type { Payload } from "../src/core/payload.ts";

export interface Sent {
	history: readonly Message[];
	payload: Payload;
}

const blocksIn = ({ history }: Sent): ReturnType<typeof blocksOf> => history.flatMap(blocksOf);
const says = ({ history }: Sent, words: string): boolean => history.some((message) => textOf(message).includes(words));
const schemaOf = ({ history }: Sent, tool: string): string =>
	JSON.stringify(toolsOf(history).find(({ name }) => name === tool) ?? "");

/** Whether a request holds each cause, and the repair that is the right cure. */
export const HIDDEN_CAUSES: Record<string, [holds: (request: Sent) => boolean, repair: string]> = {
	"a known field": [({ payload }) => "store" in payload, "optional-parameter"],
	"an unknown field": [({ payload }) => "service_tier" in payload, "optional-parameter"],
	"the effort": [({ payload }) => payload.reasoning_effort === "medium", "effort"],
	"the output cap": [({ payload }) => Number(payload.max_tokens) > 16_384, "output-cap"],
	"a tool's schema": [(request) => schemaOf(request, "tool_3").includes("pattern"), "tool-schema"],
	"a tool's name": [(request) => schemaOf(request, "tool_5").includes("tool_5"), "tool-schema"],
	"a new result": [(request) => says(request, "result 3b"), "blocked-text"],
	"an old result": [(request) => says(request, "result 1a"), "blocked-text"],
	"an image": [(request) => blocksIn(request).some(({ data }) => data === "image 3a"), "unreadable-image"],
	"a signature": [
		(request) => blocksIn(request).some((block) => block.thinkingSignature === "seal 3"),
		"stale-reasoning",
	],
	"long ids": [({ history }) => history.flatMap(callsOf).some(({ id }) => id?.length !== 9), "call-id-length"],
};

/** Three rounds of two calls each, with eight tools. */
export function conversation(resultChars = 200): Message[] {
	const parameters = { type: "object", properties: { path: { type: "string", pattern: "." } } };
	const toolsAdded = Array.from({ length: 8 }, (_, index) => ({ name: `tool_${index}`, parameters }));
	const rounds = [1, 2, 3].flatMap((round): Message[] => {
		const ids = [`${round}a`, `${round}b`];
		const thought = { type: "thinking", thinking: "Hm.", thinkingSignature: `seal ${round}` };
		const calls = ids.map((id) => ({ type: "toolCall", id, name: "tool_0", arguments: { path: id } }));
		return [
			{
				role: "assistant",
				provider: "a",
				model: "1",
				stopReason: "toolUse",
				timestamp: round,
				content: [thought, ...calls],
			},
			...ids.map((id) => ({
				role: "toolResult",
				toolCallId: id,
				content: [
					{ type: "text", text: `result ${id}`.padEnd(resultChars, " and so on") },
					...(id.endsWith("a") ? [{ type: "image", data: `image ${id}` }] : []),
				],
			})),
		];
	});
	return [
		{ role: "system", content: "Work well.".padEnd(4000, " Be kind."), toolsAdded },
		{ role: "user", content: "Do the task." },
		...rounds,
	];
}
