// pi knows one credential for a provider. Each other account is therefore a provider of its own, with no models,
// whose credential pi resolves and we put in place of the first.
import type { Api, Model, OAuthCredential, SimpleStreamOptions } from "@earendil-works/pi-ai";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { ownerOf, type Target } from "../../core/target.ts";
import { readStoredCredential } from "../../sdk.ts";
import type { Memory } from "../home.ts";

/** The way to one home's providers and credentials. It refers to no session. */
export interface Access {
	registry: ExtensionContext["modelRegistry"];
	memory: Memory;
	/** Of pi's `auth.json`, where that is known. */
	authPath: string | undefined;
}

/** The provider under which pi resolves the credential. */
export function holderOf({ memory }: Pick<Access, "memory">, target: Pick<Target, "provider" | "account">): string {
	return memory.accountProviders.get(ownerOf(target)) ?? ownerOf(target);
}

export const CREDENTIAL_HEADER = /auth|key|token|secret|cookie/i;

export function secretsIn({ apiKey, headers }: Pick<SimpleStreamOptions, "apiKey" | "headers">): string[] {
	const values = Object.entries(headers ?? {}).map(
		([name, value]) => CREDENTIAL_HEADER.test(name) && value?.replace(/^Bearer /i, ""),
	);
	return [apiKey, ...values].filter((secret) => typeof secret === "string");
}

/** The call with the account's credential in place of pi's own. */
export async function onAccount<Call extends { model: Model<Api>; options: SimpleStreamOptions }>(
	access: Access,
	call: Call,
	account: string | undefined,
): Promise<Call> {
	const { model, options } = call;
	const renewed = access.memory.renewedKeys.get(options.apiKey ?? "");
	if (account === undefined && !renewed) return call;
	const auth =
		account === undefined ? { apiKey: renewed } : await authOf(access, { provider: model.provider, account });
	const { apiKey: first } = options;
	const given = Object.entries(options.headers ?? {});
	const headers = given.map(([name, value]) => {
		if (first) return [name, value?.replaceAll(first, () => auth.apiKey ?? "") ?? null];
		return [name, value && /authorization$/i.test(name) ? `Bearer ${auth.apiKey}` : value];
	});
	// Cloudflare's gateway takes its key in a header of its own, and would pass an `apiKey` on to the model's maker.
	const isForGateway = !first && given.some(([name, value]) => value && /-authorization$/i.test(name));
	const apiKey = isForGateway ? undefined : auth.apiKey;
	return {
		...call,
		model: auth.baseUrl ? { ...model, baseUrl: auth.baseUrl } : model,
		options: { ...options, apiKey, headers: { ...Object.fromEntries(headers), ...auth.headers } },
	};
}

async function authOf(
	access: Access,
	target: Pick<Target, "provider" | "account">,
): Promise<Pick<SimpleStreamOptions, "apiKey" | "headers"> & { baseUrl?: string }> {
	const resolved = await access.registry.getProviderAuth(holderOf(access, target)).catch((error: Error) => {
		// pi's own words would quote the command, which may hold a secret.
		if (error.message.includes("OAuth refresh failed")) throw error;
	});
	if (!resolved)
		throw new Error(`No API key for the account ${ownerOf(target)}: its variable or command gave nothing.`);
	return resolved.auth;
}

/** A login as pi has it stored now. */
export function storedLogin({ authPath }: Access, owner: string): OAuthCredential | undefined {
	const credential = authPath ? readStoredCredential?.(owner, authPath) : undefined;
	return credential?.type === "oauth" ? credential : undefined;
}
