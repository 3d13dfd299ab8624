import { writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Session } from "../pi/session.ts";
import { parseArgs } from "../sdk.ts";

const STDOUT = 1;

/** With other prompts on the command line, stdout is for the model's answer. */
export function isOnlyPrompt({ isUnattendedJob }: Session): boolean {
	return isUnattendedJob && parseArgs(process.argv.slice(2)).messages.length === 1;
}

/** Prints a command's result where stdout is ours to use, and else gives it back to be shown as a notice. */
export async function printed({ ctx, home }: Session, text: string, isJson = false): Promise<string | undefined> {
	// In JSON mode, stdout is a stream of JSON lines.
	return ctx.hasUI || !home.isOwn || (ctx.mode === "json" && !isJson) ? text : print(`${text}\n`);
}

/** pi sends what an extension writes to `process.stdout` to stderr, and leaves the descriptor non-blocking. */
async function print(text: string): Promise<undefined> {
	for (let rest = Buffer.from(text); rest.length > 0; ) {
		try {
			rest = rest.subarray(writeSync(STDOUT, rest));
		} catch (error) {
			const { code } = error as NodeJS.ErrnoException;
			// The reader has had enough, as `head` does.
			if (code === "EPIPE") return;
			if (code !== "EAGAIN") throw error;
			await sleep(5);
		}
	}
}
