import { resolve } from "node:path";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { registerCommands } from "./commands/register.ts";
import { givenSettings } from "./config/layers.ts";
import { FEATURES } from "./features/index.ts";
import type { ResilienceOptions } from "./options.ts";
import { FaultGuard } from "./pi/fault-guard.ts";
import { registerFlags } from "./pi/flags.ts";
import { DEFAULT_HOMES, Homes } from "./pi/home.ts";
import { registerHooks } from "./pi/hooks.ts";
import { IS_OLD_HOST, NEEDS_NEWER_PI, registerOldHost } from "./pi/old-host.ts";
import type { FeatureClass } from "./pi/services.ts";
import { createServices } from "./pi/services.ts";
import { Session } from "./pi/session.ts";
import { registerEventLines } from "./ui/event-lines.ts";

const HANDSHAKE = "resilience:hello";

interface Hello {
	from: string;
	answered: boolean;
}

/** `entry` is the URL of the file that pi loaded. */
export function register(
	pi: ExtensionAPI,
	entry: string,
	homes: Homes = DEFAULT_HOMES,
	features: readonly FeatureClass[] = FEATURES,
): void {
	if (anotherCopyIsLoaded(pi, entry)) return;
	registerFlags(pi);
	if (IS_OLD_HOST) {
		const refusal = (): never => {
			throw new Error(NEEDS_NEWER_PI);
		};
		registerCommands(pi, registerOldHost(pi, homes, features), { now: refusal, wait: refusal, check: refusal });
		return;
	}
	const guard: FaultGuard = new FaultGuard(pi, (ctx, isStartup) =>
		createServices(new Session(pi, ctx, homes), guard, features, isStartup),
	);
	registerHooks(guard);
	registerCommands(pi, guard);
	registerEventLines(pi);
}

export function homesFor({ agentDir, settings, ...others }: ResilienceOptions): Homes {
	const [unknown] = Object.keys(others);
	if (unknown) throw new TypeError(`pi-resilience: "${unknown}" is not an option. There are agentDir and settings.`);
	if (agentDir !== undefined && agentDir !== null && (typeof agentDir !== "string" || agentDir === ""))
		throw new TypeError('pi-resilience: "agentDir" should be a path, or null.');
	return new Homes({
		agentDir: agentDir && resolve(agentDir),
		settings: settings === undefined ? undefined : givenSettings(settings),
	});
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
