// The entry for pi before 0.87, which lacks the boundaries and context edits that recovery is built on. There we only
// help pi's own loop to recognise an error.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { VERSION } from "../sdk.ts";
import { Attempt } from "./attempt/attempt.ts";
import { FaultGuard } from "./fault-guard.ts";
import type { Homes } from "./home.ts";
import { HandOver } from "./recovery/hand-over.ts";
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

export function registerOldHost(pi: ExtensionAPI, homes: Homes): FaultGuard {
	const guard = new FaultGuard(pi, (ctx) => new OldSession(pi, ctx, homes));
	let handOver: HandOver | undefined;
	guard.on("session_start", (_event, { session }) => {
		handOver = undefined;
		session.output.warnOnce(NEEDS_NEWER_PI);
	});
	guard.on("message_end", async ({ message: reply }, { session, turn: { driver } }) => {
		if (reply.role !== "assistant" || reply.stopReason === "aborted") return undefined;
		handOver ??= new HandOver(session, driver);
		const ended = { attempt: new Attempt({ target: driver.target }), reply, endedAtMs: Date.now() };
		if (reply.stopReason !== "error") {
			handOver.reset();
			return driver.recordReply(ended);
		}
		const { message, willRetry } = await handOver.take(reply, await driver.read(ended));
		if (!willRetry) await driver.close("gave_up");
		return { message };
	});
	return guard;
}
