import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { CONFIG_DIR_NAME } from "../sdk.ts";

export type Format = "resilience" | "pi-retry" | "retry-model" | "model-fallback";

/** `assumed` is a project that pi calls trusted only because it found nothing there to ask about. */
export type Trust = "trusted" | "assumed" | "untrusted";

export interface Source {
	path: string;
	format: Format;
	scope: "user" | "project" | "environment";
}

export interface Places {
	agentDir: string;
	cwd: string;
	/** `PI_RETRY_CONFIG` */
	retryConfig?: string;
	/** `PI_RESILIENCE_STORE` */
	storeUrl?: string;
}

export function userFile({ agentDir }: Places): Source {
	return { path: join(agentDir, "resilience.json"), format: "resilience", scope: "user" };
}

export function retryConfigFile({ cwd, retryConfig }: Places): Source | undefined {
	if (!retryConfig) return undefined;
	const path = resolve(
		cwd,
		retryConfig.replace(/^~(?=$|[\\/])/, () => homedir()),
	);
	return { path, format: "pi-retry", scope: "environment" };
}

/** Every settings file that exists, from the lowest precedence to the highest. */
export function findSources(places: Places): Source[] {
	const { agentDir, cwd } = places;
	const user = (format: Format, ...path: string[]): Source => ({
		path: join(agentDir, ...path),
		format,
		scope: "user",
	});
	const project = (format: Format, ...path: string[]): Source => ({
		path: join(cwd, ...path),
		format,
		scope: "project",
	});
	const exists = (source: Source | undefined): source is Source => source !== undefined && existsSync(source.path);
	return [
		user("pi-retry", "pi-retry.json"),
		user("retry-model", "retry-model-config.json"),
		user("model-fallback", "extensions", "repi-model-fallback.json"),
		userFile(places),
		project("pi-retry", CONFIG_DIR_NAME, "pi-retry.json"),
		[
			project("model-fallback", CONFIG_DIR_NAME, "extensions", "repi-model-fallback.json"),
			project("model-fallback", ".repi", "model-fallback.json"),
		].find(exists),
		project("resilience", CONFIG_DIR_NAME, "resilience.json"),
		retryConfigFile(places),
	].filter(exists);
}
