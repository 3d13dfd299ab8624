// `/fallback add` and `remove`.
import { fullName, globPattern, type ModelName, mainChain, type Resolved } from "../core/chain.ts";
import type { Services } from "../pi/services.ts";

/** Reads the files again, so that an edit made meanwhile is kept, and saves the chain as `change` leaves it for each word. */
async function editChain(
	{ session, selection }: Services,
	argument: string,
	change: (chain: readonly string[], word: string) => readonly string[],
): Promise<string> {
	const words = argument.split(/[\s,]+/).filter(Boolean);
	if (words.length === 0) throw new Error("Name at least one model: provider/id, a bare id or a glob.");
	session.config.load();
	const { entries, keys } = mainChain(session.settings.fallback, selection.primary);
	const chain = words.reduce(change, entries);
	const path = await session.config.save(keys, chain);
	return `Chain: ${chain.join(", ") || "empty"}. Saved to ${path}.`;
}

function namesOf({ models, selection }: Services, entry: string): string[] {
	return models.catalog.resolve(entry, selection.primary).map(({ model }) => fullName(model));
}

function asEntry({ model, thinkingLevel }: Resolved<ModelName>): string {
	return thinkingLevel ? `${fullName(model)}:${thinkingLevel}` : fullName(model);
}

/** A glob is saved as the models that it matches today, so that no model is ever used unasked. */
export async function add(services: Services, argument: string): Promise<string> {
	const { catalog } = services.models;
	const { ctx, output } = services.session;
	const keyless = new Set<string>();
	const saved = await editChain(services, argument, (chain, word) => {
		const present = chain.flatMap((entry) => namesOf(services, entry));
		const resolved = catalog.resolve(word, services.selection.primary);
		if (resolved.length === 0) throw new Error(`${JSON.stringify(word)} names no model.${catalog.suggestion(word)}`);
		for (const { model } of resolved) if (!ctx.modelRegistry.hasConfiguredAuth(model)) keyless.add(fullName(model));
		return [...chain, ...resolved.filter(({ model }) => !present.includes(fullName(model))).map(asEntry)];
	});
	for (const name of keyless) output.notice(`${name} has no credentials, and is skipped until /login.`, "warning");
	return saved;
}

/** Taking one model out of a glob leaves the others that it matches. */
export function remove(services: Services, argument: string): Promise<string> {
	return editChain(services, argument, (chain, word) => {
		const unwanted = namesOf(services, word);
		const rest = chain.flatMap((entry) => {
			if (globPattern(word).test(entry)) return [];
			const resolved = services.models.catalog.resolve(entry, services.selection.primary);
			const kept = resolved.filter(({ model }) => !unwanted.includes(fullName(model)));
			return kept.length === resolved.length ? [entry] : kept.map(asEntry);
		});
		if (rest.join() === chain.join())
			throw new Error(`${JSON.stringify(word)} is not in the chain: ${chain.join(", ") || "it is empty"}.`);
		return rest;
	});
}
