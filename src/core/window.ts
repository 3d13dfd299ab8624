// How much a model takes. Sizes are in pi's estimate, at four characters a token, unless they say otherwise.

const LEAST_REPLY_TOKENS = 1024;

export interface ContextWindow {
	/** By the provider's count. */
	tokens: number;
	/** The provider's tokens for each of pi's estimate. */
	scale: number;
	/** The provider named it. */
	isStated: boolean;
}

/** In tokens: what the provider has counted, and pi's estimate of what has been added since. */
export interface InputSize {
	counted: number;
	uncounted: number;
}

/** What a request may hold and still leave room for the reply. A large system prompt takes from the reply's part too. */
export function roomWithin({ tokens, scale }: ContextWindow, reserveTokens: number, systemTokens = 0): number {
	const share = Math.max(LEAST_REPLY_TOKENS, (tokens - systemTokens * scale) / 4);
	return (tokens - Math.min(reserveTokens, tokens / 4, share)) / scale;
}
