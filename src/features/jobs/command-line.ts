// The part of pi's command line that a resume has to repeat. No value that may be a secret is stored.

import { resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { withoutCredentials } from "../../core/failure/redact.ts";
import type { StoredArgument, Withheld } from "../../report/entries.ts";
import { parseArgs } from "../../sdk.ts";

export const API_KEY_FLAG = "--api-key";

/** These choose the session, its folder or the kind of run, or are ours and are stored apart. */
const NOT_REPEATED =
	/^(?:-[pcrn]|--(?:print|continue|resume|fork|name|session(?:-id|-dir)?|no-session|agent-dir|fallback|keep-trying|max-spend|resilience-debug))$/;
/** The transcript restores the first three, and the others change nothing for the model. */
const OPTIONAL = /^--(?:model|provider|thinking|models|mode|offline|verbose|theme|use-theme|no-themes|tui-mode)$/;

interface Option {
	flag: string;
	value?: string;
	/** As it was typed. */
	words: string[];
}

function optionsIn(args: readonly string[]): Option[] {
	const options: Option[] = [];
	for (let at = 0; at < args.length && args[at] !== "--"; at++) {
		const [word = "", next] = args.slice(at, at + 2);
		if (!word.startsWith("-")) continue;
		const [, flag = word, joined] = word.match(/^(--[^=]+)=(.*)$/s) ?? [];
		const value = joined === undefined && isValueOf(flag, next) ? next : undefined;
		options.push({ flag, value: joined ?? value, words: value === undefined ? [word] : [word, value] });
		const isPrompt = /^(?:-p|--print)$/.test(flag) && next?.startsWith("---");
		if (value !== undefined || isPrompt) at++;
	}
	return options;
}

/** pi's parser knows which flags take a value. */
function isValueOf(flag: string, next: string | undefined): boolean {
	if (next === undefined) return false;
	if (next.startsWith("-")) return !parseArgs([flag, "--verbose"]).verbose;
	const { messages, fileArgs } = parseArgs([flag, next]);
	return messages.length + fileArgs.length === 0;
}

/** Only the extension that owns a flag knows whether its value is a secret. */
function isForeign({ words }: Option): boolean {
	return parseArgs(words).unknownFlags.size > 0;
}

/** The arguments to store. A session in the TUI leaves out its model and mode, which its user may have changed. */
export function repeatedArguments(
	args: readonly string[],
	isUnattended: boolean,
	env: NodeJS.ProcessEnv,
): StoredArgument[] {
	const { apiKey } = parseArgs([...args]);
	const kept = optionsIn(args).filter(({ flag }) => !NOT_REPEATED.test(flag));
	const binding = kept.filter(({ flag }) => !OPTIONAL.test(flag));
	// pi takes a key only together with a model.
	const repeated = binding.length > 0 && (isUnattended || apiKey) ? kept : binding;
	const variables = new Set<string>();
	return repeated.flatMap((option): StoredArgument[] => {
		const { flag, value, words } = option;
		if (value === undefined) return words;
		const holdsCredential = flag === API_KEY_FLAG || withoutCredentials(value, [apiKey ?? ""]) !== value;
		if (!holdsCredential && !isForeign(option)) return words;
		const variable = variableFor(flag, (name) => variables.has(name) || (env[name] ?? value) !== value);
		variables.add(variable);
		return words.length > 1 ? [flag, { variable }] : [{ variable, prefix: `${flag}=` }];
	});
}

/** `--db-pass` gives `DB_PASS`. A name that holds something else, as `PATH` does, would hand that to the flag. */
function variableFor(flag: string, isTaken: (name: string) => boolean): string {
	const plain = flag.replace(/^-+/, "").replace(/\W/g, "_").toUpperCase();
	let name = flag === API_KEY_FLAG || !/^[A-Z]./.test(plain) || isTaken(plain) ? `PI_FLAG_${plain}` : plain;
	for (let count = 2; isTaken(name); count++) name = `PI_FLAG_${plain}_${count}`;
	return name;
}

/** 0.4.0 stored "[redacted]" in place of a credential, and a resume must not pass that on to the model. */
export function migrated(stored: readonly StoredArgument[]): StoredArgument[] {
	return stored.map((word, at): StoredArgument => {
		if (typeof word !== "string" || !word.includes("[redacted]")) return word;
		const prefix = word.match(/^--[\w-]+=/)?.[0];
		return { variable: `${variableFor(prefix?.slice(0, -1) ?? String(stored[at - 1]), () => false)}_${at}`, prefix };
	});
}

/** Stands for a value that is withheld. No argument can hold this character. */
const UNKNOWN = "\0";

const asWord = (word: string | Withheld): string => (typeof word === "string" ? word : (word.prefix ?? "") + UNKNOWN);

/** The flags of a job that `current` lacks, and that no transcript can restore. Another value for one counts as given. */
export function missingFlags(job: readonly StoredArgument[], current: readonly string[]): string[] {
	const wanted = optionsIn(job.map(asWord));
	const given = optionsIn(current);
	const countOf = (flag: string, options: Option[]): number => options.filter((option) => option.flag === flag).length;
	const isMissing = ({ flag, value, words }: Option): boolean =>
		value === UNKNOWN
			? countOf(flag, given) < countOf(flag, wanted)
			: !isDeepStrictEqual(meaningOf([...words, "--verbose", ...current]), meaningOf(["--verbose", ...current]));
	const missing = wanted.filter((option) => !OPTIONAL.test(option.flag) && isMissing(option));
	return [...new Set(missing.map(({ flag }) => flag))];
}

/** Equal for two command lines that differ only in order and in how a path is written. */
function meaningOf(args: string[]): object {
	const {
		resumeFlags: _typed,
		extensions = [],
		skills = [],
		promptTemplates = [],
		appendSystemPrompt,
		...rest
	} = parseArgs(args);
	return {
		...rest,
		tools: rest.tools && new Set(rest.tools),
		excludeTools: new Set(rest.excludeTools),
		paths: [extensions, skills, promptTemplates].map((list) => new Set(list.map((path) => resolve(path)))),
		appended: new Set(appendSystemPrompt),
	};
}
