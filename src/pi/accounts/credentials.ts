import type { OAuthCredential } from "@earendil-works/pi-ai";
import type { Failure } from "../../core/failure/failure.ts";
import { fingerprint } from "../../core/failure/redact.ts";
import type { Target } from "../../core/target.ts";
import type { Attempt } from "../attempt/attempt.ts";
import type { Registry } from "../attempt/wrapper.ts";
import { type Access, holderOf, storedLogin } from "./keys.ts";

/** Which credential a request carries. */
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
		const key = this.loginOf(owner)?.refresh ?? (await this.#keyOf(owner));
		return key && fingerprint(this.#access.memory.renewedKeys.get(key) ?? key);
	}

	/** A limit outlives a key that a command changes by itself. */
	async identityOf(target: Target): Promise<string | undefined> {
		const owner = holderOf(this.#access, target);
		const identity =
			this.#identities.get(owner) ?? (this.isCommand(owner) ? Promise.resolve(undefined) : this.fingerprintOf(target));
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
		const key = this.loginOf(owner)?.access ?? (this.isCommand(owner) ? undefined : await this.#keyOf(owner));
		return key ? [key] : [];
	}

	/** The fingerprint of a credential that is refused, whatever its source. */
	async blamedBy({ class: failureClass }: Failure, { target, evidence }: Attempt): Promise<string | undefined> {
		const owner = holderOf(this.#access, target);
		if (evidence.key && this.isCommand(owner)) this.noteKey(owner, evidence.key);
		return failureClass === "auth" ? this.fingerprintOf(target) : undefined;
	}

	/** A command has given this key last. */
	noteKey(owner: string, key: string): void {
		this.#keys.set(owner, Promise.resolve(key));
	}

	#keyOf(owner: string): Promise<string | undefined> {
		const key = this.#keys.get(owner) ?? this.#registry.getApiKeyForProvider(owner);
		this.#keys.set(owner, key);
		return key;
	}

	loginOf(owner: string): OAuthCredential | undefined {
		return this.#registry.getProviderAuthStatus(owner).source === "runtime"
			? undefined
			: storedLogin(this.#access, owner);
	}

	isCommand(owner: string): boolean {
		return this.#registry.getProviderAuthStatus(owner).source === "models_json_command";
	}
}
