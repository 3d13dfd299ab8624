// Starts a turn's attempt. This much runs for every request, healthy or not.
import type { Message } from "../../core/message.ts";
import { type Target, targetOf } from "../../core/target.ts";
import { readStoredCredential } from "../../sdk.ts";
import { HOST_CAN_RECOVER, type Session } from "../session.ts";
import { Attempt } from "./attempt.ts";
import { dropsErrorFields } from "./evidence.ts";

const NOTABLE_SILENCE_MS = 60_000;
/** To wrap a provider, pi builds its whole catalog anew, which takes seconds for one of this size. */
const HUGE_CATALOG_MODELS = 2000;

export function beginAttempt(
	session: Session,
	history: readonly Message[],
	target: Target = targetOf(session.modelName),
): Attempt {
	const watch = session.watch();
	session.endAttempt();
	session.attempt = new Attempt(
		target,
		history,
		HOST_CAN_RECOVER ? watch : { ...watch, timeoutMs: 0, firstTokenMs: 0 },
	);
	session.debug(() => `active for provider ${target.provider}, model ${target.model}`);
	if (session.ctx.mode === "tui") showSilence(session, session.attempt);
	return session.attempt;
}

/** Whether the request needs a wrapper round its provider: for its key, its whole error, or to end it alone. */
export function needsRelay(session: Session, attempt: Attempt): boolean {
	const { ctx, config, settings, subagentName } = session;
	if (session.isRouted || !HOST_CAN_RECOVER) return false;
	const { provider } = attempt.target;
	if (attempt.interruption || settings.accounts[provider] || settings.stall.firstTokenMs > 0) return true;
	if (config.isSet("stall", "timeoutMs") && settings.stall.timeoutMs > 0) return true;
	if (ctx.modelRegistry.getRegisteredProviderIds().includes(`${provider}@default`)) return true;
	if (ctx.modelRegistry.getProviderAuthStatus(provider).source === "models_json_command") return true;
	// A program takes the end of a run for the answer. A person at a terminal sees no difference.
	const isReadByProgram = subagentName !== undefined || (ctx.mode !== "tui" && ctx.mode !== "print");
	return (
		(isReadByProgram || dropsErrorFields(ctx.model)) && ctx.modelRegistry.getAvailable().length < HUGE_CATALOG_MODELS
	);
}

/** The access token of a login, as pi has it stored now. */
export function storedToken(owner: string): string | undefined {
	const credential = readStoredCredential?.(owner);
	return credential?.type === "oauth" ? credential.access : undefined;
}

function showSilence({ ctx }: Session, attempt: Attempt): void {
	let isShown = false;
	const show = (text: string | undefined): void => {
		if (text || isShown) ctx.ui.setWorkingMessage(text);
		isShown = text !== undefined;
	};
	attempt.onSilence = (silentMs) => {
		const [minutes, seconds] = [Math.floor(silentMs / 60_000), Math.floor(silentMs / 1000) % 60];
		show(silentMs < NOTABLE_SILENCE_MS ? undefined : `Silent for ${minutes}m ${seconds}s · /fallback next`);
	};
	attempt.whenLanded(() => show(undefined));
}
