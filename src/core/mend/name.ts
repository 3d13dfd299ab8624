const CHANNEL_TOKEN = /<\|[a-z_]+\|>.*$/s;
const NAMESPACE = /^[\w-]+(?:\.|::?|\/)/;

/** The one offered tool that is left of a name without its wrapping. A near name is another tool, and is never guessed. */
export function offeredName(given: string, offered: readonly string[], others: readonly string[]): string | undefined {
	const whole = given.replace(CHANNEL_TOKEN, "").trim().toLowerCase();
	const bare = whole.replace(NAMESPACE, "");
	// `github.read` may mean `mcp__github__read`, offered or not.
	const letters = (name: string): string => name.toLowerCase().replace(/[^\p{L}\d]/gu, "");
	const isMeant = (name: string): boolean =>
		[whole, bare].includes(name.toLowerCase()) || (whole !== bare && letters(name).endsWith(letters(whole)));
	const [only, second] = [...offered, ...others].filter(isMeant);
	const isExact = only !== undefined && [whole, bare].includes(only.toLowerCase());
	return isExact && second === undefined && offered.includes(only) ? only : undefined;
}
