// `/fallback account`.
import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import { DEFAULT_ACCOUNT, ownerOf } from "../core/target.ts";
import type { Services } from "../pi/services.ts";

const USAGE = "Usage: /fallback account <provider> <name>, such as openai-codex work.";

/** Saves another login for a provider. pi's own /login then signs in to it. */
export async function addLogin(
	{ session, accounts, models }: Services,
	argument: string,
	ctx: ExtensionCommandContext,
): Promise<string> {
	const [, provider, account] = argument.match(/^(\S+)\s+([\w.-]+)$/) ?? [];
	if (!provider || !account || account === DEFAULT_ACCOUNT) throw new Error(USAGE);
	const base = ctx.modelRegistry.getProvider(provider);
	if (!base) throw new Error(models.catalog.problemsInKeys("accounts", [provider])[0] ?? USAGE);
	if (!base.auth.oauth)
		throw new Error(`${provider} has no login. A second key goes under "accounts" in the settings.`);
	session.config.load();
	if (session.settings.accounts[provider]?.[account]?.apiKey)
		throw new Error(`${provider} has an account ${account} with a key already.`);
	await session.config.save(["accounts", provider, account, "login"], true);
	accounts.offerLogin(provider, account);
	const command = `/login ${ownerOf({ provider, account })}`;
	if (ctx.mode !== "tui") return `Added the account ${account}. Sign in with ${command}.`;
	ctx.ui.setEditorText(command);
	return `Added the account ${account}. Press Enter to sign in to it.`;
}
