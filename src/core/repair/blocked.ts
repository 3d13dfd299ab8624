// A firewall or an input filter rejects any request that holds some text. That text is withheld, and never disguised.
import { fingerprint } from "../failure/redact.ts";
import { blocksOf, callsOf, isSentReply, type Message, withBlocks } from "../message.ts";
import type { Repair, Suspect } from "./repair.ts";

const NOTICE =
	"[This result is withheld, because the provider rejects any request that contains it. The call did run. " +
	"Go on without it, or tell the user.]";

/** The text is known by its length and fingerprint, since ids change and the model may read it again. */
interface Blocked {
	part: "result" | "arguments";
	tool?: string;
	chars: number;
	print: string;
}

const matches = (text: string, { chars, print }: Blocked): boolean =>
	text.length === chars && fingerprint(text) === print;

/** Its first text, since another cure may have put a line in place of an image. */
const leadOf = (result: Message): string => blocksOf(result).find(({ type }) => type === "text")?.text ?? "";

export const BLOCKED_TEXT: Repair<Blocked> = {
	name: "blocked-text",
	scope: "provider",
	evidence: () => false,
	propose: () => undefined,
	suspects({ history }) {
		const calls = history.filter(isSentReply).flatMap(callsOf);
		const tools = new Map(calls.map(({ id, name }) => [id, name]));
		const suspect = (part: Blocked["part"], text: string, tool: string | undefined): Suspect => ({
			change: { repair: "blocked-text", edit: { part, tool, chars: text.length, print: fingerprint(text) } },
			isInHistory: true,
		});
		return [
			...history
				.filter(({ role }) => role === "toolResult")
				.map((result) => suspect("result", leadOf(result), tools.get(result.toolCallId))),
			...calls.map((call) => suspect("arguments", JSON.stringify(call.arguments), call.name)),
		];
	},
	describe: ({ part, tool = "a tool" }) =>
		part === "result"
			? `withheld a result of ${tool} that is blocked`
			: `withheld the arguments of a call to ${tool}, which are blocked`,
	editHistory: (history, blocked) =>
		history.map((message): Message => {
			if (blocked.part === "arguments") {
				return withBlocks(message, (block) =>
					block.type === "toolCall" && matches(JSON.stringify(block.arguments), blocked)
						? {
								...block,
								arguments: { withheld: "The provider rejects any request with these arguments. The call did run." },
							}
						: block,
				);
			}
			if (message.role !== "toolResult" || !matches(leadOf(message), blocked)) return message;
			return {
				...message,
				content: [{ type: "text", text: NOTICE }, ...blocksOf(message).filter(({ type }) => type !== "text")],
			};
		}),
};
