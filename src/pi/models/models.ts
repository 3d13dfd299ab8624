import type { ChildRules } from "../../agents/family.ts";
import { agentChain, fullName, mainChain, type Resolved } from "../../core/chain.ts";
import type { Candidate } from "../../core/policy/candidates.ts";
import { targetOf } from "../../core/target.ts";
import { DEFAULT_COMPACTION_SETTINGS } from "../../sdk.ts";
import type { Accounts } from "../accounts/accounts.ts";
import type { PiModel } from "../attempt/wrapper.ts";
import type { Session } from "../session.ts";
import { Catalog } from "./catalog.ts";
import type { ConversationSize } from "./conversation-size.ts";
import { Spending } from "./spending.ts";

const ROOM_FOR_REPLY_TOKENS = 4096;

/** The models that the user allows, and how each stands for a conversation. */
export class Models {
	readonly catalog: Catalog;
	readonly spending: Spending;
	/** A model that the user has agreed to for this prompt only. */
	offered: string | undefined;
	readonly #session: Session;
	readonly #accounts: Accounts;
	readonly #child: ChildRules | undefined;

	constructor(session: Session, accounts: Accounts, child: ChildRules | undefined) {
		this.#session = session;
		this.#accounts = accounts;
		this.#child = child;
		this.catalog = new Catalog(session.ctx);
		this.spending = new Spending(session);
	}

	/** The chain in force for this agent. */
	chain(primary: string): readonly string[] {
		if (!this.#session.fallbackEnabled || this.#session.whyLeftToPi) return [];
		return [...this.configuredChain(primary), ...(this.offered ? [this.offered] : [])];
	}

	configuredChain(primary: string): readonly string[] {
		const { settings, subagentName } = this.#session;
		const own = subagentName === undefined ? undefined : agentChain(settings.fallback, subagentName);
		return own?.entries ?? this.#child?.fallbackModels ?? mainChain(settings.fallback, primary).entries;
	}

	/** The model with the thinking level that its chain entry asks for. */
	entryFor(name: string, primary: string): Resolved<PiModel> | undefined {
		const listed = name === primary ? [] : this.chain(primary).flatMap((entry) => this.catalog.resolve(entry, primary));
		const model = this.catalog.find(name);
		return listed.find((resolved) => fullName(resolved.model) === name) ?? (model && { model });
	}

	providerName(provider: string): string {
		return this.#session.ctx.modelRegistry.getProviderDisplayName(provider);
	}

	/** The primary and the entries, each model once on each of its accounts. */
	candidates(primary: string, entries: readonly string[], size?: ConversationSize): Candidate[] {
		const named = new Map<string, PiModel | undefined>([[primary, this.catalog.find(primary)]]);
		for (const entry of entries) {
			const resolved = this.catalog.resolve(entry, primary);
			if (resolved.length === 0) named.set(entry, undefined);
			for (const { model } of resolved) named.set(fullName(model), model);
		}
		return [...named].flatMap(([name, model]): Candidate[] => {
			if (!model) return [{ target: targetOf(name), contextWindow: 0, unusable: "unknown model" }];
			const unusable = this.#whyUnusable(model, primary, size);
			const drawback = name === primary || !size ? undefined : this.#drawbackOf(model, size);
			return this.#accounts.of(model.provider).map(({ account, problem }) => ({
				target: targetOf(name, account),
				contextWindow: model.contextWindow,
				unusable: unusable ?? problem,
				drawback,
			}));
		});
	}

	#whyUnusable(model: PiModel, primary: string, size: ConversationSize | undefined): string | undefined {
		const { ctx, modelName } = this.#session;
		const isFallback = fullName(model) !== primary;
		const overspent = isFallback ? this.spending.forbids(model) : undefined;
		// pi itself deals with a conversation that outgrows the model in use.
		if (overspent || fullName(model) === modelName) return overspent;
		if (!ctx.modelRegistry.hasConfiguredAuth(model)) return "no credentials";
		const neededTokens =
			(size?.tokens ?? 0) + Math.min(model.maxTokens, ROOM_FOR_REPLY_TOKENS, model.contextWindow / 4);
		if (model.contextWindow > 0 && neededTokens > model.contextWindow) return "too small for the conversation";
		return isFallback && this.#child?.mayEndOn(model) === false ? "pi-subagents would reject its answer" : undefined;
	}

	#drawbackOf(model: PiModel, { tokens, hasImages }: ConversationSize): string | undefined {
		if (hasImages && !model.input.includes("image")) return "cannot see the conversation's images";
		const compaction = { ...DEFAULT_COMPACTION_SETTINGS, ...this.#session.hostSettings().compaction };
		const reserveTokens = compaction.modelOverrides?.[fullName(model)]?.reserveTokens ?? compaction.reserveTokens;
		const compacts = compaction.enabled && model.contextWindow > 0 && tokens + reserveTokens > model.contextWindow;
		return compacts ? "has to compact the conversation" : undefined;
	}
}
