// The part of pi's command line that a resume has to repeat.
import { resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { withoutCredentials } from "../../core/failure/redact.ts";
import { parseArgs } from "../../sdk.ts";

/** A flag, with its value if it has one. */
type Option = string[];

/** These choose the session or the kind of run, or are ours and are stored apart. */
const NOT_REPEATED =
	/^(?:-[pcrn]|--(?:print|continue|resume|fork|name|session(?:-id|-dir)?|no-session|fallback|keep-trying|max-spend|resilience-debug))(?:=|$)/;
const SECRET = /^--[\w-]*(?:key|token|secret|password|credentials?|auth)(?:=|$)/i;
/** The transcript restores the first three, and the others change nothing for the model. */
const OPTIONAL = /^--(?:model|provider|thinking|models|mode|offline|verbose|theme|use-theme|no-themes|tui-mode)$/;

function optionsIn(args: readonly string[]): Option[] {
	const options: Option[] = [];
	for (let at = 0; at < args.length && args[at] !== "--"; at++) {
		const [flag = "", next] = args.slice(at, at + 2);
		if (!flag.startsWith("-")) continue;
		// pi's parser knows which flags take a value.
		const { messages, fileArgs } = parseArgs([flag, next ?? ""]);
		const isValue =
			next !== undefined && (next.startsWith("-") ? takesDashes(flag) : messages.length + fileArgs.length === 0);
		const isPrompt = /^(?:-p|--print)$/.test(flag) && next?.startsWith("---");
		options.push(isValue ? [flag, next] : [flag]);
		if (isValue || isPrompt) at++;
	}
	return options;
}

function takesDashes(flag: string): boolean {
	return !parseArgs([flag, "--verbose"]).verbose;
}

/** Without its prompts and without any key. Only a job that had no user keeps its choice of model and mode. */
export function repeatedArguments(args: readonly string[], isUnattended: boolean): string[] {
	const kept = optionsIn(args).filter(([flag = ""]) => !NOT_REPEATED.test(flag) && !SECRET.test(flag));
	const binding = kept.filter(([flag = ""]) => !OPTIONAL.test(flag));
	const { apiKey = "" } = parseArgs([...args]);
	const repeated = binding.length > 0 && isUnattended ? kept : binding;
	return repeated.flat().map((word) => withoutCredentials(word, apiKey ? [apiKey] : []));
}

/** The flags of a job that `current` lacks, and that no transcript can restore. Another value for one counts as given. */
export function missingFlags(job: readonly string[], current: readonly string[]): string[] {
	const meaningOf = (args: string[]): object => {
		const {
			resumeFlags: _typed,
			extensions = [],
			skills = [],
			promptTemplates = [],
			appendSystemPrompt,
			...rest
		} = parseArgs(args);
		const paths = [extensions, skills, promptTemplates].map((list) => new Set(list.map((path) => resolve(path))));
		return {
			...rest,
			tools: rest.tools && new Set(rest.tools),
			excludeTools: new Set(rest.excludeTools),
			paths,
			appended: new Set(appendSystemPrompt),
		};
	};
	return optionsIn(job)
		.filter(
			(option) =>
				!OPTIONAL.test(String(option[0])) &&
				!isDeepStrictEqual(meaningOf([...option, "--verbose", ...current]), meaningOf(["--verbose", ...current])),
		)
		.map(([flag = ""]) => flag);
}
