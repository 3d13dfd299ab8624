import type { Services } from "../pi/services.ts";

export function filesInForce({ session }: Services): string {
	return `Files: ${session.config.sources.map(({ path }) => path).join(", ") || "none, so the defaults apply"}`;
}

export function offNote({ session }: Services): string[] {
	return session.settings.enabled ? [] : ['pi-resilience as a whole is off, by --no-resilience or "enabled": false.'];
}

export function reload(services: Services): string {
	const { config, output } = services.session;
	for (const problem of config.load()) output.notice(problem, "warning");
	return `Settings reloaded. ${filesInForce(services)}`;
}

export async function switchRetry(services: Services, enabled: boolean): Promise<string> {
	const path = await services.session.config.save(["retry", "enabled"], enabled);
	return [`Retry is ${enabled ? "on" : "off"}. Saved to ${path}.`, ...offNote(services)].join("\n");
}

export async function emptyReplyCap({ session }: Services, argument: string): Promise<string> {
	if (argument && !(/^\d+$/.test(argument) && Number.isSafeInteger(Number(argument)))) {
		throw new Error(`"${argument.slice(0, 80)}" is not a non-negative integer. Usage: /retry-model-config [n]`);
	}
	const saved = argument
		? ` Saved to ${await session.config.save(["retry", "maxRetries", "empty"], Number(argument))}.`
		: "";
	const cap = session.settings.retry.maxRetries.empty;
	return `Retries of an empty reply: ${cap}${cap === 0 ? " (off)" : ""}.${saved}`;
}
