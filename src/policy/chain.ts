import type { Settings } from "../config/settings.ts";

const THINKING_LEVELS = ["off", "minimal", "low", "medium", "high", "xhigh", "max"] as const;
export type ThinkingLevel = (typeof THINKING_LEVELS)[number];

export interface ModelName {
	provider: string;
	id: string;
}

export interface Resolved<Model> {
	model: Model;
	thinkingLevel?: ThinkingLevel;
}

/** A chain, and the setting that it comes from. */
export interface ChainSetting {
	entries: readonly string[];
	keys: string[];
}

export function nameOf({ provider, id }: ModelName): string {
	return `${provider}/${id}`;
}

/** The provider in a `provider/id`. An id may hold slashes too. */
export function providerOf(name: string): string {
	return name.split("/", 1)[0] ?? name;
}

/** The main agent's chain: that of the most specific `byModel` key for the primary, else the general one. */
export function mainChain(fallback: Settings["fallback"], primary: string): ChainSetting {
	const name = primary.toLowerCase();
	const matches = (key: string): boolean =>
		key.endsWith("*") ? name.startsWith(key.slice(0, -1).toLowerCase()) : name === key.toLowerCase();
	const specificity = (key: string): number => (key.endsWith("*") ? key.length : Number.MAX_SAFE_INTEGER);
	const [best] = Object.entries(fallback.byModel)
		.filter(([key]) => matches(key))
		.sort(([a], [b]) => specificity(b) - specificity(a));
	if (best) return { entries: best[1], keys: ["fallback", "byModel", best[0]] };
	return { entries: fallback.chain, keys: ["fallback", "chain"] };
}

/** A subagent's own chain in the settings. Subagent packages take names in any letter case. */
export function agentChain(fallback: Settings["fallback"], agent: string): ChainSetting | undefined {
	const chains = Object.entries(fallback.agents);
	const found =
		chains.find(([name]) => name === agent) ?? chains.find(([name]) => name.toLowerCase() === agent.toLowerCase());
	return found && { entries: found[1], keys: ["fallback", "agents", found[0]] };
}

/**
 * Finds the model that a chain entry names. Of several with one bare id, it prefers in turn: one with credentials,
 * the primary's provider, and the provider that sorts first.
 */
export function resolveEntry<Model extends ModelName>(
	entry: string,
	models: readonly Model[],
	hasCredentials: (model: Model) => boolean,
	primaryProvider: string | undefined,
): Resolved<Model> | undefined {
	const find = (wanted: string): Model | undefined => {
		const isFullName = (model: Model): boolean => nameOf(model).toLowerCase() === wanted;
		const rank = (model: Model): number =>
			2 * Number(hasCredentials(model)) + Number(model.provider === primaryProvider);
		// The lengths rule out nearly all of a registry of thousands, which a failover has no time to lower-case.
		const matching = models.filter((model) =>
			model.id.length === wanted.length
				? model.id.toLowerCase() === wanted
				: model.provider.length + 1 + model.id.length === wanted.length && isFullName(model),
		);
		// `openai/gpt-5` names OpenAI. It must not reach a reseller whose id happens to read the same.
		const named = matching.some(isFullName) ? matching.filter(isFullName) : matching;
		return named.sort((a, b) => rank(b) - rank(a) || a.provider.localeCompare(b.provider))[0];
	};
	const name = entry.trim().toLowerCase();
	// An id may itself end in what looks like a suffix, so the whole entry is tried first.
	const whole = find(name);
	if (whole) return { model: whole };
	const thinkingLevel = THINKING_LEVELS.find((level) => name.endsWith(`:${level}`));
	const model = thinkingLevel && find(name.slice(0, name.lastIndexOf(":")));
	return model && { model, thinkingLevel };
}
