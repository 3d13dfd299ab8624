import { type ChildRules, childRules } from "../../agents/family.ts";
import { agentChain, fullName, mainChain, type Resolved } from "../../core/chain.ts";
import type { Candidate } from "../../core/policy/candidates.ts";
import { isOurChoice, targetOf } from "../../core/target.ts";
import type { Accounts } from "../accounts/accounts.ts";
import type { PiModel } from "../attempt/wrapper.ts";
import type { Features } from "../feature.ts";
import type { Session } from "../session.ts";
import { Catalog } from "./catalog.ts";
import type { ConversationSize } from "./conversation-size.ts";
import { Windows } from "./windows.ts";

const ROOM_FOR_REPLY_TOKENS = 4096;
const TOO_SMALL = "too small for the conversation";

/** The models that the user allows, and how each stands for a conversation. */
export class Models {
	readonly catalog: Catalog;
	readonly windows: Windows;
	/** A model that the user has chosen to go on with, until the primary is back. */
	chosen: string | undefined;
	readonly #session: Session;
	readonly #accounts: Accounts;
	readonly #features: Features;
	readonly #child: ChildRules | undefined;
	#hasCheckedNames = false;

	constructor(session: Session, accounts: Accounts, features: Features) {
		this.#session = session;
		this.#accounts = accounts;
		this.#child = session.subagentName === undefined ? undefined : childRules(session);
		this.#features = features;
		this.catalog = new Catalog(session.ctx);
		this.windows = new Windows(session, features);
	}

	/** The chain in force for this agent. */
	chain(primary: string): readonly string[] {
		if (!this.#session.fallbackEnabled) return [];
		return [...this.configuredChain(primary), ...(this.chosen ? [this.chosen] : [])];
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

	/** A line for each name in the settings that pi does not know. */
	misnamed(): string[] {
		const { settings, fallbackEnabled, chainEntries } = this.#session;
		return [
			...this.catalog.problemsIn(fallbackEnabled ? chainEntries : []),
			...this.catalog.problemsInKeys("fallback.byModel", fallbackEnabled ? Object.keys(settings.fallback.byModel) : []),
			...this.catalog.problemsInKeys("pace", Object.keys(settings.pace)),
			...this.catalog.problemsInKeys("accounts", Object.keys(settings.accounts)),
		];
	}

	warnOfMisnamed(): void {
		const { subagentName, output } = this.#session;
		if (this.#hasCheckedNames || subagentName !== undefined) return;
		this.#hasCheckedNames = true;
		for (const problem of this.misnamed()) output.warnOnce(problem);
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
			const mayFit = unusable === TOO_SMALL && this.#mayFit(model, size);
			const drawback = name === primary || !size ? undefined : this.#drawbackOf(model, size);
			const contextWindow = this.windows.limitOf(model).tokens;
			return this.#accounts.of(model.provider).map(({ account, problem }) => {
				const target = targetOf(name, account);
				const candidate = {
					target,
					contextWindow,
					unusable: unusable ?? problem,
					mayFit: mayFit && !problem,
					drawback,
				};
				const isOurs = isOurChoice(target, primary);
				return this.#features.all.reduce<Candidate>(
					(revised, feature) => feature.revise?.(revised, model, isOurs) ?? revised,
					candidate,
				);
			});
		});
	}

	#whyUnusable(model: PiModel, primary: string, size: ConversationSize | undefined): string | undefined {
		const { ctx, modelName } = this.#session;
		const isFallback = fullName(model) !== primary;
		// pi itself deals with a conversation that outgrows the model in use.
		if (fullName(model) === modelName) return undefined;
		if (!ctx.modelRegistry.hasConfiguredAuth(model)) return "no credentials";
		const { tokens } = this.windows.limitOf(model);
		const neededTokens = this.#tokensOn(model, size) + Math.min(model.maxTokens, ROOM_FOR_REPLY_TOKENS, tokens / 4);
		if (isFallback && this.#child?.mayEndOn(model) === false) return "pi-subagents would reject its answer";
		return tokens > 0 && neededTokens > tokens ? TOO_SMALL : undefined;
	}

	#mayFit(model: PiModel, size: ConversationSize | undefined): boolean {
		const room = this.windows.roomWithin(this.windows.limitOf(model), model);
		return this.windows.compactionFor(model).enabled && size !== undefined && size.fixed < room;
	}

	#drawbackOf(model: PiModel, size: ConversationSize): string | undefined {
		if (size.hasImages && !model.input.includes("image")) return "cannot see the conversation's images";
		const { enabled, reserveTokens } = this.windows.compactionFor(model);
		const { tokens } = this.windows.limitOf(model);
		const compacts = enabled && tokens > 0 && this.#tokensOn(model, size) + reserveTokens > tokens;
		return compacts ? "has to compact the conversation" : undefined;
	}

	#tokensOn(model: PiModel, size: ConversationSize | undefined): number {
		const scale = this.windows.learned(model)?.scale ?? 0;
		return size ? Math.max(size.tokens, size.estimated * scale) : 0;
	}
}
