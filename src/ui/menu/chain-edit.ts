// Editing a chain, as pure functions. An entry keeps the text that it was written with, suffix and all.

export interface Link {
	/** As it stands in the settings. */
	entry: string;
	/** The `provider/id` that it names, or the entry itself if it names no model. */
	model: string;
}

export type Chain = readonly Link[];

export function rankOf(chain: Chain, model: string): number {
	return chain.findIndex((link) => link.model === model);
}

/** `known` are links to take the text from, so that turning a model off and on again keeps its suffix. */
export function enable(chain: Chain, models: readonly string[], known: Chain = []): Chain {
	const present = new Set(chain.map(({ model }) => model));
	const entries = new Map(known.map(({ model, entry }) => [model, entry]));
	const added = [...new Set(models)].filter((model) => !present.has(model));
	return [...chain, ...added.map((model) => ({ model, entry: entries.get(model) ?? model }))];
}

export function disable(chain: Chain, models: readonly string[]): Chain {
	const unwanted = new Set(models);
	return chain.filter(({ model }) => !unwanted.has(model));
}

/** Removes the models if all are in the chain, and adds the missing ones if not. */
export function toggle(chain: Chain, models: readonly string[], known: Chain = []): Chain {
	const enabled = enable(chain, models, known);
	return enabled.length === chain.length ? disable(chain, models) : enabled;
}

export function move(chain: Chain, model: string, by: -1 | 1): Chain {
	const from = rankOf(chain, model);
	const [link, neighbour] = [chain[from], chain[from + by]];
	return link && neighbour ? chain.with(from, neighbour).with(from + by, link) : chain;
}

export function entriesOf(chain: Chain): string[] {
	return chain.map(({ entry }) => entry);
}
