// `/fallback add` and `remove`.
import { fullName, globPattern, mainChain } from "../core/chain.ts";
import { exitWith } from "../pi/ending.ts";
import type { Engine } from "../pi/engine.ts";

/** Reads the files again, so that an edit made meanwhile is kept, and saves the chain that `change` makes. */
async function editChain(
	engine: Engine,
	argument: string,
	change: (entries: readonly string[], words: string[]) => string[],
): Promise<string> {
	const { session, selection } = engine;
	try {
		const words = argument.split(/[\s,]+/).filter(Boolean);
		if (words.length === 0) throw new Error("Name at least one model: provider/id, a bare id or a glob.");
		await session.config.load();
		const { entries, keys } = mainChain(session.settings.fallback, selection.primary);
		const chain = change(entries, words);
		const path = await session.config.save(keys, chain);
		return `Chain: ${chain.join(", ") || "empty"}. Saved to ${path}.`;
	} catch (error) {
		exitWith(session, 1);
		throw error;
	}
}

function namesOf({ models, selection }: Engine, entry: string): string[] {
	return models.catalog.resolve(entry, selection.primary).map(({ model }) => fullName(model));
}

/** A glob is saved as the models that it matches today, so that no model is ever used unasked. */
export function add(engine: Engine, argument: string): Promise<string> {
	const { catalog } = engine.models;
	return editChain(engine, argument, (entries, words) => {
		const chain = [...entries];
		const present = new Set(entries.flatMap((entry) => namesOf(engine, entry)));
		for (const word of words) {
			const resolved = catalog.resolve(word, engine.selection.primary);
			if (resolved.length === 0) throw new Error(`${JSON.stringify(word)} names no model.${catalog.suggestion(word)}`);
			for (const { model, thinkingLevel } of resolved) {
				if (!present.has(fullName(model)))
					chain.push(thinkingLevel ? `${fullName(model)}:${thinkingLevel}` : fullName(model));
				present.add(fullName(model));
			}
		}
		return chain;
	});
}

/** Taking one model out of a glob leaves the others that it matches. */
export function remove(engine: Engine, argument: string): Promise<string> {
	return editChain(engine, argument, (entries, words) =>
		words.reduce(
			(chain, word) => {
				const unwanted = namesOf(engine, word);
				const rest = chain.flatMap((entry) => {
					if (globPattern(word).test(entry)) return [];
					const kept = engine.models.catalog
						.resolve(entry, engine.selection.primary)
						.filter(({ model }) => !unwanted.includes(fullName(model)));
					if (kept.length === namesOf(engine, entry).length) return [entry];
					return kept.map(({ model, thinkingLevel }) =>
						thinkingLevel ? `${fullName(model)}:${thinkingLevel}` : fullName(model),
					);
				});
				if (rest.join() === chain.join())
					throw new Error(`${JSON.stringify(word)} is not in the chain: ${chain.join(", ") || "it is empty"}.`);
				return rest;
			},
			[...entries],
		),
	);
}
