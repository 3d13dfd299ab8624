/** Where a request goes. Without `account`, it is on pi's own credential. */
export interface Target {
	provider: string;
	model: string;
	account?: string;
	/** The fingerprint of the credential, where that is known. Health belongs to it, and not to the account's name. */
	credential?: string;
}

export const DEFAULT_ACCOUNT = "default";

/** `provider/id`, as users write it. */
export function nameOf({ provider, model }: Target): string {
	return `${provider}/${model}`;
}

/** `provider`, or `provider@account`: whose limits a request counts against. */
export function ownerOf({ provider, account }: Pick<Target, "provider" | "account">): string {
	return account === undefined ? provider : `${provider}@${account}`;
}

/** What health and budgets are kept under. */
export function keyOf(target: Target): string {
	return `${ownerOf(target)}/${target.model}`;
}

/** The key that covers every model of the target's account. */
export function accountKeyOf(target: Target): string {
	return `${ownerOf(target)}/*`;
}

/** A model's id may hold slashes too. */
export function targetOf(name: string, account?: string): Target {
	const [provider = "", ...id] = name.split("/");
	return { provider, model: id.join("/"), ...(account === undefined ? {} : { account }) };
}

/** Whether it is another model or account than the user chose. */
export function isOurChoice(target: Target, primary: string): boolean {
	return nameOf(target) !== primary || target.account !== undefined;
}
