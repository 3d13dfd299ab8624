import type { ThinkingLevel } from "../../core/chain.ts";
import type { Evidence } from "../../core/failure/evidence.ts";
import type { Message } from "../../core/message.ts";
import type { Payload } from "../../core/payload.ts";
import type { Loss } from "../../core/policy/proposal.ts";
import type { InputSize } from "../../core/window.ts";

/** How hard the model is asked to think. */
export type Effort = ThinkingLevel;

/** A request that the provider turned down. */
export interface Request {
	provider: string;
	/** pi's name for the protocol. */
	api?: string;
	/** The conversation, with every change but the one that this repair is trying. */
	history: readonly Message[];
	/** As it was sent. */
	payload: Payload;
	/** The fields of the payload that another extension has added or changed. They are never edited. */
	foreign?: readonly string[];
	/** As the user chose it. */
	effort?: Effort;
	size: InputSize;
}

export interface Rejection extends Request, Pick<Evidence, "text" | "words" | "status"> {}

/** One repair's edit. */
export interface Change {
	repair: string;
	edit: unknown;
}

/** Sends a probe with the changes, and says whether it is answered. */
export type ProbeWith = (changes: readonly Change[]) => Promise<boolean>;

/** Something in a request that a provider may object to without saying so. */
export interface Suspect {
	/** The bluntest change, which is sure to remove it. */
	change: Change;
	/** A `parameter` shows in any request, and the others only in one that has a history. */
	part: "parameter" | "structure" | "content";
	/** The index of the message that holds this content. */
	at?: number;
	/** Some providers demand what `change` removes. This is what a probe tries first in its place, if anything. */
	sparing?: [Change?];
	/** The change adds something, which another provider may object to in turn. */
	adds?: true;
	/** Once it is found guilty, looks for a milder change that is enough. */
	soften?(isAnswered: ProbeWith): Promise<Change | undefined>;
}

/** What a payload does not show of its request. */
export interface PayloadContext {
	/** As the user chose it. */
	effort: Effort;
	size(): InputSize;
}

/** `Edit` is plain data, since it is stored. Every kind of edit is pure, and safe to repeat. */
export interface Repair<Edit = unknown> {
	name: string;
	/** Whether it holds for one model or for all of a provider's. */
	scope: "provider" | "model";
	loss(edit: Edit): Loss;
	/** Whether the edit is about one conversation or one account. One that loses content always is. */
	isPrivate?(edit: Edit): boolean;
	/** The tools whose schemas the edit is about. */
	toolsIn?(edit: Edit): string[];
	/** Whether the error names this cause. */
	evidence?(rejection: Rejection): boolean;
	/** The smallest edit, if the request holds the offending thing. `tried` was not enough, and is replaced. */
	propose?(rejection: Rejection, tried: Edit | undefined): Edit | undefined;
	/** What the error says the model cannot take, where no edit may give that up. */
	hopeless?(rejection: Rejection): string | undefined;
	/** What the request holds of this kind, whatever the error says. */
	suspects?(request: Request): Suspect[];
	describe(edit: Edit): string;
	/** The setting that makes the repair needless. */
	advise?(edit: Edit): string | undefined;
	editEffort?(effort: Effort, edit: Edit): Effort;
	editHistory?(history: readonly Message[], edit: Edit): readonly Message[];
	editPayload?(payload: Payload, edit: Edit, context: PayloadContext): Payload;
	/** How long it holds, if not for the usual time. `status` is the rejection's. */
	ttlMs?(status: number | undefined): number | undefined;
}

/** The JSON of the part that an error points to, as in `messages.3.content.0` or `input[5]`. */
export function namedPart({ text, payload }: Rejection): string {
	const path = text.match(/\b(?:messages|input|contents)(?:\.\d+|\[\d+\])(?:\.\w+|\[\d+\])*/)?.[0] ?? "";
	let part: unknown = payload;
	for (const key of path.match(/\w+/g) ?? []) {
		const child = (part as Payload)[key];
		// Anthropic puts a block's type into the path, as in `content.0.tool_result.content.1`.
		if (typeof child === "object" && child !== null) part = child;
	}
	return part === payload || Array.isArray(part) ? "" : wireText(part);
}

/** The whole numbers in a text, apart from those inside ids, dates and model names. */
export function numbersIn(text: string): number[] {
	const found = text.replace(/https?:\/\/\S+/g, "").match(/(?<![\w.-])(?:\d{1,3}(?:,\d{3})+|\d+)(?![\w-]|\.\d)/g) ?? [];
	return found.map((number) => Number(number.replaceAll(",", "")));
}

/** A part of a payload as it goes on the wire. Bedrock's holds each image as bytes, which its SDK sends as base64. */
export function wireText(part: unknown): string {
	return JSON.stringify(part, function (this: Payload, key, value) {
		const held = this[key];
		return held instanceof Uint8Array ? Buffer.from(held).toString("base64") : value;
	});
}

export function without(node: Payload, key: string): Payload {
	return key in node ? Object.fromEntries(Object.entries(node).filter(([name]) => name !== key)) : node;
}
