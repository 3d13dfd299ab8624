import { isDeepStrictEqual } from "node:util";
import type { Assignment } from "./assignments.ts";
import { durationMs } from "./duration.ts";
import type { ReadSource } from "./layers.ts";
import { type Layers, layersOf, mergeLayers, readSource } from "./layers.ts";
import { amountUsd } from "./money.ts";
import { destinationOf, saveValue } from "./save.ts";
import { DEFAULT_SETTINGS, type Settings } from "./settings.ts";
import { findSources, type Places, retryConfigFile, type Source, type Trust, userFile } from "./sources.ts";

/** What the command line says for this run. */
export interface Flags {
	fallback?: string[];
	keepTrying?: string;
	maxSpend?: string;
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
	/** Where the files are, or the values that stand in their place. */
	origin: Places | Assignment[];
	flags: Flags;
	trust: () => Trust;
	lastGood: Map<string, Assignment[]>;
}

/** The settings in force. */
export class Config {
	settings: Settings = DEFAULT_SETTINGS;
	readonly #options: ConfigOptions;
	#flags: Flags;
	#layers: Layers = { settings: DEFAULT_SETTINGS, sources: [], assignments: [], problems: [] };

	/** What the latest `load` found. */
	#loaded: { found: Source[]; projectTrust: Trust; values: Map<string, Assignment[]> } | undefined;

	constructor(options: ConfigOptions) {
		this.#options = options;
		this.#flags = options.flags;
	}

	get sources(): readonly Source[] {
		return this.#layers.sources;
	}

	get flags(): Readonly<Flags> {
		return this.#flags;
	}

	/** For a resume: the job's flags apply again, unless others are given. */
	adopt({ fallback, keepTrying }: Flags): void {
		this.#flags = {
			...this.#flags,
			fallback: this.#flags.fallback ?? fallback,
			keepTrying: this.#flags.keepTrying ?? keepTrying,
		};
		this.load();
	}

	/** Whether a file sets this, so that it is not merely the default. */
	isSet(...keys: string[]): boolean {
		return this.#layers.assignments.some((assignment) => assignment.keys.join() === keys.join());
	}

	/** Reads every file again, and returns what is wrong with them. */
	load(): string[] {
		const { origin, trust, lastGood } = this.#options;
		const places = Array.isArray(origin) ? undefined : origin;
		const found = places ? findSources(places) : [];
		const values = new Map<string, Assignment[]>();
		const read: ReadSource = (source, report) => {
			values.set(source.path, readSource(source, lastGood, report));
			return values.get(source.path) ?? [];
		};
		const projectTrust = found.some(({ scope }) => scope === "project") ? trust() : "untrusted";
		this.#putInForce(Array.isArray(origin) ? layersOf(origin) : mergeLayers(found, projectTrust, read));
		this.#loaded = { found, projectTrust, values };
		const { keepTrying, maxSpend } = this.#flags;
		const isBadFlag = keepTrying !== undefined && durationMs(keepTrying) === undefined;
		const named = places && retryConfigFile(places);
		const isMissing = named && !found.some(({ scope }) => scope === "environment");
		return [
			...this.#layers.problems,
			...(isBadFlag
				? [`--keep-trying is ignored: it takes a duration such as 8h, not ${JSON.stringify(keepTrying)}.`]
				: []),
			...(maxSpend !== undefined && Number.isNaN(amountUsd(maxSpend))
				? [`--max-spend takes dollars, such as 5, not ${JSON.stringify(maxSpend)}. Nothing is spent in this run.`]
				: []),
			...(isMissing ? [`PI_RETRY_CONFIG names ${named.path}, which does not exist.`] : []),
		];
	}

	/**
	 * For a run that is asleep. It reads only the user's own file, since the run itself may have written the project's.
	 * A file that is missing, empty or has any fault changes nothing: an editor may be in the middle of saving it.
	 */
	rereadUserFile(): void {
		const { origin } = this.#options;
		if (Array.isArray(origin) || !this.#loaded) return;
		const { found, projectTrust, values } = this.#loaded;
		const own = userFile(origin);
		const problems: string[] = [];
		const latest = readSource(own, new Map(), (problem) => problems.push(problem));
		if (problems.length > 0 || latest.length === 0 || isDeepStrictEqual(latest, values.get(own.path))) return;
		values.set(own.path, latest);
		const others = found.filter(({ path }) => path !== own.path);
		const sources = [
			...others.filter(({ scope }) => scope === "user"),
			own,
			...others.filter(({ scope }) => scope !== "user"),
		];
		this.#putInForce(mergeLayers(sources, projectTrust, ({ path }) => values.get(path) ?? []));
	}

	#putInForce(layers: Layers): void {
		const { origin } = this.#options;
		this.#layers = layers;
		this.settings = withFlags(layers.settings, this.#flags, Array.isArray(origin) ? undefined : origin.storeUrl);
	}

	/** Saves one setting, puts it in force, and returns the file's path. Throws if that fails. */
	async save(keys: string[], value: unknown): Promise<string> {
		const { origin } = this.#options;
		if (Array.isArray(origin)) throw new Error("Nothing can be saved: this session's settings come from its host.");
		this.load();
		const trusted = this.#options.trust() === "trusted";
		const destination = destinationOf(keys, this.#layers, userFile(origin), trusted);
		await saveValue(destination, value);
		// A chain that the user has just saved is newer than the one on the command line.
		if (keys[1] === "chain") this.#flags = { ...this.#flags, fallback: undefined };
		this.load();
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
	{ fallback, keepTrying, maxSpend, disabled, debug }: Flags,
	storeUrl: string | undefined,
): Settings {
	const keepTryingMs = keepTrying === undefined ? undefined : durationMs(keepTrying);
	return {
		...settings,
		enabled: settings.enabled && !disabled,
		debug: settings.debug || debug,
		retry: { ...settings.retry, keepTryingMs: keepTryingMs ?? settings.retry.keepTryingMs },
		store: { url: storeUrl?.trim() || settings.store.url.trim() },
		fallback: {
			...settings.fallback,
			...(fallback && { enabled: true, chain: fallback, byModel: {} }),
			...(maxSpend !== undefined && { maxSpendUsd: amountUsd(maxSpend) }),
		},
	};
}
