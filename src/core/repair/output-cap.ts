import {
	type Change,
	isPayload,
	numbersIn,
	type Payload,
	type Rejection,
	type Repair,
	type Trials,
	without,
} from "./repair.ts";

const SMALLEST_USEFUL_TOKENS = 1024;
const USUAL_CAPS = [2048, 4096, 8192, 16_384, 32_000, 64_000, 128_000];
const MARGIN = 0.98;
/** Each reply takes some of the credit that is left. */
const CREDIT_MARGIN = 0.8;
/** Credit may be topped up, and a lower cap must not outlive the need for it. */
const CREDIT_CURE_MS = 3_600_000;
/** Low, so that text added since the rejection is not underrated. */
const CHARS_PER_TOKEN = 2.5;

export const CAP_FIELDS = ["max_tokens", "max_completion_tokens", "max_output_tokens", "maxTokens", "maxOutputTokens"];
const CAP_NAME =
	/max(?:imum)? (?:(?:allowed|number of) )*(?:completion |output |new )?tokens|(?:output|completion) (?:tokens?|cap|limit)|in the (?:output|completion)|, output \d/;
export const WINDOW =
	/(?:context (?:length|window|size)|max model len|max total tokens|\(tpm\):? limit)[^\d.]{0,24}?(\d[\d,]{3,})|(?:\+ \d+|tokens) (?:>|must be <=) (\d{4,})/;
const AFFORDABLE = /only afford (\d+)/;

type CapEdit =
	| { maxTokens: number; isCredit?: true }
	| { isLeftOut: true }
	/** The input was `inputTokens` when the payload had `payloadChars`. */
	| { windowTokens: number; inputTokens: number; payloadChars: number };

/** Google and Bedrock keep the cap in a section of its own. */
function capOf(payload: Payload): { section?: string; field: string; tokens: number } | undefined {
	for (const section of [undefined, "config", "inferenceConfig", "generation_config"]) {
		const holder = section ? payload[section] : payload;
		const field = isPayload(holder) ? CAP_FIELDS.find((name) => typeof holder[name] === "number") : undefined;
		if (field) return { section, field, tokens: (holder as Payload)[field] as number };
	}
	return undefined;
}

/** An image costs about the same whatever its bytes. */
function charsOf(payload: Payload): number {
	const isEncoded = (value: unknown): boolean =>
		value instanceof Uint8Array ||
		(typeof value === "string" && value.length > 4000 && !/\s/.test(value.slice(0, 4000)));
	return JSON.stringify(payload, (_key, value) => (isEncoded(value) ? "-".repeat(4000) : value)).length;
}

function allowedTokens(edit: Exclude<CapEdit, { isLeftOut: true }>, payload: Payload): number {
	if ("maxTokens" in edit) return edit.maxTokens;
	const { windowTokens, inputTokens, payloadChars } = edit;
	const chars = charsOf(payload);
	const nowTokens = Math.max(
		(inputTokens * chars) / payloadChars,
		inputTokens + (chars - payloadChars) / CHARS_PER_TOKEN,
	);
	return Math.floor((windowTokens - nowTokens) * MARGIN) - 64;
}

function editFor(
	{ text, words, payload }: Rejection,
	capTokens: number,
): Exclude<CapEdit, { isLeftOut: true }> | undefined {
	const affordable = words.match(AFFORDABLE)?.[1];
	if (affordable) {
		const maxTokens = Math.max(Math.floor(Number(affordable) * CREDIT_MARGIN), SMALLEST_USEFUL_TOKENS);
		return Number(affordable) >= maxTokens ? { maxTokens, isCredit: true } : undefined;
	}
	const numbers = numbersIn(text).filter((number) => number >= 600 && number !== capTokens);
	const windowTokens = Number(words.match(WINDOW)?.slice(1).find(Boolean)?.replaceAll(",", ""));
	if (!windowTokens || (capTokens > windowTokens && numbers.every((number) => number === windowTokens))) {
		const below = numbers.filter((number) => number < capTokens);
		if (windowTokens)
			return { windowTokens, inputTokens: charsOf(payload) / CHARS_PER_TOKEN, payloadChars: charsOf(payload) };
		return below.length > 0 && !/context|input|prompt/.test(words)
			? { maxTokens: Math.floor(Math.max(...below) * MARGIN) }
			: undefined;
	}
	// The largest figure is the input and the cap together where it is over both, and else the input.
	const largest = Math.max(0, ...numbers.filter((number) => number !== windowTokens));
	const isInputAlone = new RegExp(`${largest} (?:input|prompt) tokens|input (?:\\w+ ){0,2}\\(?${largest}`).test(words);
	const inputTokens = largest > Math.max(windowTokens, capTokens) && !isInputAlone ? largest - capTokens : largest;
	return inputTokens > 0 ? { windowTokens, inputTokens, payloadChars: charsOf(payload) } : undefined;
}

/** A thinking budget must stay below the cap, and leave room for an answer. */
function withBudgetsUnder(node: Payload, capTokens: number): Payload {
	const budgetTokens = Math.max(SMALLEST_USEFUL_TOKENS, capTokens - Math.max(SMALLEST_USEFUL_TOKENS, capTokens >> 2));
	const lowered = Object.entries(node).map(([key, value]) => {
		if (/^(?:thinking|thinkingConfig|config|additionalModelRequestFields)$/.test(key) && isPayload(value)) {
			return [key, withBudgetsUnder(value, capTokens)];
		}
		const isBudget = /^(?:budget_tokens|thinkingBudget|thinking_budget)$/.test(key) && typeof value === "number";
		return [key, isBudget ? Math.min(value, budgetTokens) : value];
	});
	return Object.fromEntries(lowered);
}

export const OUTPUT_CAP: Repair<CapEdit> = {
	name: "output-cap",
	scope: "model",
	evidence: ({ words }) => CAP_NAME.test(words) || AFFORDABLE.test(words) || /\(tpm\):? limit.*requested/.test(words),
	propose(rejection) {
		const cap = capOf(rejection.payload);
		const edit = cap && editFor(rejection, cap.tokens);
		if (!cap || !edit) return undefined;
		const tokens = allowedTokens(edit, rejection.payload);
		const isTooHigh = "maxTokens" in edit || edit.inputTokens + cap.tokens > edit.windowTokens;
		return isTooHigh && tokens >= SMALLEST_USEFUL_TOKENS && tokens < cap.tokens ? edit : undefined;
	},
	suspects({ payload, api = "" }) {
		const cap = capOf(payload);
		if (!cap) return [];
		const lowered = (maxTokens: number): Change[] => [{ repair: "output-cap", edit: { maxTokens } }];
		// Anthropic's format demands a cap. In OpenAI's, it may be the field's name that is refused.
		const mayGo = /^(?:openai|azure)-/.test(api);
		const bluntest = mayGo ? { isLeftOut: true } : { maxTokens: SMALLEST_USEFUL_TOKENS };
		const change = { repair: "output-cap", edit: bluntest };
		const { field, tokens } = cap;
		function* soften(): Trials<Change[]> {
			const caps = USUAL_CAPS.filter((usual) => usual < tokens);
			let [answered, rejected] = [-1, caps.length];
			while (rejected - answered > 1) {
				const middle = (answered + rejected) >> 1;
				if (yield lowered(Number(caps[middle]))) answered = middle;
				else rejected = middle;
			}
			if (answered >= 0) return lowered(Number(caps[answered]));
			const respelled = [{ repair: "optional-parameter", edit: [field] }];
			return api === "openai-completions" && (yield respelled) ? respelled : [change];
		}
		return [{ change, soften }];
	},
	advise: (edit) =>
		"maxTokens" in edit && !edit.isCredit ? `"maxTokens": ${edit.maxTokens} in models.json` : undefined,
	describe: (edit) =>
		"isLeftOut" in edit
			? "left the output cap to the provider"
			: "maxTokens" in edit
				? `lowered the output cap to ${edit.maxTokens} tokens`
				: `lowered the output cap to fit a window of ${edit.windowTokens} tokens`,
	editPayload(payload, edit) {
		const cap = capOf(payload);
		if ("isLeftOut" in edit) return CAP_FIELDS.reduce(without, payload);
		// One over the least, since Anthropic wants the cap above the smallest thinking budget.
		const tokens = Math.max(SMALLEST_USEFUL_TOKENS + 1, allowedTokens(edit, payload));
		if (!cap || cap.tokens <= tokens) return payload;
		const { section, field } = cap;
		const change = section ? { [section]: { ...(payload[section] as Payload), [field]: tokens } } : { [field]: tokens };
		return withBudgetsUnder({ ...payload, ...change }, tokens);
	},
	lastsMs: (edit) => ("isCredit" in edit ? CREDIT_CURE_MS : undefined),
};
