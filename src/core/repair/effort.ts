import { type Change, type Effort, isPayload, type Payload, type Repair, type Trials, without } from "./repair.ts";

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

/** Of two that are as near, the cheaper comes first. Whoever has turned thinking off gets a little at most. */
function nearest(from: Effort): Effort[] {
	if (from === "off") return ["minimal", "low"];
	const distance = (level: Effort): number => Math.abs(LEVELS.indexOf(level) - LEVELS.indexOf(from));
	return LEVELS.filter((level) => level !== from).sort((a, b) => distance(a) - distance(b));
}

export const EFFORT: Repair<EffortEdit> = {
	name: "effort",
	scope: "model",
	evidence: ({ words, status = 400 }) => status < 500 && NAMED.test(words),
	propose({ words, payload, effort: from = "off" }, tried) {
		if (tried ? !tried.to : withoutEffort(payload) === payload) return undefined;
		const refused = tried?.to ? [...(tried.refused ?? []), tried.to] : [];
		const says = (level: string): boolean => new RegExp(`\\b${level}\\b`).test(words);
		const listed = LEVELS.filter((level) => level !== from && !refused.includes(level) && says(level));
		const isAboutValue = says(from) || /value|mandatory|disabled|\bnone\b/.test(words);
		const guesses = isAboutValue && refused.length < MAX_LEVELS_TRIED ? LEVELS : [];
		const open = listed.length > 0 ? listed : guesses;
		return { from, to: nearest(from).find((level) => open.includes(level) && !refused.includes(level)), refused };
	},
	suspects({ payload, effort: from = "off" }) {
		const change = (to?: Effort): Change => ({ repair: "effort", edit: { from, to } });
		function* soften(): Trials<Change[]> {
			for (const level of nearest(from).slice(0, MAX_LEVELS_TRIED)) if (yield [change(level)]) return [change(level)];
			return [change()];
		}
		return withoutEffort(payload) === payload ? [] : [{ change: change(), soften }];
	},
	describe: ({ from, to }) => (to ? `asked for ${to} effort in place of ${from}` : "left the effort to the model"),
	advise: ({ from, to }) =>
		to ? `"thinkingLevelMap": { "${from}": "${to}" } in models.json` : '"reasoning": false in models.json',
	editEffort: (effort, { from, to }) => (effort === from ? (to ?? "off") : effort),
	editPayload: (payload, { from, to }, effort = "off") => (effort === from && !to ? withoutEffort(payload) : payload),
};
