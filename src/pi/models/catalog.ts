import type { Api, Model } from "@earendil-works/pi-ai";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { fullName, isGlob, type Resolved, resolveEntry } from "../../core/chain.ts";
import { likelyMeaning } from "../../core/spelling.ts";
import { targetOf } from "../../core/target.ts";

type PiModel = Model<Api>;

/** Finds models in pi's registry. `find` and `getAll` there build every model anew, which can take a second. */
export class Catalog {
	readonly #ctx: ExtensionContext;
	readonly #resolved = new Map<string, Resolved<PiModel>[]>();
	#available: PiModel[] = [];
	#all: PiModel[] | undefined;

	constructor(ctx: ExtensionContext) {
		this.#ctx = ctx;
	}

	/** The models that a chain entry names. */
	resolve(entry: string, primary: string): Resolved<PiModel>[] {
		const available = this.#ctx.modelRegistry.getAvailable();
		// pi replaces every model when anything changes.
		if (available.length !== this.#available.length || available.at(-1) !== this.#available.at(-1)) {
			this.#resolved.clear();
			this.#all = undefined;
			this.#available = available;
		}
		const { provider } = targetOf(primary);
		const key = `${provider}\n${entry}`;
		const resolved = this.#resolved.get(key) ?? this.#lookUp(entry, provider);
		this.#resolved.set(key, resolved);
		return resolved;
	}

	find(name: string): PiModel | undefined {
		const { model } = this.#ctx;
		if (model && fullName(model) === name) return model;
		const found = this.resolve(name, name).map((resolved) => resolved.model);
		return found.find((other) => fullName(other) === name);
	}

	/** A line for each entry that names no model, with what it may mean. */
	problemsIn(entries: readonly string[]): string[] {
		const unknown = [...new Set(entries)].filter((entry) => this.resolve(entry, "").length === 0);
		return unknown.map((entry) => `The fallback ${JSON.stringify(entry)} names no model.${this.suggestion(entry)}`);
	}

	/** The same for the keys of a table in the settings: `provider`, `provider/*` or `provider/id`. */
	problemsInKeys(setting: string, keys: readonly string[]): string[] {
		const { modelRegistry } = this.#ctx;
		return keys.flatMap((key) => {
			const { provider, model } = targetOf(key.toLowerCase());
			const providers = [...new Set(modelRegistry.getAvailable().map((one) => one.provider))];
			const known = modelRegistry.getProvider(providers.find((id) => id.toLowerCase() === provider) ?? provider);
			const where = `"${setting}.${key}" names no`;
			if (!known) {
				const likely = likelyMeaning(provider, providers);
				return `${where} provider.${likely ? ` Did you mean ${likely}?` : ""}`;
			}
			const isKnown = ["", "*"].includes(model) || known.getModels().some(({ id }) => id.toLowerCase() === model);
			return isKnown ? [] : `${where} model.${this.suggestion(key)}`;
		});
	}

	/** The named provider's near models come first, and then a reseller's model of that name. */
	suggestion(entry: string): string {
		const names = this.#ctx.modelRegistry.getAvailable().map(fullName);
		const typed = entry.trim().replace(/:[a-z]+$/, "");
		const likely = likelyMeaning(typed, names, (name) => (typed.includes("/") ? name : targetOf(name).model));
		const longer = names.filter((name) => name.toLowerCase().includes(typed.toLowerCase()));
		const own = longer.filter((name) => name.toLowerCase().startsWith(typed.toLowerCase()));
		const resold = longer.filter((name) => name.toLowerCase().endsWith(`/${typed.toLowerCase()}`));
		const near = new Set([likely ?? [], own.slice(0, 2), resold.slice(0, 1)].flat());
		const shown = near.size > 0 ? [...near] : longer.slice(0, 1);
		return shown.length > 0 ? ` Did you mean ${shown.join(" or ")}?` : " /fallback list shows those that there are.";
	}

	#lookUp(entry: string, primaryProvider: string): Resolved<PiModel>[] {
		const { modelRegistry } = this.#ctx;
		const among = (models: readonly PiModel[]): Resolved<PiModel>[] =>
			resolveEntry(entry, models, (model) => modelRegistry.hasConfiguredAuth(model), primaryProvider);
		const { provider, model } = targetOf(entry.trim().toLowerCase());
		const offered = model ? this.#available.filter((one) => one.provider.toLowerCase() === provider) : [];
		const found = among(offered.length > 0 ? offered : this.#available);
		if (isGlob(entry) || (found.length > 0 && (offered.length > 0 || !model))) return found;
		// A full name in the catalog wins over a reseller's id that reads the same, even where it has no credentials.
		const named = model ? among(modelRegistry.getProvider(provider)?.getModels() ?? []) : [];
		// An entry that starts with a provider that the user has credentials for means that provider, and no other.
		if (named.length > 0 || offered.length > 0) return named;
		if (found.length > 0) return found;
		this.#all ??= modelRegistry.getAll();
		return among(this.#all);
	}
}
