import type { Payload } from "../../../core/payload.ts";
import { isPayload } from "../../../core/payload.ts";
import type { InputSize } from "../../../core/window.ts";
import { type Change, numbersIn, type ProbeWith, type Rejection, type Repair, without } from "../repair.ts";

const SMALLEST_USEFUL_TOKENS = 1024;
const USUAL_CAPS = [2048, 4096, 8192, 16_384, 32_000, 64_000, 128_000];
const MARGIN = 0.98;
/** Each reply takes some of the credit that is left. */
const CREDIT_MARGIN = 0.8;
/** A reply gets at least this much of a window. With less, the conversation is shortened instead. */
const LEAST_REPLY = { share: 1 / 8, tokens: 4096 };
/** Real tokens for each of pi's estimate. It is high, so that text which nobody has counted is not underrated. */
const USUAL_SCALE = 1.5;

export const CAP_FIELDS = ["max_tokens", "max_completion_tokens", "max_output_tokens", "maxTokens", "maxOutputTokens"];
const CAP_NAME =
	/max(?:imum)? (?:(?:allowed|number of) )*(?:completion |output |new )?tokens|(?:output|completion) (?:tokens?|cap|limit)|in the (?:output|completion)|, output \d/;
export const WINDOW =
	/(?:context (?:length|window|size)|max model len|max total tokens|\(tpm\):? limit)[^\d.]{0,24}?(\d[\d,]{3,})|(?:\+ \d+|tokens) (?:>|must be <=) (\d{4,})/;
/** vLLM stops counting at the limit, so such a figure is no count. */
export const LOWER_BOUND = /\bat least \d[\d,]* (?:input )?tokens/g;
const TINY_CAP = /(?:at most|maximum(?: of| is)?|or equal to|<=) (\d{1,3})\b(?![,.]\d)/;
const AFFORDABLE = /only afford (\d+)/;

type CapEdit = { maxTokens: number; isCredit?: true } | { isLeftOut: true } | { windowTokens: number; scale?: number };

/** Google and Bedrock keep the cap in a section of its own. */
function capOf(payload: Payload): { section?: string; field: string; tokens: number } | undefined {
	for (const section of [undefined, "config", "inferenceConfig", "generation_config"]) {
		const holder = section ? payload[section] : payload;
		const field = isPayload(holder) ? CAP_FIELDS.find((name) => typeof holder[name] === "number") : undefined;
		if (field) return { section, field, tokens: (holder as Payload)[field] as number };
	}
	return undefined;
}

/** One over the least, since Anthropic wants the cap above the smallest thinking budget. */
function leastTokens(windowTokens = 0): number {
	return Math.max(
		SMALLEST_USEFUL_TOKENS + 1,
		Math.min(LEAST_REPLY.tokens, Math.floor(LEAST_REPLY.share * windowTokens)),
	);
}

function allowedTokens(edit: Lowering, size: () => InputSize): number {
	if ("maxTokens" in edit) return Math.max(leastTokens(), edit.maxTokens);
	const { windowTokens, scale = USUAL_SCALE } = edit;
	const { counted, uncounted } = size();
	return Math.max(leastTokens(windowTokens), Math.floor((windowTokens - counted - uncounted * scale) * MARGIN) - 64);
}

type Lowering = Exclude<CapEdit, { isLeftOut: true }>;

function editFor(rejection: Rejection, capTokens: number, tried: CapEdit | undefined): Lowering | undefined {
	const { text, words } = rejection;
	const affordable = words.match(AFFORDABLE)?.[1];
	if (affordable) {
		const maxTokens = Math.max(Math.floor(Number(affordable) * CREDIT_MARGIN), SMALLEST_USEFUL_TOKENS);
		return Number(affordable) >= maxTokens ? { maxTokens, isCredit: true } : undefined;
	}
	const numbers = numbersIn(text).filter((number) => number >= 600 && number !== capTokens);
	const windowTokens = Number(words.match(WINDOW)?.slice(1).find(Boolean)?.replaceAll(",", ""));
	if (windowTokens) return editForWindow(rejection, { numbers, windowTokens, capTokens }, tried);
	const maxTokens = Math.floor(Math.max(...numbers.filter((number) => number < capTokens)) * MARGIN);
	return maxTokens >= SMALLEST_USEFUL_TOKENS && !/context|input|prompt/.test(words) ? { maxTokens } : undefined;
}

/** For an error which says that the input and the cap together are over the window. */
function editForWindow(
	{ words, size }: Rejection,
	{ numbers, windowTokens, capTokens }: { numbers: number[]; windowTokens: number; capTokens: number },
	tried: CapEdit | undefined,
): Lowering | undefined {
	// The largest figure is the input and the cap together where it is over both, and else the input.
	const largest = Math.max(0, ...numbers.filter((number) => number !== windowTokens));
	const isInputAlone = new RegExp(`${largest} (?:input|prompt) tokens|input (?:\\w+ ){0,2}\\(?${largest}`).test(words);
	const inputTokens = largest > Math.max(windowTokens, capTokens) && !isInputAlone ? largest - capTokens : largest;
	if (inputTokens + capTokens <= windowTokens || inputTokens + leastTokens(windowTokens) > windowTokens)
		return undefined;
	const shown = (inputTokens - size.counted) / Math.max(1, size.uncounted);
	const isCount = inputTokens > 0 && !words.match(LOWER_BOUND);
	const triedScale = tried && "windowTokens" in tried ? (tried.scale ?? 0) : 0;
	return { windowTokens, scale: isCount ? Math.max(1, shown) : Math.max(USUAL_SCALE, shown, 2 * triedScale) };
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
	loss: () => "quality",
	isPrivate: (edit) => "isCredit" in edit,
	evidence: ({ words }) => CAP_NAME.test(words) || AFFORDABLE.test(words) || /\(tpm\):? limit.*requested/.test(words),
	propose(rejection, tried) {
		const cap = capOf(rejection.payload);
		const edit = cap && editFor(rejection, cap.tokens, tried);
		return cap && edit && allowedTokens(edit, () => rejection.size) < cap.tokens ? edit : undefined;
	},
	hopeless({ words }) {
		const most = CAP_NAME.test(words) ? words.match(TINY_CAP)?.[1] : undefined;
		return most && `replies of over ${most} tokens`;
	},
	suspects({ payload, api = "" }) {
		const cap = capOf(payload);
		if (!cap) return [];
		const lowered = (maxTokens: number): Change => ({ repair: "output-cap", edit: { maxTokens } });
		// Anthropic's format demands a cap. In OpenAI's, it may be the field's name that is refused.
		const mayGo = /^(?:openai|azure)-/.test(api);
		const bluntest = mayGo ? { isLeftOut: true } : { maxTokens: SMALLEST_USEFUL_TOKENS };
		const change = { repair: "output-cap", edit: bluntest };
		const { field, tokens } = cap;
		async function soften(isAnswered: ProbeWith): Promise<Change | undefined> {
			const caps = USUAL_CAPS.filter((usual) => usual < tokens);
			let [answered, rejected] = [-1, caps.length];
			while (rejected - answered > 1) {
				const middle = (answered + rejected) >> 1;
				if (await isAnswered([lowered(Number(caps[middle]))])) answered = middle;
				else rejected = middle;
			}
			if (answered >= 0) return lowered(Number(caps[answered]));
			const respelled = { repair: "optional-parameter", edit: [field] };
			return api === "openai-completions" && (await isAnswered([respelled])) ? respelled : undefined;
		}
		return [{ change, part: "parameter", soften }];
	},
	advise: (edit) =>
		"maxTokens" in edit && !edit.isCredit ? `"maxTokens": ${edit.maxTokens} in models.json` : undefined,
	describe(edit) {
		if ("isLeftOut" in edit) return "left the output cap to the provider";
		const to = "maxTokens" in edit ? `${edit.maxTokens} tokens` : `fit a window of ${edit.windowTokens} tokens`;
		return `lowered the output cap to ${to}`;
	},
	editPayload(payload, edit, { size }) {
		const cap = capOf(payload);
		if ("isLeftOut" in edit) return CAP_FIELDS.reduce(without, payload);
		const tokens = allowedTokens(edit, size);
		if (!cap || cap.tokens <= tokens) return payload;
		const { section, field } = cap;
		const change = section ? { [section]: { ...(payload[section] as Payload), [field]: tokens } } : { [field]: tokens };
		return withBudgetsUnder({ ...payload, ...change }, tokens);
	},
};
