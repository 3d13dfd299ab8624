// The ways in which healthy servers count a prompt. Each has read all of it.
import { hasTools } from "./job.ts";

type Counter = (body: string) => number | undefined;

const tokensIn = (chars: number): number => Math.round(chars / 4);

/** Each makes a new counter, since some have a memory. */
export const USAGE_STYLES = {
	true: (): Counter => (body) => tokensIn(body.length),
	none: (): Counter => () => undefined,
	constant: (): Counter => () => 4096,
	"without the cache"(): Counter {
		let cachedChars = 0;
		return (body) => {
			if (!hasTools(body)) return tokensIn(body.length);
			const freshChars = Math.max(4, body.length - cachedChars);
			cachedChars = body.length;
			return tokensIn(freshChars);
		};
	},
	"by two tokenizers"(): Counter {
		let requests = 0;
		return (body) => tokensIn(body.length * (++requests % 2 === 0 ? 1 : 1.35));
	},
};

export type UsageStyle = keyof typeof USAGE_STYLES;
