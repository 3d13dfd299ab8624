// The entry for pi before 0.87, which lacks the boundaries and context edits that recovery is built on. There we only
// help pi's own loop to recognise an error.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { VERSION } from "../sdk.ts";
import { Attempt } from "./attempt/attempt.ts";
import { FaultGuard } from "./fault-guard.ts";
import type { Homes } from "./home.ts";
import { handOverToPi } from "./recovery/hand-over.ts";
import type { Safety } from "./safety.ts";
import type { FeatureClass } from "./services.ts";
import { createServices } from "./services.ts";
import { Session } from "./session.ts";

export const IS_OLD_HOST = VERSION.localeCompare("0.87", "en", { numeric: true }) < 0;
export const NEEDS_NEWER_PI = `On pi ${VERSION}, pi's own loop does the retrying. Everything else needs pi 0.87 or newer.`;

class OldSession extends Session {
	override get whyLeftToPi(): string {
		return "it needs pi 0.87 or newer";
	}

	override get fallbackEnabled(): boolean {
		return false;
	}

	override set fallbackEnabled(_enabled: boolean) {
		throw new Error(NEEDS_NEWER_PI);
	}
}

export function registerOldHost(pi: ExtensionAPI, homes: Homes, features: readonly FeatureClass[]): FaultGuard {
	// The features are there for the commands, and hear of no event.
	const deaf: Safety = { on: () => () => {}, fault: (error, ctx) => guard.fault(error, ctx) };
	const guard: FaultGuard = new FaultGuard(pi, (ctx, isStartup) =>
		createServices(new OldSession(pi, ctx, homes), deaf, features, isStartup),
	);
	guard.on("session_start", (_event, { session }) => session.output.warnOnce(NEEDS_NEWER_PI));
	guard.on("message_end", async ({ message: reply }, { session, reader, turn: { dispatcher } }) => {
		if (reply.role !== "assistant" || reply.stopReason === "aborted") return undefined;
		const ended = {
			attempt: new Attempt({ target: dispatcher.target, purpose: "other" }),
			reply,
			endedAtMs: Date.now(),
		};
		if (reply.stopReason !== "error") return dispatcher.onAnswer(ended);
		const { message, willRetry } = await handOverToPi(session, dispatcher, reply, await reader.incidentOf(ended));
		if (!willRetry) await dispatcher.close("gave_up");
		return { message };
	});
	return guard;
}
