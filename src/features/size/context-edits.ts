// The edits that make a conversation smaller for the model. The transcript keeps every original.
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { ContextEvent, SessionBoundaryDraft, SessionEntry } from "@earendil-works/pi-coding-agent";
import { callsOf, textOf } from "../../core/message.ts";
import { type compact, DEFAULT_COMPACTION_SETTINGS } from "../../sdk.ts";
import type { CompactionDetails } from "./file-lists.ts";
import type { Item } from "./plan.ts";
import { shortened } from "./shorten.ts";

const CHARS_PER_TOKEN = 4;

/** A message of the context, with the entry that it comes from. */
export interface Placed extends Item {
	entry: SessionEntry;
	message: ContextEvent["messages"][number];
}

type Preparation = Parameters<typeof compact>[0];

export function shortenedResults(
	items: readonly Placed[],
	capTokens: number,
	{ sessionFile, mayWrite }: { sessionFile: string | undefined; mayWrite: boolean },
): SessionBoundaryDraft[] {
	return items.flatMap(({ entry, message, tokens }): SessionBoundaryDraft[] => {
		if (message.role !== "toolResult" || tokens <= capTokens || entry.type !== "message") return [];
		// From the original, which may have been shortened once already.
		const whole = textOf(entry.message);
		const text = shortened(
			whole,
			capTokens * CHARS_PER_TOKEN,
			mayWrite ? whereToRead(whole, entry.id, sessionFile) : "",
		);
		if (text.length >= textOf(message).length) return [];
		const images = message.content.filter(({ type }) => type === "image");
		return [
			{ type: "context_edit", targetId: entry.id, replacement: { content: [{ type: "text", text }, ...images] } },
		];
	});
}

/** In the temporary folder, where pi's own shell tool keeps a long output too. */
function whereToRead(text: string, entryId: string, sessionFile: string | undefined): string {
	const path = join(tmpdir(), `pi-result-${randomUUID().slice(0, 13)}.txt`);
	try {
		writeFileSync(path, text, { mode: 0o600, flag: "wx" });
		return `Read the whole in parts from ${path}`;
	} catch {
		return sessionFile ? `The whole is in entry ${entryId} of ${sessionFile}` : "";
	}
}

/** A compaction as pi makes it, at another cut. The user's latest words follow the summary as they were typed. */
export async function compactionAt(
	items: readonly Placed[],
	keptFrom: number,
	promptTokens: number,
	summarise: (preparation: Preparation) => ReturnType<typeof compact>,
): Promise<SessionBoundaryDraft> {
	const earlier = items.map(({ entry }) => entry).find((entry) => entry.type === "compaction");
	const { readFiles = [], modifiedFiles = [], resilience }: CompactionDetails = earlier?.details ?? {};
	const old = items
		.slice(0, keptFrom)
		.flatMap(({ role, message }) => (role === "system" || role === "compactionSummary" ? [] : message));
	const pathsOf = (tool: string): string[] =>
		old.flatMap(callsOf).flatMap((call) => (call.name === tool ? (Object(call.arguments).path ?? []) : []));
	const firstKeptEntryId = (items[keptFrom] as Placed).entry.id;
	const { summary, details, usage } = await summarise({
		firstKeptEntryId,
		messagesToSummarize: old,
		turnPrefixMessages: [],
		isSplitTurn: false,
		tokensBefore: 0,
		previousSummary: earlier?.summary.split(PROMPTS_HEADING)[0],
		fileOps: {
			read: new Set([...readFiles, ...pathsOf("read")]),
			written: new Set(pathsOf("write")),
			edited: new Set([...modifiedFiles, ...pathsOf("edit")]),
		},
		settings: DEFAULT_COMPACTION_SETTINGS,
	});
	const typed = old.filter(({ role }) => role === "user").map(textOf);
	const prompts = fitting([...(resilience?.prompts ?? []), ...typed], promptTokens * CHARS_PER_TOKEN);
	return {
		type: "compaction",
		summary: prompts.length > 0 ? [summary + PROMPTS_HEADING, ...prompts].join("\n\n") : summary,
		firstKeptEntryId,
		details: { ...(details as CompactionDetails), resilience: { version: 1, prompts } },
		usage,
	};
}

const PROMPTS_HEADING = "\n\n## The user's own words";

/** The first, which is as a rule the task, and then the latest. Each is whole or left to the summary. */
function fitting(prompts: readonly string[], maxChars: number): string[] {
	let leftChars = maxChars;
	const places = [...prompts.keys()];
	const chosen = new Set<number>();
	for (const place of [...places.slice(0, 1), ...places.slice(1).reverse()]) {
		const { length } = prompts[place] as string;
		if (length > leftChars) continue;
		leftChars -= length;
		chosen.add(place);
	}
	return prompts.filter((_prompt, place) => chosen.has(place));
}
