import { homedir } from "node:os";
import { join } from "node:path";
import type { StoredArgument } from "../../report/entries.ts";
import { CONFIG_DIR_NAME } from "../../sdk.ts";
import { API_KEY_FLAG, migrated } from "./command-line.ts";

export interface Resumable {
	file: string;
	cwd: string;
	agentDir: string | undefined;
	/** pi's arguments and ours. */
	command: readonly StoredArgument[];
	flags: readonly string[];
}

/**
 * The shell command that resumes a job unattended. It is a subshell, so that a variable which is not set fails only
 * this command of a list. pi would take a piped stdin for the start of its prompt.
 */
export function resumeCommand({ file, cwd, agentDir, command, flags }: Resumable): string {
	const isDefaultFolder = agentDir === undefined || agentDir === join(homedir(), CONFIG_DIR_NAME, "agent");
	const folder = isDefaultFolder ? "" : `PI_CODING_AGENT_DIR=${quoted(agentDir)} `;
	const args = [quoted(file), ...migrated(command).map(shellWord), ...flags.map(word)];
	return `(cd ${quoted(cwd)} && ${folder}pi --session ${args.join(" ")} -p '/retry now' </dev/null)`;
}

/** `--api-key` and its value are left out when the variable is not set, since pi may have a key of its own. */
function shellWord(argument: StoredArgument, at: number, all: readonly StoredArgument[]): string {
	const next = all[at + 1];
	if (argument === API_KEY_FLAG && typeof next === "object") return `\${${nameOf(next)}:+${API_KEY_FLAG}}`;
	if (typeof argument === "string") return word(argument);
	const name = nameOf(argument);
	if (all[at - 1] === API_KEY_FLAG) return `\${${name}:+"$${name}"}`;
	return `${argument.prefix ? word(argument.prefix) : ""}"\${${name}:?}"`;
}

/** The name comes from a file, and goes into a shell. */
function nameOf({ variable }: { variable: string }): string {
	return variable.replace(/\W/g, "_");
}

const UNSHOWN = /[\p{Cc}\u202A-\u202E\u2066-\u2069]/u;

/** Text with a control character goes through printf, so that the command stays one line that a terminal only shows. */
function quoted(text: string): string {
	if (!UNSHOWN.test(text)) return `'${text.replaceAll("'", "'\\''")}'`;
	const octal = (byte: number): string => `\\${byte.toString(8).padStart(3, "0")}`;
	return `"$(printf '${text.replace(/[^\p{L}\d .,]/gu, (character) => Array.from(Buffer.from(character), octal).join(""))}')"`;
}

function word(text: string): string {
	return /^[\w./,:-][\w./,:=-]*$/.test(text) ? text : quoted(text);
}
