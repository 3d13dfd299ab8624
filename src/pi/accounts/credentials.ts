import type { OAuthCredential } from "@earendil-works/pi-ai";
import type { Failure } from "../../core/failure/failure.ts";
import { fingerprint } from "../../core/failure/redact.ts";
import { DEFAULT_ACCOUNT, ownerOf, type Target } from "../../core/target.ts";
import { ModelRuntime, readStoredCredential } from "../../sdk.ts";
import type { Attempt } from "../attempt/attempt.ts";
import type { Registry } from "../attempt/wrapper.ts";
import { type Access, holderOf, storedLogin } from "./keys.ts";

/** Asking for a token that lasts this long makes pi refresh any. */
const LONGER_THAN_ANY_TOKEN_MS = 100 * 365 * 24 * 3_600_000;

/** Which credential a request carries, and getting a new one when that is refused. */
export class Credentials {
	readonly #access: Access;
	readonly #registry: Registry;
	/** By owner, since the latest prompt. A key's command is not run for every look at the chain. */
	readonly #keys = new Map<string, Promise<string | undefined>>();
	/** By owner, for as long as requests are answered. */
	readonly #identities = new Map<string, Promise<string | undefined>>();

	readonly #latestIdentities = new Map<string, string | undefined>();

	constructor(access: Access) {
		this.#access = access;
		this.#registry = access.registry;
	}

	/** The user may have changed any of them. */
	lookAgain(): void {
		this.#keys.clear();
		this.#identities.clear();
	}

	/** A request has failed or is waiting, and a new `/login` must be noticed. */
	lookAtLogins(): void {
		this.#identities.clear();
	}

	/** A login goes by its refresh token, since resolving it could refresh it. A new `/login` gives a new one. */
	async fingerprintOf(target: Target): Promise<string | undefined> {
		const owner = holderOf(this.#access, target);
		const key = this.#login(owner)?.refresh ?? (await this.#keyOf(owner));
		return key && fingerprint(this.#access.memory.renewedKeys.get(key) ?? key);
	}

	/** A limit outlives a key that a command changes by itself. */
	async identityOf(target: Target): Promise<string | undefined> {
		const owner = holderOf(this.#access, target);
		const identity =
			this.#identities.get(owner) ?? (this.#isCommand(owner) ? Promise.resolve(undefined) : this.fingerprintOf(target));
		this.#identities.set(owner, identity);
		this.#latestIdentities.set(owner, await identity);
		return identity;
	}

	/** What `identityOf` last gave, which it does before each request. */
	latestIdentityOf(target: Target): string | undefined {
		return this.#latestIdentities.get(holderOf(this.#access, target));
	}

	/** What must not be shown of an attempt that no wrapper saw. */
	async secretsOf(target: Target): Promise<string[]> {
		const owner = holderOf(this.#access, target);
		const key = this.#login(owner)?.access ?? (this.#isCommand(owner) ? undefined : await this.#keyOf(owner));
		return key ? [key] : [];
	}

	/** The fingerprint of a credential that is refused, whatever its source. */
	async blamedBy({ class: failureClass }: Failure, { target, evidence }: Attempt): Promise<string | undefined> {
		const owner = holderOf(this.#access, target);
		if (evidence.key && this.#isCommand(owner)) this.#keys.set(owner, Promise.resolve(evidence.key));
		return failureClass === "auth" ? this.fingerprintOf(target) : undefined;
	}

	/** Says what was renewed, if the next request will carry another credential. Throws if the login's host refuses. */
	async renew({ target, evidence: { key, token } }: Attempt): Promise<string | undefined> {
		const owner = holderOf(this.#access, target);
		const login = this.#login(owner);
		this.lookAtLogins();
		if (login) {
			await this.#refresh(owner, token ?? login.access);
			return this.#login(owner)?.access === token ? undefined : "renewed the login";
		}
		const fresh = this.#isCommand(owner)
			? await this.#registry.getApiKeyForProvider(owner)
			: await this.#rerunStored(target);
		if (!key || !fresh || fresh === key) return undefined;
		this.#keys.set(owner, Promise.resolve(fresh));
		return "ran the key's command again, which gave a new key";
	}

	#keyOf(owner: string): Promise<string | undefined> {
		const key = this.#keys.get(owner) ?? this.#registry.getApiKeyForProvider(owner);
		this.#keys.set(owner, key);
		return key;
	}

	#login(owner: string): OAuthCredential | undefined {
		return this.#registry.getProviderAuthStatus(owner).source === "runtime"
			? undefined
			: storedLogin(this.#access, owner);
	}

	#isCommand(owner: string): boolean {
		return this.#registry.getProviderAuthStatus(owner).source === "models_json_command";
	}

	/** pi runs a command in auth.json only once, but that of a registered provider every time. */
	async #rerunStored({ provider, account }: Target): Promise<string | undefined> {
		const stored =
			account === undefined && this.#access.authPath
				? readStoredCredential?.(provider, this.#access.authPath)
				: undefined;
		if (stored?.type !== "api_key" || !stored.key?.startsWith("!")) return undefined;
		const helper = `${ownerOf({ provider, account: DEFAULT_ACCOUNT })}#${fingerprint(stored.key)}`;
		this.#registry.registerProvider(helper, { apiKey: stored.key });
		const [cached, fresh] = [
			await this.#registry.getApiKeyForProvider(provider),
			await this.#registry.getApiKeyForProvider(helper),
		];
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
