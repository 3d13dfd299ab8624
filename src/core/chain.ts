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

export interface Chains {
	chain: string[];
	byModel: Record<string, string[]>;
	agents: Record<string, string[]>;
}

/** A chain, and the setting that it comes from. */
export interface ChainSetting {
	entries: readonly string[];
	keys: string[];
}

export function fullName({ provider, id }: ModelName): string {
	return `${provider}/${id}`;
}

/** The main agent's chain: that of the most specific `byModel` key for the primary, else the general one. */
export function mainChain(fallback: Chains, primary: string): ChainSetting {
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
export function agentChain(fallback: Chains, agent: string): ChainSetting | undefined {
	const chains = Object.entries(fallback.agents);
	const found =
		chains.find(([name]) => name === agent) ?? chains.find(([name]) => name.toLowerCase() === agent.toLowerCase());
	return found && { entries: found[1], keys: ["fallback", "agents", found[0]] };
}

export function isGlob(entry: string): boolean {
	return /[*?]/.test(entry);
}

/** `*` crosses slashes, since ids hold them, and nothing but `*` and `?` is special. */
export function globPattern(glob: string): RegExp {
	const source = glob
		.replace(/[^\w*?]/g, "\\$&")
		.replace(/\*+/g, ".*")
		.replaceAll("?", ".");
	return new RegExp(`^${source}$`, "i");
}

/**
 * The models that a chain entry names: all that match a glob, or else one. Of several with one bare id, it prefers in
 * turn one with credentials, the primary's provider, and the provider that sorts first.
 */
export function resolveEntry<Model extends ModelName>(
	entry: string,
	models: readonly Model[],
	hasCredentials: (model: Model) => boolean,
	primaryProvider: string | undefined,
): Resolved<Model>[] {
	const find = (wanted: string): Model[] => {
		const pattern = globPattern(wanted);
		// `openai/gpt-5` names OpenAI. It must not reach a reseller whose id happens to read the same.
		const byFullName = models.filter((model) => pattern.test(fullName(model)));
		const named = byFullName.length > 0 ? byFullName : models.filter(({ id }) => pattern.test(id));
		if (isGlob(wanted)) return named.filter(hasCredentials);
		const rank = (model: Model): number =>
			2 * Number(hasCredentials(model)) + Number(model.provider === primaryProvider);
		return named.sort((a, b) => rank(b) - rank(a) || a.provider.localeCompare(b.provider)).slice(0, 1);
	};
	const name = entry.trim().toLowerCase();
	// An id may itself end in what looks like a suffix, so the whole entry is tried first.
	const whole = find(name);
	const thinkingLevel = THINKING_LEVELS.find((level) => name.endsWith(`:${level}`));
	if (whole.length > 0 || !thinkingLevel) return whole.map((model) => ({ model }));
	return find(name.slice(0, name.lastIndexOf(":"))).map((model) => ({ model, thinkingLevel }));
}
