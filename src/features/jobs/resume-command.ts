export interface Resumable {
	file: string;
	cwd: string;
	/** pi's arguments and ours. */
	command: readonly string[];
	flags: readonly string[];
}

/** The shell command that resumes a job unattended. pi would take a piped stdin for the start of its prompt. */
export function resumeCommand({ file, cwd, command, flags }: Resumable): string {
	const args = [quoted(file), ...[...command, ...flags].map(word)];
	return `cd ${quoted(cwd)} && pi --session ${args.join(" ")} -p '/retry now' </dev/null`;
}

const UNSHOWN = /[\p{Cc}\u202A-\u202E\u2066-\u2069]/u;

/** Text with a control character goes through printf, so that the command stays one line that a terminal only shows. */
function quoted(text: string): string {
	if (!UNSHOWN.test(text)) return `'${text.replaceAll("'", "'\\''")}'`;
	const octal = (byte: number): string => `\\${byte.toString(8).padStart(3, "0")}`;
	return `"$(printf '${text.replace(/[^\p{L}\d .,]/gu, (character) => Array.from(Buffer.from(character), octal).join(""))}')"`;
}

function word(text: string): string {
	return /^[\w./,:-]+$/.test(text) ? text : quoted(text);
}
