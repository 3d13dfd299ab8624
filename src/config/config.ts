import type { Assignment } from "./assignments.ts";
import type { Layers } from "./layers.ts";
import { DEFAULT_SETTINGS, type Settings } from "./settings.ts";
import { findSources, type Places, retryConfigFile, type Source, type Trust, userFile } from "./sources.ts";

/** What the command line says for this run. */
export interface Flags {
	fallback?: string[];
	keepTrying?: string;
	disabled: boolean;
	debug: boolean;
}

export function splitList(text: string): string[] {
	return text
		.split(",")
		.map((item) => item.trim())
		.filter(Boolean);
}

export interface ConfigOptions {
	places: Places;
	flags: Flags;
	trust: () => Promise<Trust>;
	lastGood: Map<string, Assignment[]>;
}

const NO_LAYERS: Layers = { settings: DEFAULT_SETTINGS, sources: [], assignments: [], problems: [] };

/** The settings in force. The code that parses and saves them is loaded only if there is a file. */
export class Config {
	settings: Settings = DEFAULT_SETTINGS;
	readonly #options: ConfigOptions;
	#flags: Flags;
	#layers: Layers = NO_LAYERS;

	constructor(options: ConfigOptions) {
		this.#options = options;
		this.#flags = options.flags;
	}

	get sources(): readonly Source[] {
		return this.#layers.sources;
	}

	/** Whether a file sets this, so that it is not merely the default. */
	isSet(...keys: string[]): boolean {
		return this.#layers.assignments.some((assignment) => assignment.keys.join() === keys.join());
	}

	/** Reads every file again, and returns what is wrong with them. */
	async load(): Promise<string[]> {
		const { places, trust, lastGood } = this.#options;
		const found = findSources(places);
		const projectTrust = found.some(({ scope }) => scope === "project") ? await trust() : "untrusted";
		this.#layers =
			found.length > 0 ? (await import("./layers.ts")).mergeLayers(found, projectTrust, lastGood) : NO_LAYERS;
		const { keepTrying } = this.#flags;
		const keepTryingMs = keepTrying === undefined ? undefined : (await import("./duration.ts")).durationMs(keepTrying);
		this.settings = withFlags(this.#layers.settings, this.#flags, keepTryingMs, places.storeUrl);
		const isBadFlag = keepTrying !== undefined && keepTryingMs === undefined;
		const named = retryConfigFile(places);
		const isMissing = named && !found.some(({ scope }) => scope === "environment");
		return [
			...this.#layers.problems,
			...(isBadFlag
				? [`--keep-trying is ignored: it takes a duration such as 8h, not ${JSON.stringify(keepTrying)}.`]
				: []),
			...(isMissing ? [`PI_RETRY_CONFIG names ${named.path}, which does not exist.`] : []),
		];
	}

	/** Saves one setting, puts it in force, and returns the file's path. Throws if that fails. */
	async save(keys: string[], value: unknown): Promise<string> {
		const { destinationOf, saveValue } = await import("./save.ts");
		await this.load();
		const trusted = (await this.#options.trust()) === "trusted";
		const destination = destinationOf(keys, this.#layers, userFile(this.#options.places), trusted);
		await saveValue(destination, value);
		// A chain that the user has just saved is newer than the one on the command line.
		if (keys[1] === "chain") this.#flags = { ...this.#flags, fallback: undefined };
		await this.load();
		const { path } = destination.source;
		if (
			value !== undefined &&
			!this.#layers.assignments.some((made) => made.source.path === path && made.keys.join() === keys.join())
		) {
			throw new Error(`Saved to ${path}, but it is ignored there until you trust this project (/trust).`);
		}
		return path;
	}
}

function withFlags(
	settings: Settings,
	{ fallback, disabled, debug }: Flags,
	keepTryingMs?: number,
	storeUrl?: string,
): Settings {
	return {
		...settings,
		enabled: settings.enabled && !disabled,
		debug: settings.debug || debug,
		retry: { ...settings.retry, keepTryingMs: keepTryingMs ?? settings.retry.keepTryingMs },
		store: { url: storeUrl?.trim() || settings.store.url.trim() },
		fallback: fallback ? { ...settings.fallback, enabled: true, chain: fallback, byModel: {} } : settings.fallback,
	};
}
