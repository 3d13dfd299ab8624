// Gets a new credential in the way that pi got the one that was refused.

import type { OAuthCredential } from "@earendil-works/pi-ai";
import { fingerprint } from "../../core/failure/redact.ts";
import type { Target } from "../../core/target.ts";
import { DEFAULT_ACCOUNT, ownerOf } from "../../core/target.ts";
import type { Credentials } from "../../pi/accounts/credentials.ts";
import type { Access } from "../../pi/accounts/keys.ts";
import { holderOf } from "../../pi/accounts/keys.ts";
import type { Attempt } from "../../pi/attempt/attempt.ts";
import type { Registry } from "../../pi/attempt/wrapper.ts";
import { ModelRuntime, readStoredCredential } from "../../sdk.ts";

/** Asking for a token that lasts this long makes pi refresh any. */
const LONGER_THAN_ANY_TOKEN_MS = 100 * 365 * 24 * 3_600_000;

export class Renewal {
	readonly #access: Access;
	readonly #registry: Registry;
	readonly #credentials: Credentials;

	constructor(access: Access, credentials: Credentials) {
		this.#access = access;
		this.#registry = access.registry;
		this.#credentials = credentials;
	}

	/** What a renewal would do, if the target's credential can be renewed at all. */
	describe(target: Target): string | undefined {
		const owner = holderOf(this.#access, target);
		if (this.#credentials.loginOf(owner)) return "renewed the login";
		const isCommand = this.#credentials.isCommand(owner) || this.#storedCommand(target) !== undefined;
		return isCommand ? "ran the key's command again, which gave a new key" : undefined;
	}

	/** Returns whether the next request will carry another credential. Throws if the login's host refuses. */
	async renew({ target, evidence: { key, token } }: Attempt): Promise<boolean> {
		const credentials = this.#credentials;
		const owner = holderOf(this.#access, target);
		const login = credentials.loginOf(owner);
		credentials.lookAtLogins();
		if (login) {
			await this.#refresh(owner, token ?? login.access);
			return credentials.loginOf(owner)?.access !== token;
		}
		const fresh = await (credentials.isCommand(owner)
			? this.#registry.getApiKeyForProvider(owner)
			: this.#rerunStored(target));
		if (!key || !fresh || fresh === key) return false;
		credentials.noteKey(owner, fresh);
		return true;
	}

	#storedCommand({ provider, account }: Target): string | undefined {
		const { authPath } = this.#access;
		const stored = account === undefined && authPath ? readStoredCredential?.(provider, authPath) : undefined;
		return stored?.type === "api_key" && stored.key?.startsWith("!") ? stored.key : undefined;
	}

	/** pi runs a command in auth.json only once, but that of a registered provider every time. */
	async #rerunStored(target: Target): Promise<string | undefined> {
		const { provider } = target;
		const command = this.#storedCommand(target);
		if (!command) return undefined;
		const helper = `${ownerOf({ provider, account: DEFAULT_ACCOUNT })}#${fingerprint(command)}`;
		this.#registry.registerProvider(helper, { apiKey: command });
		const cached = await this.#registry.getApiKeyForProvider(provider);
		const fresh = await this.#registry.getApiKeyForProvider(helper);
		if (cached && fresh) this.#access.memory.renewedKeys.set(cached, fresh);
		return fresh;
	}

	/** pi refreshes under its lock on auth.json, where we can see whether another process has been first. */
	async #refresh(owner: string, refusedToken: string): Promise<void> {
		const provider = this.#registry.getProvider(owner);
		const oauth = provider?.auth.oauth;
		if (!provider || !oauth) return;
		const refresh = async (login: OAuthCredential, signal: AbortSignal): Promise<OAuthCredential> =>
			login.access === refusedToken ? oauth.refresh(login, signal) : login;
		const runtime = await ModelRuntime.create({
			refreshOnCreate: false,
			modelsPath: null,
			authPath: this.#access.authPath,
		});
		const { name, stream, streamSimple } = provider;
		runtime.registerNativeProvider({
			id: owner,
			name,
			auth: { oauth: { ...oauth, refresh } },
			getModels: () => [],
			stream,
			streamSimple,
		});
		await runtime.getAuth(owner, { minOAuthValidityMs: LONGER_THAN_ANY_TOKEN_MS }).catch((error: Error) => {
			if (!error.message.includes("expires too soon")) throw error;
		});
	}
}
