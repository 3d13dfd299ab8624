// Finds why a request is rejected, by probes alone. It reads none of the provider's words, and changes nothing.

import type { Failure } from "../../../core/failure/failure.ts";
import type { Tool } from "../../../core/message.ts";
import { blocksOf, charsOf, isSentReply, type Message, NO_REPLY, textOf, toolsOf } from "../../../core/message.ts";
import { SHORT_MESSAGE, said, withTools } from "../../../core/probe-messages.ts";
import { IMAGE_COUNT, imagesIn } from "../kinds/images.ts";
import { STALE_REASONING } from "../kinds/reasoning.ts";
import { canSimplify, mayLeaveOut, simplifiedWithKin, TOOL_COUNT, TOOL_SCHEMA } from "../kinds/tools.ts";
import type { Change, Request, Suspect } from "../repair.ts";
import { suspectsIn } from "../repairs.ts";
import { bindsThinking, excerptOf } from "./excerpts.ts";
import { fillerFor } from "./filler.ts";
import { mayHideLimit } from "./hidden-limit.ts";
import type { Depth } from "./need.ts";
import { bluntly, enoughOf, leastChanges, likeliest, mildly, narrowed } from "./search.ts";

/** No model's window is smaller. */
const SMALLEST_WINDOW_CHARS = 8000;
/** Of probes, before anything is blamed. They cost nothing, and a pool that rejects at random seldom gives so many. */
const LEAST_REJECTIONS = 6;
const USUAL_LIMITS = [512, 256, 200, 128, 100, 64, 50, 40, 32, 20, 10, 8, 5, 4, 3, 2, 1];
const PLAIN_TOOL = {
	name: "look",
	description: "Looks.",
	parameters: { type: "object", properties: { at: { type: "string" } } },
};

export type Finding =
	| { kind: "changes"; changes: Change[] }
	/** What the model cannot take is something that is never given up. */
	| { kind: "untakable"; what: string }
	/** `chance`: one probe was both rejected and answered. `outage`: the shortest is rejected. */
	| { kind: "chance" | "outage" | "size" | "nothing" };

/** Sends a probe, and says whether it is answered. */
export type Ask = (history: readonly Message[], changes?: readonly Change[]) => Promise<boolean>;

export interface Rejected extends Request {
	model: string;
	/** The model has answered no larger request. */
	isLargest: boolean;
}

type Test = (request: Rejected, ask: Ask) => Promise<Finding | undefined>;

const CHANCE: Finding = { kind: "chance" };
const OUTAGE: Finding = { kind: "outage" };
const repairedBy = (changes: Change[]): Finding => (changes.length > 0 ? { kind: "changes", changes } : CHANCE);

/** The cheapest and likeliest come first. */
const TESTS: readonly Test[] = [setUp, structure, newContent, prompt, size, oldContent, boundThinking, systemPrompt];

const control: Test = async (_request, ask) => ((await ask(withTools([]))) ? undefined : OUTAGE);

export function diagnose(request: Rejected, failure: Failure, depth: Depth, ask: Ask): Promise<Finding> {
	if (depth === "control") return firstFinding([control], request, ask);
	if (depth === "whole") return firstFinding(failure.trait === "key_rejected" ? [key, ...TESTS] : TESTS, request, ask);
	return firstFinding([control, mayHideLimit(failure) || failure.class === "empty" ? newSize : size], request, ask);
}

/** One probe settles it, since a provider may block an account that keeps sending a revoked key. */
async function key(request: Rejected, ask: Ask): Promise<Finding | undefined> {
	const changes = bluntly(mildly(suspectsIn({ ...request, history: [] }, "parameter")));
	return (await ask(withTools([]), changes)) ? undefined : OUTAGE;
}

/** A failing network drops large requests too, so one as large as the last that was answered must still pass. */
async function newSize(request: Rejected, ask: Ask): Promise<Finding | undefined> {
	const finding = await size(request, ask);
	const answeredAt = request.history.findLastIndex(
		(message) => isSentReply(message) && blocksOf(message).length > 0 && textOf(message) !== NO_REPLY,
	);
	const { provider, model } = request.history[answeredAt] ?? {};
	if (finding?.kind !== "size" || provider !== request.provider || model !== request.model) return finding;
	return (await ask(fillerFor(request.history.slice(0, answeredAt)))) ? finding : OUTAGE;
}

async function firstFinding(tests: readonly Test[], request: Rejected, ask: Ask): Promise<Finding> {
	const rejected: Parameters<Ask>[] = [];
	const noting: Ask = async (...probe) => {
		const isAnswered = await ask(...probe);
		if (!isAnswered) rejected.push(probe);
		return isAnswered;
	};
	for (const test of tests) {
		const finding = await test(request, noting);
		if (!finding) continue;
		const isBlame = finding.kind !== "outage" && finding.kind !== "chance";
		const witness = rejected.at(-1) as Parameters<Ask>;
		while (isBlame && rejected.length < LEAST_REJECTIONS) if (await noting(...witness)) return CHANCE;
		return finding;
	}
	return { kind: "nothing" };
}

/** For a probe that has been rejected once: the finding, if it is so again after an answer to `contrast`. */
async function proved(
	finding: Finding,
	probe: () => Promise<boolean>,
	contrast: () => Promise<boolean>,
): Promise<Finding | undefined> {
	if (!(await contrast())) return (await contrast()) ? CHANCE : undefined;
	return (await probe()) ? CHANCE : finding;
}

async function ifRejected(history: readonly Message[], finding: Finding, ask: Ask): Promise<Finding | undefined> {
	return (await ask(history))
		? undefined
		: proved(
				finding,
				() => ask(history),
				() => ask(withTools([])),
			);
}

async function setUp(request: Rejected, ask: Ask): Promise<Finding | undefined> {
	const bare = (changes: readonly Change[]): Promise<boolean> => ask(withTools([]), changes);
	const tools = toolsOf(request.history);
	// After an answer, the set-up is likely to be sound. Before one, the key or the model's name is likely not to be.
	const isLikelySound = request.history.some(
		(message) => isSentReply(message) && message.provider === request.provider,
	);
	if (isLikelySound && (await ask(withTools(tools)))) return undefined;
	const enough = await enoughOf(suspectsIn({ ...request, history: [] }, "parameter"), bare);
	if (!enough) return OUTAGE;
	if (!isLikelySound && (await ask(withTools(tools)))) return undefined;
	if (tools.length === 0 || !(await bare([]))) return repairedBy(await leastChanges(enough, bare));
	return amongTools(tools, ask);
}

/** For tools that are rejected together, where a request with none is answered. */
async function amongTools(tools: readonly Tool[], ask: Ask): Promise<Finding | undefined> {
	const [tool, isRejected] = await likeliest(tools, (some) => ask(withTools(some)));
	const alone = (changes?: Change[]): Promise<boolean> => ask(withTools([tool]), changes);
	if (!isRejected && (await alone())) return tooMany(TOOL_COUNT.name, tools.length, withTools(tools), ask);
	const simplified = [{ repair: TOOL_SCHEMA.name, edit: simplifiedWithKin(tool, tools) }];
	if (canSimplify(tool) && (await alone(simplified))) return (await alone()) ? CHANCE : repairedBy(simplified);
	const blame = (finding: Finding): Promise<Finding | undefined> => proved(finding, alone, () => ask(withTools([])));
	if (!(await ask(withTools([PLAIN_TOOL])))) return blame({ kind: "untakable", what: "tools" });
	if (!mayLeaveOut(tool, tools)) return blame({ kind: "untakable", what: `the tool ${tool.name}` });
	return blame(repairedBy([{ repair: TOOL_SCHEMA.name, edit: { [tool.name]: "omitted" } }]));
}

/** Every part of the probe has been answered, so it may be their number. A limit that is too high costs nothing to try. */
async function tooMany(repair: string, count: number, probe: readonly Message[], ask: Ask): Promise<Finding> {
	for (const max of USUAL_LIMITS.filter((limit) => limit < count)) {
		const changes = [{ repair, edit: { max } }];
		if (await ask(probe, changes)) return (await ask(probe)) ? CHANCE : repairedBy(changes);
	}
	return CHANCE;
}

async function structure(request: Rejected, ask: Ask): Promise<Finding | undefined> {
	const history = excerptOf(request);
	if (!request.history.some(isSentReply) || (await ask(history))) return undefined;
	const trial = (changes: readonly Change[]): Promise<boolean> => ask(history, changes);
	const enough = await enoughOf(suspectsIn({ ...request, history }, "structure"), trial);
	return enough && repairedBy(await leastChanges(enough, trial));
}

function contentOf(request: Rejected): { all: Suspect[]; fresh: Suspect[] } {
	const all = suspectsIn(request, "content");
	const lastReplyAt = request.history.findLastIndex(isSentReply);
	return { all, fresh: all.filter(({ at = 0 }) => at >= lastReplyAt) };
}

/** What no answered request has held. */
function newContent(request: Rejected, ask: Ask): Promise<Finding | undefined> {
	return content(request, contentOf(request).fresh, true, ask);
}

async function oldContent(request: Rejected, ask: Ask): Promise<Finding | undefined> {
	const { all, fresh } = contentOf(request);
	return all.length > fresh.length ? content(request, all, false, ask) : undefined;
}

async function content(
	request: Rejected,
	suspects: Suspect[],
	mayBeTooLarge: boolean,
	ask: Ask,
): Promise<Finding | undefined> {
	const placesOf = (some: readonly Suspect[]): Set<number> => new Set(some.map(({ at = 0 }) => at));
	const holding = (some: readonly Suspect[], more: Change[] = []): Promise<boolean> => {
		const [places, kept] = [placesOf(some), new Set(bluntly(some).map((change) => JSON.stringify(change)))];
		const neighbours = suspects.filter(({ at = 0, change }) => places.has(at) && !kept.has(JSON.stringify(change)));
		return ask(excerptOf(request, places), [...bluntly(neighbours), ...more]);
	};
	if (suspects.length === 0 || (await holding(suspects))) return undefined;
	const whole = excerptOf(request, placesOf(suspects));
	// Withholding anything makes a request smaller too, so size is ruled out first.
	const tooLarge = mayBeTooLarge && (await size({ ...request, history: whole }, ask));
	if (tooLarge) return tooLarge;
	const [guilty, ...others] = await narrowed(suspects, holding);
	if (others.length > 0) return tooMuch({ ...request, history: whole }, () => holding([guilty]), ask);
	return proved(
		repairedBy([guilty.change]),
		() => holding([guilty]),
		() => holding([guilty], [guilty.change]),
	);
}

/**
 * For content that is rejected only as a whole: there are too many images, or there is too much. The filler is one
 * message and so misses a server that drops the oldest messages, and then fails for want of the prompt.
 */
async function tooMuch(
	{ history, isLargest }: Rejected,
	part: () => Promise<boolean>,
	ask: Ask,
): Promise<Finding | undefined> {
	const byImages = await tooMany(IMAGE_COUNT.name, imagesIn(history).length, history, ask);
	const mayBeSize = isLargest && charsOf(history) > SMALLEST_WINDOW_CHARS;
	return byImages.kind === "changes" || !mayBeSize ? byImages : proved({ kind: "size" }, () => ask(history), part);
}

async function prompt(request: Rejected, ask: Ask): Promise<Finding | undefined> {
	const { history } = request;
	const texts = history
		.slice(history.findLastIndex(isSentReply) + 1)
		.flatMap((one) => (one.role === "user" ? textOf(one) : []));
	const probe = withTools([], [said(texts.join("\n"))]);
	if (!texts.some(Boolean) || (await ask(probe))) return undefined;
	const tooLarge = await size({ ...request, history: probe }, ask);
	return (
		tooLarge ??
		proved(
			{ kind: "untakable", what: "the prompt" },
			() => ask(probe),
			() => ask(withTools([])),
		)
	);
}

async function size({ history, isLargest }: Rejected, ask: Ask): Promise<Finding | undefined> {
	const isPossible = isLargest && charsOf(history) > SMALLEST_WINDOW_CHARS;
	return isPossible ? ifRejected(fillerFor(history), { kind: "size" }, ask) : undefined;
}

function systemPrompt({ history }: Rejected, ask: Ask): Promise<Finding | undefined> {
	const prompts = history.flatMap((message) =>
		message.role === "system" ? { ...message, toolsAdded: [], toolsRemoved: [] } : [],
	);
	return ifRejected([...prompts, SHORT_MESSAGE], { kind: "untakable", what: "the system prompt" }, ask);
}

/** A model that binds its thinking rejects any excerpt that holds it, so this is tried only when all else is cleared. */
async function boundThinking(request: Rejected, ask: Ask): Promise<Finding | undefined> {
	const changes = bluntly((bindsThinking(request) && STALE_REASONING.suspects?.(request)) || []);
	const signed = excerptOf({ history: request.history });
	if (changes.length === 0 || (await ask(signed))) return undefined;
	return proved(
		repairedBy(changes),
		() => ask(signed),
		() => ask(excerptOf(request)),
	);
}
