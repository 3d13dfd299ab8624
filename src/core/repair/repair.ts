import type { ThinkingLevel } from "../chain.ts";
import type { Evidence } from "../failure/evidence.ts";
import type { Message } from "../message.ts";

/** A request's body, in the provider's own format. */
export type Payload = Record<string, unknown>;

/** How hard the model is asked to think. */
export type Effort = ThinkingLevel;

/** A request that the provider turned down. */
export interface Request {
	provider: string;
	/** pi's name for the protocol. */
	api?: string;
	/** The conversation, with every cure but the one that this repair has on trial. */
	history: readonly Message[];
	/** As it was sent. */
	payload: Payload;
	/** As the user chose it. */
	effort?: Effort;
}

export interface Rejection extends Request, Pick<Evidence, "text" | "words" | "status"> {}

/** One repair's edit. */
export interface Change {
	repair: string;
	edit: unknown;
}

/** Yields changes to try, and is told whether the request was answered with them. */
export type Trials<Result> = Generator<Change[], Result, boolean>;

/** Something in a request that a provider may object to without saying so. */
export interface Suspect {
	/** The bluntest change, which is sure to remove it. */
	change: Change;
	/** It shows only in a request that has a history. */
	isInHistory?: true;
	/** The change adds something, which another provider may object to in turn. */
	adds?: true;
	/** Once it is found guilty, looks for a milder change that is enough. None at all clears it. */
	soften?(): Trials<Change[]>;
}

/** `Edit` is plain data, since it is stored in the transcript. Both kinds of edit are pure, and safe to repeat. */
export interface Repair<Edit = unknown> {
	name: string;
	/** How far a cure reaches. */
	scope: "provider" | "model";
	/** Whether the error names this cause. */
	evidence(rejection: Rejection): boolean;
	/** The smallest edit, if the request holds the offending thing. `tried` was not enough, and is replaced. */
	propose(rejection: Rejection, tried: Edit | undefined): Edit | undefined;
	/** What the request holds of this kind, whatever the error says. */
	suspects?(request: Request): Suspect[];
	describe(edit: Edit): string;
	/** The setting that does the same for good. */
	advise?(edit: Edit): string | undefined;
	editEffort?(effort: Effort, edit: Edit): Effort;
	editHistory?(history: readonly Message[], edit: Edit): readonly Message[];
	editPayload?(payload: Payload, edit: Edit, effort?: Effort): Payload;
	/** How long a cure holds, if not for good. */
	lastsMs?(edit: Edit): number | undefined;
}

export function isPayload(value: unknown): value is Payload {
	return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The items of a list in a payload that are objects. */
export function objectsIn(list: unknown): Payload[] {
	return Array.isArray(list) ? list.filter(isPayload) : [];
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

/** All that is changed in one request on its way out. */
export interface Edits {
	history(history: readonly Message[]): readonly Message[];
	/** Both are given the effort that the user chose. */
	effort(effort: Effort): Effort;
	payload(payload: Payload, effort: Effort): Payload;
}

export const NO_EDITS: Edits = {
	history: (history) => history,
	effort: (effort) => effort,
	payload: (payload) => payload,
};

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
