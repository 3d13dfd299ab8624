import type { SettingsInput } from "./config/settings.ts";

export interface ResilienceOptions {
	/** Where its settings and state are; null reads and writes no file. Without it, the session's own folder. */
	agentDir?: string | null;
	/** In place of the files: as much of `resilience.json` as you care to give. */
	settings?: SettingsInput;
}
