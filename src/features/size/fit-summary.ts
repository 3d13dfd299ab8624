import type { AssistantMessage, Usage } from "@earendil-works/pi-ai";
import type { Incident } from "../../core/incident.ts";
import { textOf } from "../../core/message.ts";
import { nameOf } from "../../core/target.ts";
import type { SummaryRequest } from "../../pi/feature.ts";
import { sizeOf } from "../../pi/models/conversation-size.ts";
import type { Models } from "../../pi/models/models.ts";
import type { Fit } from "./fit-turn.ts";
import type { LearnedWindows } from "./learned-windows.ts";
import { SummaryText } from "./summary-text.ts";

const CHARS_PER_TOKEN = 4;
/** After an overflow, the next request is at most this share of the last. */
const SMALLER = 0.85;
const BE_BRIEF = "\n\nYour last summary ran out of room. Write a much shorter one.";

/** Gets a summary whose request is too large, or whose reply is cut: with less bulk, in parts, or with less effort. */
export class SummaryFitter {
	readonly #summary: SummaryRequest;
	readonly #models: Models;
	readonly #learned: LearnedWindows;
	readonly #text: SummaryText;
	/** Until then the request stays as pi made it. */
	#isAltered = false;
	#plea = "";

	constructor(summary: SummaryRequest, models: Models, learned: LearnedWindows) {
		this.#summary = summary;
		this.#models = models;
		this.#learned = learned;
		this.#text = new SummaryText(textOf(summary.messages.at(-1) ?? { role: "user" }));
	}

	async write(): Promise<AssistantMessage | Error> {
		this.#keepToKnownWindow();
		let usage: Usage | undefined;
		for (;;) {
			const reply = await this.#summary.send();
			if (reply instanceof Error) return reply;
			usage = usage ? added(usage, reply.usage) : reply.usage;
			// pi refuses a summary that is cut.
			const hasMore = reply.stopReason === "length" ? this.#askForLess() : this.#text.advance(textOf(reply));
			if (!hasMore) return { ...reply, usage };
			this.#rewrite();
		}
	}

	fitFor(overflow: Incident): Fit {
		const model = this.#models.catalog.find(nameOf(overflow.target)) ?? this.#summary.call.model;
		const size = sizeOf(this.#summary.messages);
		const window = this.#learned.shownBy(overflow, size);
		const maxChars = this.#charsWithin(
			Math.min(this.#models.windows.roomWithin(window, model), SMALLER * size.estimated),
		);
		const apply = this.#text.mayShrinkTo(maxChars) ? (): void => this.#shrinkTo(maxChars) : undefined;
		return { model, window, mayCompact: false, apply };
	}

	/** A summary does not retest a window that has expired, since the server may cut it in silence. */
	#keepToKnownWindow(): void {
		const { call, messages } = this.#summary;
		const known = this.#learned.latest(call.model);
		const roomTokens = known && this.#models.windows.roomWithin(known, call.model);
		const maxChars = roomTokens && sizeOf(messages).estimated > roomTokens ? this.#charsWithin(roomTokens) : 0;
		if (this.#text.mayShrinkTo(maxChars)) this.#shrinkTo(maxChars);
	}

	/** Returns false if there is nothing left to try. */
	#askForLess(): boolean {
		const summary = this.#summary;
		if (this.#plea) return false;
		if (summary.effort) {
			summary.effort = summary.effort === "low" || summary.effort === "minimal" ? undefined : "low";
		} else {
			this.#plea = BE_BRIEF;
			this.#isAltered = true;
		}
		this.#note(`The summary was cut off; asking again ${this.#plea ? "for a shorter one" : "with less effort"}.`);
		return true;
	}

	#charsWithin(tokens: number): number {
		return (tokens - sizeOf(this.#summary.messages.slice(0, -1)).estimated) * CHARS_PER_TOKEN;
	}

	#shrinkTo(maxChars: number): void {
		this.#text.shrink(maxChars);
		this.#isAltered = true;
		this.#rewrite();
		const done = this.#text.isInParts ? "Summarising in parts" : "Shortened bulky calls and results";
		this.#note(`${done}, since the summary's request is too large.`);
	}

	#rewrite(): void {
		if (!this.#isAltered) return;
		const content = [{ type: "text" as const, text: this.#text.next + this.#plea }];
		this.#summary.messages = this.#summary.messages.with(-1, { role: "user", content, timestamp: Date.now() });
	}

	#note(line: string): void {
		this.#summary.requester.journal.note("size", this.#summary.target, line);
	}
}

function added<Figures extends object>(a: Figures, b: Figures): Figures {
	const sums = Object.entries(b).map(([name, value]) => {
		const other = Reflect.get(a, name);
		if (name === "cost") return [name, added(other, value)];
		return [name, typeof value === "number" ? value + Number(other ?? 0) : value];
	});
	return Object.fromEntries(sums);
}
