import type { Payload } from "../../../core/payload.ts";
import { isPayload } from "../../../core/payload.ts";
import { type Change, type Effort, type ProbeWith, type Repair, without } from "../repair.ts";

const LEVELS: readonly Effort[] = ["minimal", "low", "medium", "high", "xhigh", "max"];
const MAX_LEVELS_TRIED = 3;
export const EFFORT_FIELDS = [
	...["reasoning_effort", "reasoningEffort", "reasoning", "promptMode", "output_config"],
	...["thinking", "enable_thinking", "thinkingConfig", "thinking_level", "thinking_summaries"],
];
const SECTIONS = ["config", "generation_config", "additionalModelRequestFields", "chat_template_kwargs"];
const NAMED =
	/reasoning[ .]effort|\beffort\b|thinking[ .](?:level|type|config)|(?:reasoning|thinking) (?:is mandatory|can not be disabled)|not support (?:thinking|reasoning)/;

/** Without `to`, the request says nothing about thinking. `refused` are the levels that were tried in vain. */
interface EffortEdit {
	from: Effort;
	to?: Effort;
	refused?: Effort[];
	/** The one that carried the effort, if only one did. */
	field?: string;
}

/** Gives the payload itself if it says nothing about thinking. */
function withoutEffort(payload: Payload): Payload {
	const own = EFFORT_FIELDS.reduce(without, payload);
	const sections = SECTIONS.flatMap((name) => {
		const section = own[name];
		return isPayload(section) && withoutEffort(section) !== section ? [[name, withoutEffort(section)]] : [];
	});
	return sections.length > 0 ? { ...own, ...Object.fromEntries(sections) } : own;
}

function soleFieldOf(payload: Payload): string | undefined {
	const fields = EFFORT_FIELDS.filter((field) => payload[field] !== undefined);
	return fields.length === 1 ? fields[0] : undefined;
}

/** Of two that are as near, the cheaper comes first. Whoever has turned thinking off gets a little at most. */
function nearest(from: Effort): Effort[] {
	if (from === "off") return ["minimal", "low"];
	const distance = (level: Effort): number => Math.abs(LEVELS.indexOf(level) - LEVELS.indexOf(from));
	return LEVELS.filter((level) => level !== from).sort((a, b) => distance(a) - distance(b));
}

export const EFFORT: Repair<EffortEdit> = {
	name: "effort",
	scope: "model",
	loss: () => "quality",
	evidence: ({ words, status = 400 }) => status < 500 && NAMED.test(words),
	propose({ words, payload, effort: from = "off" }, tried) {
		if (tried ? !tried.to : withoutEffort(payload) === payload) return undefined;
		const refused = tried?.to ? [...(tried.refused ?? []), tried.to] : [];
		const says = (level: string): boolean => new RegExp(`\\b${level}\\b`).test(words);
		const listed = LEVELS.filter((level) => level !== from && !refused.includes(level) && says(level));
		const isAboutValue = says(from) || /value|mandatory|disabled|\bnone\b/.test(words);
		const guesses = isAboutValue && refused.length < MAX_LEVELS_TRIED ? LEVELS : [];
		const open = listed.length > 0 ? listed : guesses;
		return {
			from,
			to: nearest(from).find((level) => open.includes(level) && !refused.includes(level)),
			refused,
			field: soleFieldOf(payload),
		};
	},
	suspects({ payload, effort: from = "off" }) {
		const change = (to?: Effort): Change => ({
			repair: "effort",
			edit: to ? { from, to } : { from, field: soleFieldOf(payload) },
		});
		async function soften(isAnswered: ProbeWith): Promise<Change | undefined> {
			for (const level of nearest(from).slice(0, MAX_LEVELS_TRIED))
				if (await isAnswered([change(level)])) return change(level);
			return undefined;
		}
		// Where thinking cannot be turned off, no effort at all means a high one.
		const sparing: [Change?] = LEVELS.indexOf(from) > LEVELS.indexOf("low") ? [change("low")] : [];
		return withoutEffort(payload) === payload ? [] : [{ change: change(), part: "parameter", sparing, soften }];
	},
	describe: ({ from, to }) => (to ? `asked for ${to} effort in place of ${from}` : "left the effort to the model"),
	advise({ from, to, field }) {
		if (to) return `"thinkingLevelMap": { "${from}": "${to}" } in models.json`;
		return field === "reasoning_effort" ? '"compat": { "supportsReasoningEffort": false } in models.json' : undefined;
	},
	editEffort: (effort, { from, to }) => (effort === from ? (to ?? "off") : effort),
	editPayload: (payload, { from, to }, { effort }) => (effort === from && !to ? withoutEffort(payload) : payload),
};
