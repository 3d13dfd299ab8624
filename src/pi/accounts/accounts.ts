import type { Provider } from "@earendil-works/pi-ai";
import type { Account } from "../../config/settings.ts";
import { fingerprint } from "../../core/failure/redact.ts";
import { DEFAULT_ACCOUNT, ownerOf, type Target, targetOf } from "../../core/target.ts";
import type { Session } from "../session.ts";

export interface AccountState {
	/** Absent for pi's own credential. */
	account?: string;
	/** Why it cannot be used. */
	problem?: string;
}

/** A provider's accounts, and which of them is in use. */
export class Accounts {
	readonly #session: Session;
	/** What each account's provider was registered with. */
	readonly #registered = new Map<string, string>();
	readonly #live: Map<string, string>;

	constructor(session: Session) {
		this.#session = session;
		this.#live = session.home.memory.liveAccounts;
		for (const provider of session.settings.enabled ? Object.keys(session.settings.accounts) : []) {
			if (session.ctx.modelRegistry.getProvider(provider)) this.of(provider);
		}
	}

	/** The account in use first, then pi's own and the others in order. */
	of(provider: string): AccountState[] {
		const { settings, whyLeftToPi, ctx } = this.#session;
		// A router's requests go round the wrapper, which alone can change the key.
		const isRouted = whyLeftToPi && provider === ctx.model?.provider;
		const configured = isRouted ? [] : Object.entries(settings.accounts[provider] ?? {});
		const states: AccountState[] = [
			{},
			...configured.map(([account, how]) => ({ account, problem: this.#prepare(provider, account, how) })),
		];
		const live = this.#live.get(provider);
		return states.sort((a, b) => Number(b.account === live) - Number(a.account === live));
	}

	/** The model on the account that its provider is on. */
	targetFor(name: string): Target {
		const { provider } = targetOf(name);
		const live = this.#live.get(provider);
		if (live !== undefined && !this.#session.settings.accounts[provider]?.[live]) this.#live.delete(provider);
		return targetOf(name, this.#live.get(provider));
	}

	/** Adds the account's entry to pi's /login, with no warning that nobody has used it yet. */
	offerLogin(provider: string, account: string): void {
		this.#register(provider, account, { login: true });
	}

	use({ provider, account }: Target): void {
		if (account === undefined) this.#live.delete(provider);
		else this.#live.set(provider, account);
	}

	#prepare(provider: string, account: string, how: Account): string | undefined {
		const problem = this.#register(provider, account, how);
		if (problem) this.#session.output.warnOnce(`The account ${account} of ${provider} is skipped: ${problem}.`);
		return problem;
	}

	#register(provider: string, account: string, { apiKey, login }: Account): string | undefined {
		const registry = this.#session.ctx.modelRegistry;
		const { isOwn, memory } = this.#session.home;
		const named = ownerOf({ provider, account });
		// A host's tenants may share pi's registry, and give their accounts the same names.
		const owner = apiKey && !isOwn ? `${named}#${fingerprint(apiKey)}` : named;
		memory.accountProviders.set(named, owner);
		const base = registry.getProvider(provider);
		if (account === DEFAULT_ACCOUNT || account.includes("/"))
			return `its name may not be "${DEFAULT_ACCOUNT}" or hold a slash`;
		if (!base || Boolean(apiKey) === Boolean(login)) return "it needs either apiKey or login";
		if (login && !base.auth.oauth) return "the provider has no login";
		this.#addProvider(owner, base, account, apiKey);
		if (registry.getProviderAuthStatus(owner).configured) return undefined;
		return login ? "nobody is signed in to it; use /login" : "its variable is not set";
	}

	/** A provider with no models, through which pi resolves the account's key or keeps its login. */
	#addProvider(id: string, base: Provider, account: string, apiKey: string | undefined): void {
		if (this.#registered.get(id) === (apiKey ?? "")) return;
		this.#registered.set(id, apiKey ?? "");
		const registry = this.#session.ctx.modelRegistry;
		const name = `${base.name} (${account})`;
		const oauth = base.auth.oauth && { ...base.auth.oauth, name: `${base.auth.oauth.name} (${account})` };
		const { stream, streamSimple } = base;
		if (apiKey) registry.registerProvider(id, { name, apiKey });
		else registry.registerProvider({ id, name, auth: { oauth }, getModels: () => [], stream, streamSimple });
	}
}
