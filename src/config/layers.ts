import { type Assignment, assignmentsIn, unreadableLimits } from "./assignments.ts";
import { type Document, isDocument, parseDocument, readBytes, valueAt } from "./document.ts";
import { SPEND_LIMIT } from "./money.ts";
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

/** Gives a file's values, and reports what is wrong with it. */
export type ReadSource = (source: Source, report: (problem: string) => void) => Assignment[];

export function mergeLayers(found: Source[], trust: Trust, read: ReadSource): Layers {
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
	for (const assignment of sources.flatMap((source) => withNotifySpread(read(source, report)))) {
		const { keys, source, fileKeys, value } = assignment;
		if (source.scope === "project" && trust === "assumed" && !isHarmless(assignment, settings)) {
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

/** `lastGood` is kept by the caller: the values of each file when it last parsed. */
export function readSource(
	source: Source,
	lastGood: Map<string, Assignment[]>,
	report: (problem: string) => void,
): Assignment[] {
	let text: string | undefined;
	// The value may be a credential, so only a number is shown.
	const onConflict = (keys: string[], kept: unknown): void =>
		report(
			`${source.path}: "${keys.join(".")}" is given twice, with two values. ${typeof kept === "number" ? kept : "One"} holds; remove the other.`,
		);
	try {
		text = new TextDecoder().decode(readBytes(source.path));
		lastGood.set(source.path, assignmentsIn(parseDocument(text, onConflict), source, report));
	} catch (error) {
		const outcome = lastGood.has(source.path) ? "Its last good values stay in force." : "It is ignored.";
		report(`${source.path} cannot be used: ${(error as Error).message}. ${outcome}`);
		// UTF-16 reads as letters between zeros.
		const mayHoldLimit = source.format === "resilience" && SPEND_LIMIT.test(text?.replaceAll("\0", "") ?? "maxSpend");
		if (mayHoldLimit)
			return [
				...(lastGood.get(source.path) ?? []),
				...unreadableLimits(source, /PerDay/i.test(text ?? "PerDay") ? "day" : ""),
			];
	}
	return lastGood.get(source.path) ?? [];
}

/** A top-level `notify` sets both sections, and a section's own `notify` in the same file overrides it. */
function withNotifySpread(assignments: Assignment[]): Assignment[] {
	const general = assignments.find(({ keys }) => keys.join() === "notify");
	const spread = general ? ["retry", "fallback"].map((section) => ({ ...general, keys: [section, "notify"] })) : [];
	return [...spread, ...assignments];
}

type Leeway = (value: unknown, current: unknown) => boolean;

const anyValue: Leeway = () => true;
const off: Leeway = (value) => value === false;
const lower: Leeway = (value, current) => Number.isNaN(value) || Number(value) <= Number(current);

/** All that a project may set before it is trusted. None of it can cause a switch, or spend more. */
const UNTRUSTED_MAY_SET: Record<string, Leeway> = {
	$schema: anyValue,
	version: anyValue,
	enabled: off,
	debug: anyValue,
	exitCodes: anyValue,
	notify: anyValue,
	"retry.notify": anyValue,
	"fallback.notify": anyValue,
	"fallback.enabled": off,
	"fallback.onRefusal": off,
	"fallback.maxRetriesPerTurn": lower,
	"fallback.maxSpendUsd": lower,
	"fallback.maxSpendUsdPerDay": lower,
	"guards.*": off,
};

function isHarmless({ keys, value }: Assignment, settings: Settings): boolean {
	const leeway = UNTRUSTED_MAY_SET[keys.join(".")] ?? UNTRUSTED_MAY_SET[`${keys[0]}.*`];
	return leeway !== undefined && (value === valueAt(settings, keys) || leeway(value, valueAt(settings, keys)));
}

function assign(target: object, [key = "", ...rest]: string[], value: unknown): void {
	const section = target as Document;
	if (rest.length > 0 && !Object.hasOwn(section, key)) section[key] = {};
	if (rest.length > 0) assign(section[key] as object, rest, value);
	else section[key] = value;
}
