import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { registerCommands } from "./commands/register.ts";
import { registerHooks } from "./host/hooks.ts";
import { Lifecycle, registerFlags } from "./host/lifecycle.ts";
import { registerBurstLine } from "./ui/burst-line.ts";

export type { Settings } from "./config/settings.ts";
export type { DecisionEvent } from "./events.ts";

const HANDSHAKE = "resilience:hello";

interface Hello {
	from: string;
	answered: boolean;
}

export default function resilience(pi: ExtensionAPI): void {
	if (anotherCopyIsLoaded(pi)) return;
	const lifecycle = new Lifecycle(pi);
	registerFlags(pi);
	registerHooks(pi, lifecycle);
	registerCommands(pi, lifecycle);
	registerBurstLine(pi);
}

/** Two copies would count each failure twice. The same file asking again is a reload, and not a copy. */
function anotherCopyIsLoaded(pi: ExtensionAPI): boolean {
	const hello: Hello = { from: import.meta.url, answered: false };
	pi.events.emit(HANDSHAKE, hello);
	if (hello.answered) return true;
	const stopAnswering = pi.events.on(HANDSHAKE, (data) => {
		const asking = data as Hello;
		if (asking.from !== hello.from) asking.answered = true;
	});
	pi.on("session_shutdown", stopAnswering);
	return false;
}
