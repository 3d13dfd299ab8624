import { type Assignment, assignmentsIn, SPEND_LIMIT, unreadableLimit } from "./assignments.ts";
import { type Document, isDocument, parseDocument, readBytes, valueAt } from "./document.ts";
import { DEFAULT_SETTINGS, type Settings } from "./settings.ts";
import type { Source, Trust } from "./sources.ts";

export interface Layers {
	settings: Settings;
	/** The files in force, lowest first. */
	sources: Source[];
	/** The values in force, lowest first. */
	assignments: Assignment[];
	problems: string[];
}

/** `lastGood` is kept by the caller: the values of each file when it last parsed. */
export function mergeLayers(found: Source[], trust: Trust, lastGood: Map<string, Assignment[]>): Layers {
	const problems: string[] = [];
	const report = (problem: string): void => void problems.push(problem);
	const allowed = found.filter(({ scope }) => scope !== "project" || trust !== "untrusted");
	const ignored = found.filter((source) => !allowed.includes(source)).map(({ path }) => path);
	if (ignored.length > 0) report(`This project is not trusted, so its settings are ignored: ${ignored.join(", ")}.`);

	// pi-retry reads only the first of its files.
	const retryFile = allowed.findLast(({ format }) => format === "pi-retry");
	const sources = allowed.filter((source) => source.format !== "pi-retry" || source === retryFile);

	const settings = structuredClone(DEFAULT_SETTINGS);
	const assignments: Assignment[] = [];
	const refused: string[] = [];
	for (const assignment of sources.flatMap((source) => withNotifySpread(read(source, lastGood, report)))) {
		const { keys, source, fileKeys, value } = assignment;
		if (source.scope === "project" && trust === "assumed" && needsTrust(assignment, settings)) {
			refused.push(`"${fileKeys.join(".")}" in ${source.path}`);
		} else {
			assign(settings, keys, value);
			assignments.push(assignment);
		}
	}
	if (refused.length > 0) {
		report(`Ignored until you trust this project (/trust, or --approve for one run): ${refused.join(", ")}.`);
	}
	return { settings, sources, assignments, problems };
}

/** A host's settings. Throws, naming the key, if any is bad. */
export function givenSettings(settings: unknown): Assignment[] {
	const refuse = (problem: string): never => {
		throw new TypeError(`pi-resilience: ${problem}`);
	};
	if (!isDocument(settings)) return refuse('"settings" should be an object.');
	if (Number(settings.version) > DEFAULT_SETTINGS.version) refuse('settings: "version" is newer than this release.');
	// Infinity, like undefined, leaves a limit unset.
	const json = JSON.stringify(settings, (_key, value) => (value === Number.POSITIVE_INFINITY ? undefined : value));
	return withNotifySpread(
		assignmentsIn(JSON.parse(json), { path: "settings", format: "resilience", scope: "user" }, refuse),
	);
}

export function layersOf(assignments: Assignment[]): Layers {
	const settings = structuredClone(DEFAULT_SETTINGS);
	for (const { keys, value } of assignments) assign(settings, keys, value);
	return { settings, sources: [], assignments, problems: [] };
}

function read(source: Source, lastGood: Map<string, Assignment[]>, report: (problem: string) => void): Assignment[] {
	let text: string | undefined;
	try {
		text = new TextDecoder().decode(readBytes(source.path));
		lastGood.set(source.path, assignmentsIn(parseDocument(text), source, report));
	} catch (error) {
		const outcome = lastGood.has(source.path) ? "Its last good values stay in force." : "It is ignored.";
		report(`${source.path} cannot be used: ${(error as Error).message}. ${outcome}`);
		// UTF-16 reads as letters between zeros.
		const mayHoldLimit = source.format === "resilience" && SPEND_LIMIT.test(text?.replaceAll("\0", "") ?? "maxSpend");
		if (mayHoldLimit) return [...(lastGood.get(source.path) ?? []), unreadableLimit(source)];
	}
	return lastGood.get(source.path) ?? [];
}

/** A top-level `notify` sets both sections, and a section's own `notify` in the same file overrides it. */
function withNotifySpread(assignments: Assignment[]): Assignment[] {
	const general = assignments.find(({ keys }) => keys.join() === "notify");
	const spread = general ? ["retry", "fallback"].map((section) => ({ ...general, keys: [section, "notify"] })) : [];
	return [...spread, ...assignments];
}

/** Whether the value chooses models, turns on what the user turned off, or raises a budget or a wait. */
function needsTrust({ keys, value }: Assignment, settings: Settings): boolean {
	const [section, key] = keys;
	if (section === "pace" || key === "firstTokenMs" || key === "chain" || key === "byModel" || key === "agents")
		return true;
	const current = valueAt(settings, keys);
	if (keys.at(-1) === "enabled" || key === "onRefusal" || section === "guards")
		return value === true && current === false;
	if (typeof value !== "number" || typeof current !== "number") return false;
	const size = (amount: number): number =>
		/^(?:t|toolT)imeoutMs$/.test(key ?? "") && amount === 0 ? Number.POSITIVE_INFINITY : amount || 0;
	return size(value) > size(current);
}

function assign(target: object, [key = "", ...rest]: string[], value: unknown): void {
	const section = target as Document;
	if (rest.length > 0 && !Object.hasOwn(section, key)) section[key] = {};
	if (rest.length > 0) assign(section[key] as object, rest, value);
	else section[key] = value;
}
