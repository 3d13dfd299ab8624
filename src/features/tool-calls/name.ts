/** gpt-oss leaves the header of its next channel in the name. */
const CHANNEL_TOKEN = /<\|[a-z_]+\|>.*$/s;
/** The namespaces in which chat templates list the tools: OpenAI's and Kimi's, and Gemini's. Any other names a server. */
const TEMPLATE_NAMESPACE = /^(?:functions|default_api)[.:]/;

/** The one offered tool that is left of a name without its wrapping. A near name is another tool, and is never guessed. */
export function offeredName(given: string, offered: readonly string[], others: readonly string[]): string | undefined {
	const whole = given.replace(CHANNEL_TOKEN, "").trim().toLowerCase();
	const readings = [whole, whole.replace(TEMPLATE_NAMESPACE, "")];
	const [only, second] = [...offered, ...others].filter((name) => readings.includes(name.toLowerCase()));
	return only !== undefined && second === undefined && offered.includes(only) ? only : undefined;
}
