import { storedFlags } from "../../pi/flags.ts";
import type { Session } from "../../pi/session.ts";
import { latestOfRun } from "../../report/entries.ts";
import { API_KEY_FLAG, migrated, missingFlags } from "./command-line.ts";
import { resumeCommand } from "./resume-command.ts";

/** Puts our flags of the job in force again. Throws if the job had another flag that this process lacks. */
export function restoreFlags({ ctx, config, home, isJob, output }: Session): void {
	const entries = ctx.sessionManager.getEntries();
	const file = ctx.sessionManager.getSessionFile();
	const flags = latestOfRun(entries, "flags") ?? [];
	const command = latestOfRun(entries, "command") ?? [];
	const missing = isJob ? missingFlags(migrated(command), process.argv.slice(2)) : [];
	const hasCredential = ctx.model !== undefined && ctx.modelRegistry.hasConfiguredAuth(ctx.model);
	const needed = missing.filter((flag) => flag !== API_KEY_FLAG || !hasCredential);
	if (needed.length > 0 && file) {
		const variables = migrated(command).flatMap((word) => (typeof word === "string" ? [] : word.variable));
		const first =
			variables.length > 0 ? `Secret values are not stored. Set ${variables.join(", ")}, and resume` : "Resume";
		const whole = resumeCommand({ file, cwd: ctx.cwd, agentDir: home.agentDir, command, flags });
		throw new Error(`Nothing was sent: the job was started with ${needed.join(", ")}. ${first} it with:\n${whole}`);
	}
	if (missing.length > 0)
		output.notice(`The job was started with ${API_KEY_FLAG}. It goes on with pi's own credential.`);
	config.adopt(storedFlags(flags));
}
