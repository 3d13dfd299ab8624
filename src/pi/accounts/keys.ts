// pi knows one credential for a provider. Each further account is therefore a provider of its own, with no models,
// whose credential pi resolves and we put in place of the first.
import type { Api, Model, SimpleStreamOptions } from "@earendil-works/pi-ai";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { ownerOf } from "../../core/target.ts";
import { processState } from "../process-state.ts";

export const CREDENTIAL_HEADER = /auth|key|token|secret|cookie/i;

export function secretsIn({ apiKey, headers }: Pick<SimpleStreamOptions, "apiKey" | "headers">): string[] {
	const values = Object.entries(headers ?? {}).map(
		([name, value]) => CREDENTIAL_HEADER.test(name) && value?.replace(/^Bearer /i, ""),
	);
	return [apiKey, ...values].filter((secret) => typeof secret === "string");
}

export async function onAccount(
	registry: ExtensionContext["modelRegistry"],
	model: Model<Api>,
	options: SimpleStreamOptions,
	account: string | undefined,
): Promise<{ model: Model<Api>; options: SimpleStreamOptions }> {
	const renewed = processState.renewedKeys.get(options.apiKey ?? "");
	if (account === undefined && !renewed) return { model, options };
	const auth =
		account === undefined
			? { apiKey: renewed }
			: await authOf(registry, ownerOf({ provider: model.provider, account }));
	const { apiKey: first } = options;
	const headers = Object.entries(options.headers ?? {}).map(([name, value]) => {
		if (first) return [name, value?.replaceAll(first, () => auth.apiKey ?? "") ?? null];
		return [name, name.toLowerCase() === "authorization" ? `Bearer ${auth.apiKey}` : value];
	});
	return {
		model: auth.baseUrl ? { ...model, baseUrl: auth.baseUrl } : model,
		options: { ...options, apiKey: auth.apiKey, headers: { ...Object.fromEntries(headers), ...auth.headers } },
	};
}

async function authOf(
	registry: ExtensionContext["modelRegistry"],
	owner: string,
): Promise<Pick<SimpleStreamOptions, "apiKey" | "headers"> & { baseUrl?: string }> {
	const resolved = await registry.getProviderAuth(owner).catch((error: Error) => {
		// pi's own words would quote the command, which may hold a secret.
		if (error.message.includes("OAuth refresh failed")) throw error;
	});
	if (!resolved) throw new Error(`No API key for the account ${owner}: its variable or command gave nothing.`);
	return resolved.auth;
}
