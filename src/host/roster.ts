import type { Api, Model } from "@earendil-works/pi-ai";
import { estimateTokens } from "@earendil-works/pi-coding-agent";
import type { ChildRules } from "../agents/family.ts";
import { closureOf } from "../health/cooldown.ts";
import type { HealthStore } from "../health/state.ts";
import type { Candidate } from "../policy/candidates.ts";
import { agentChain, mainChain, nameOf, providerOf, type Resolved, resolveEntry } from "../policy/chain.ts";
import { HOST_CAN_RECOVER, type Session } from "./session.ts";

export type PiModel = Model<Api>;

/** What a model must be able to take. */
export interface Demand {
	tokens: number;
	hasImages: boolean;
}

const NO_DEMAND: Demand = { tokens: 0, hasImages: false };
const ROOM_FOR_REPLY_TOKENS = 4096;

/** The models that the user allows, as pi's registry and our health records know them. */
export class Roster {
	readonly #session: Session;
	readonly #health: HealthStore;
	readonly #child: ChildRules | undefined;

	constructor(session: Session, health: HealthStore, child: ChildRules | undefined) {
		this.#session = session;
		this.#health = health;
		this.#child = child;
	}

	/** A virtual model's router sees a failure only through pi's own retry, and does its own falling back. */
	get isRouted(): boolean {
		return this.#session.ctx.model?.api === "pi-virtual";
	}

	/** The chain in force for this agent. */
	chain(primary: string): readonly string[] {
		return this.#session.fallbackEnabled && HOST_CAN_RECOVER && !this.isRouted ? this.configuredChain(primary) : [];
	}

	configuredChain(primary: string): readonly string[] {
		const { settings, subagentName } = this.#session;
		const own = subagentName === undefined ? undefined : agentChain(settings.fallback, subagentName);
		return own?.entries ?? this.#child?.fallbackModels ?? mainChain(settings.fallback, primary).entries;
	}

	find(name: string): PiModel | undefined {
		const { model, modelRegistry } = this.#session.ctx;
		if (model && nameOf(model) === name) return model;
		const provider = providerOf(name);
		return modelRegistry.find(provider, name.slice(provider.length + 1));
	}

	resolve(entry: string, primary: string): Resolved<PiModel> | undefined {
		const { modelRegistry } = this.#session.ctx;
		const hasCredentials = (model: PiModel): boolean => modelRegistry.hasConfiguredAuth(model);
		return resolveEntry(entry, modelRegistry.getAll(), hasCredentials, providerOf(primary));
	}

	/** The model with the thinking level that its chain entry asks for. */
	entryFor(name: string, primary: string): Resolved<PiModel> | undefined {
		const listed = name === primary ? [] : this.chain(primary).map((entry) => this.resolve(entry, primary));
		const model = this.find(name);
		return listed.find((resolved) => resolved && nameOf(resolved.model) === name) ?? (model && { model });
	}

	providerName(model: string): string {
		return this.#session.ctx.modelRegistry.getProviderDisplayName(providerOf(model));
	}

	/** The primary and its chain, each model once. */
	candidates(primary: string, demand: Demand = NO_DEMAND): Candidate[] {
		const all = [
			this.#assess(primary, this.find(primary), primary, demand),
			...this.assess(this.chain(primary), primary, demand),
		];
		return all.filter(({ model }, index) => all.findIndex((other) => other.model === model) === index);
	}

	assess(entries: readonly string[], primary: string, demand: Demand = NO_DEMAND): Candidate[] {
		return entries.map((entry) => this.#assess(entry, this.resolve(entry, primary)?.model, primary, demand));
	}

	/** Walks the whole conversation, so it is asked for only when a switch is in question. */
	conversation(): Demand {
		const { ctx } = this.#session;
		const { messages } = ctx.sessionManager.buildSessionProjection();
		const hasImage = (message: object): boolean =>
			"content" in message && Array.isArray(message.content) && message.content.some(({ type }) => type === "image");
		return {
			tokens: ctx.getContextUsage()?.tokens ?? messages.reduce((sum, message) => sum + estimateTokens(message), 0),
			hasImages: messages.some(hasImage),
		};
	}

	#assess(entry: string, model: PiModel | undefined, primary: string, demand: Demand): Candidate {
		if (!model) return { model: entry, contextWindow: 0, unusable: "unknown model" };
		const name = nameOf(model);
		const isBlind = demand.hasImages && name !== primary && !model.input.includes("image");
		return {
			model: name,
			contextWindow: model.contextWindow,
			unusable: this.#whyUnusable(model, primary, demand),
			...(isBlind && { drawback: "cannot see the conversation's images" }),
			closure: closureOf(this.#health.read(), name, Date.now()),
		};
	}

	#whyUnusable(model: PiModel, primary: string, { tokens }: Demand): string | undefined {
		if (!this.#session.ctx.modelRegistry.hasConfiguredAuth(model)) return "no credentials";
		const neededTokens = tokens + Math.min(model.maxTokens, ROOM_FOR_REPLY_TOKENS, model.contextWindow / 4);
		if (model.contextWindow > 0 && neededTokens > model.contextWindow) return "too small for the conversation";
		if (nameOf(model) !== primary && this.#child?.mayEndOn(model) === false)
			return "pi-subagents would reject its answer";
		return undefined;
	}
}
