import { type Context, createContext, Script } from "node:vm";

const MATCH_TIMEOUT_MS = 200;
const LITERAL = /^[\w :-]*$/;

/** The user's regular expressions. The settings have checked that each compiles; one that hangs is dropped. */
export class UserPatterns {
	readonly sources: readonly string[];
	readonly #compiled: Map<string, RegExp>;
	readonly #report: (problem: string) => void;
	#sandbox: Context | undefined;

	constructor(sources: readonly string[], report: (problem: string) => void) {
		this.sources = sources;
		this.#compiled = new Map(sources.map((source) => [source, new RegExp(source, "i")]));
		this.#report = report;
	}

	/** The first pattern that matches. */
	match(text: string): string | undefined {
		for (const [source, pattern] of this.#compiled) {
			if (LITERAL.test(source) ? pattern.test(text) : this.#testInTime(source, pattern, text)) return source;
		}
		return undefined;
	}

	/** Only a script with a timeout can interrupt a regular expression that backtracks. */
	#testInTime(source: string, pattern: RegExp, text: string): boolean {
		this.#sandbox = Object.assign(this.#sandbox ?? createContext(), { pattern, text });
		try {
			return new Script("pattern.test(text)").runInContext(this.#sandbox, { timeout: MATCH_TIMEOUT_MS }) === true;
		} catch {
			this.#compiled.delete(source);
			this.#report(`Retry pattern ${JSON.stringify(source)} ran for over ${MATCH_TIMEOUT_MS} ms and is skipped.`);
			return false;
		}
	}
}
