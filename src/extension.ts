import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { registerCommands } from "./commands/register.ts";
import { FaultGuard, registerFlags } from "./pi/fault-guard.ts";
import { registerHooks } from "./pi/hooks.ts";
import { registerBurstLine } from "./ui/burst-line.ts";

const HANDSHAKE = "resilience:hello";

interface Hello {
	from: string;
	answered: boolean;
}

/** `entry` is the URL of the file that pi loaded. */
export function register(pi: ExtensionAPI, entry: string): void {
	if (anotherCopyIsLoaded(pi, entry)) return;
	const faultGuard = new FaultGuard(pi);
	registerFlags(pi);
	registerHooks(pi, faultGuard);
	registerCommands(pi, faultGuard);
	registerBurstLine(pi);
}

/** Two copies would count each failure twice. The same file asking again is a reload, and not a copy. */
function anotherCopyIsLoaded(pi: ExtensionAPI, entry: string): boolean {
	const hello: Hello = { from: entry, answered: false };
	pi.events.emit(HANDSHAKE, hello);
	if (hello.answered) return true;
	const stopAnswering = pi.events.on(HANDSHAKE, (data) => {
		const asking = data as Hello;
		if (asking.from !== hello.from) asking.answered = true;
	});
	pi.on("session_shutdown", stopAnswering);
	return false;
}
