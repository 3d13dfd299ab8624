// A firewall or an input filter rejects any request that holds some text. That text is withheld, and never disguised.
import { fingerprint } from "../../../core/failure/redact.ts";
import { blocksOf, callsOf, isSentReply, type Message, withBlocks } from "../../../core/message.ts";
import type { Repair, Suspect } from "../repair.ts";

const NOTICE =
	"[This result is withheld, because the provider rejects any request that contains it. The call did run. " +
	"Go on without it, or tell the user.]";
const FILTER_STATUSES = [200, 400, 403, 405, 406, 418, 422, 451];
const WITHHELD = { withheld: "The provider rejects any request with these arguments. The call did run." };

/** The text is known by its length and fingerprint, since ids change and the model may read it again. */
interface Blocked {
	part: "result" | "arguments";
	tool?: string;
	chars: number;
	print: string;
}

const matches = (text: string, { chars, print }: Blocked): boolean =>
	text.length === chars && fingerprint(text) === print;

/** Its first text, since another repair may have put a line in place of an image. */
const leadOf = (result: Message): string => blocksOf(result).find(({ type }) => type === "text")?.text ?? "";

export const BLOCKED_TEXT: Repair<Blocked> = {
	name: "blocked-text",
	scope: "provider",
	loss: () => "content",
	// A filter may count how often it is shown the text. Any other status is a fault of the server's own.
	ttlMs: (status = 400) => (FILTER_STATUSES.includes(status) ? Number.POSITIVE_INFINITY : undefined),
	suspects({ history }) {
		const tools = new Map(history.flatMap(callsOf).map(({ id, name }) => [id, name]));
		return history.flatMap((message, at) => {
			const suspect = (part: Blocked["part"], text: string, tool: string | undefined): Suspect[] => {
				const edit = { part, tool, chars: text.length, print: fingerprint(text) };
				const isInnocent = ["", "{}", NOTICE, JSON.stringify(WITHHELD)].includes(text);
				return isInnocent ? [] : [{ change: { repair: "blocked-text", edit }, part: "content", at }];
			};
			if (message.role === "toolResult") return suspect("result", leadOf(message), tools.get(message.toolCallId));
			const calls = isSentReply(message) ? callsOf(message) : [];
			return calls.flatMap((call) => suspect("arguments", JSON.stringify(call.arguments), call.name));
		});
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
								arguments: WITHHELD,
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
