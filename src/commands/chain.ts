// `/fallback add` and `remove`.
import { fullName, globPattern, mainChain } from "../core/chain.ts";
import { exitWith } from "../pi/exit-status.ts";
import type { Services } from "../pi/services.ts";

/** Reads the files again, so that an edit made meanwhile is kept, and saves the chain that `change` makes. */
async function editChain(
	services: Services,
	argument: string,
	change: (entries: readonly string[], words: string[]) => string[],
): Promise<string> {
	const { session, selection } = services;
	try {
		const words = argument.split(/[\s,]+/).filter(Boolean);
		if (words.length === 0) throw new Error("Name at least one model: provider/id, a bare id or a glob.");
		session.config.load();
		const { entries, keys } = mainChain(session.settings.fallback, selection.primary);
		const chain = change(entries, words);
		const path = await session.config.save(keys, chain);
		return `Chain: ${chain.join(", ") || "empty"}. Saved to ${path}.`;
	} catch (error) {
		exitWith(session, 1);
		throw error;
	}
}

function namesOf({ models, selection }: Services, entry: string): string[] {
	return models.catalog.resolve(entry, selection.primary).map(({ model }) => fullName(model));
}

/** A glob is saved as the models that it matches today, so that no model is ever used unasked. */
export async function add(services: Services, argument: string): Promise<string> {
	const { catalog } = services.models;
	const { ctx, output } = services.session;
	const keyless = new Set<string>();
	const saved = await editChain(services, argument, (entries, words) => {
		const chain = [...entries];
		const present = new Set(entries.flatMap((entry) => namesOf(services, entry)));
		for (const word of words) {
			const resolved = catalog.resolve(word, services.selection.primary);
			if (resolved.length === 0) throw new Error(`${JSON.stringify(word)} names no model.${catalog.suggestion(word)}`);
			for (const { model, thinkingLevel } of resolved) {
				if (!present.has(fullName(model)))
					chain.push(thinkingLevel ? `${fullName(model)}:${thinkingLevel}` : fullName(model));
				present.add(fullName(model));
				if (!ctx.modelRegistry.hasConfiguredAuth(model)) keyless.add(fullName(model));
			}
		}
		return chain;
	});
	for (const name of keyless) output.notice(`${name} has no credentials, and is skipped until /login.`, "warning");
	return saved;
}

/** Taking one model out of a glob leaves the others that it matches. */
export function remove(services: Services, argument: string): Promise<string> {
	return editChain(services, argument, (entries, words) =>
		words.reduce(
			(chain, word) => {
				const unwanted = namesOf(services, word);
				const rest = chain.flatMap((entry) => {
					if (globPattern(word).test(entry)) return [];
					const kept = services.models.catalog
						.resolve(entry, services.selection.primary)
						.filter(({ model }) => !unwanted.includes(fullName(model)));
					if (kept.length === namesOf(services, entry).length) return [entry];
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
