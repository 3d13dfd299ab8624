import type { Agent } from "../../agents/discover.ts";
import type { Config } from "../../config/config.ts";
import { agentChain, fullName, isGlob, mainChain } from "../../core/chain.ts";
import type { Catalog } from "../../pi/models/catalog.ts";
import { type Chain, entriesOf, rankOf } from "./chain-edit.ts";

/** A row of the agent list. The main agent has no `agent`. */
export interface Owner {
	name: string;
	primary: string;
	agent?: Agent;
	/** What the user should know of how its package treats it. */
	caveats: string[];
}

export interface ShownChain {
	entries: readonly string[];
	source: "own" | "agent file" | "inherited";
}

/** The chains as saved, with the menu's unsaved edits over them. */
export class Drafts {
	readonly #config: Config;
	readonly #catalog: Catalog;
	/** `undefined` gives up a subagent's own chain. */
	readonly #edits = new Map<Owner, string[] | undefined>();

	constructor(config: Config, catalog: Catalog) {
		this.#config = config;
		this.#catalog = catalog;
	}

	get hasEdits(): boolean {
		return this.#edits.size > 0;
	}

	isEdited(owner: Owner): boolean {
		return this.#edits.has(owner);
	}

	chainOf(owner: Owner): ShownChain {
		const own = this.#edits.has(owner) ? this.#edits.get(owner) : this.#saved(owner);
		return own ? { entries: own, source: "own" } : this.#inheritedBy(owner);
	}

	linksOf(owner: Owner): Chain {
		const links = this.chainOf(owner).entries.map((entry) => {
			const [resolved] = isGlob(entry) ? [] : this.#catalog.resolve(entry, owner.primary);
			return { entry, model: resolved ? fullName(resolved.model) : entry };
		});
		return links.filter(({ model }, index) => rankOf(links, model) === index);
	}

	/** An edit that comes back to what is in force is no edit. */
	set(owner: Owner, chain: Chain): void {
		const entries = entriesOf(chain);
		const inForce = this.#saved(owner) ?? this.#inheritedBy(owner).entries;
		if (entries.join("\n") === inForce.join("\n")) this.#edits.delete(owner);
		else this.#edits.set(owner, entries);
	}

	inherit(owner: Owner): void {
		if (this.#saved(owner)) this.#edits.set(owner, undefined);
		else this.#edits.delete(owner);
	}

	/** Returns the files written. Throws at the first failure, and keeps the edits that were not saved. */
	async save(): Promise<string[]> {
		const paths = new Set<string>();
		for (const [owner, entries] of [...this.#edits]) {
			paths.add(await this.#config.save(this.#keysOf(owner), entries));
			if (this.#edits.get(owner) === entries) this.#edits.delete(owner);
		}
		return [...paths];
	}

	#keysOf({ agent, primary }: Owner): string[] {
		const { fallback } = this.#config.settings;
		if (!agent) return mainChain(fallback, primary).keys;
		return agentChain(fallback, agent.name)?.keys ?? ["fallback", "agents", agent.name];
	}

	#saved({ agent, primary }: Owner): readonly string[] | undefined {
		const { fallback } = this.#config.settings;
		return (agent ? agentChain(fallback, agent.name) : mainChain(fallback, primary))?.entries;
	}

	#inheritedBy({ agent, primary }: Owner): ShownChain {
		if (agent?.fallbackModels) return { entries: agent.fallbackModels, source: "agent file" };
		const { keys, entries } = mainChain(this.#config.settings.fallback, primary);
		const mainEdit = [...this.#edits].find(([other]) => !other.agent && this.#keysOf(other).join() === keys.join());
		return { entries: mainEdit?.[1] ?? entries, source: "inherited" };
	}
}
