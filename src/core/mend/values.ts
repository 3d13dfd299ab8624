import { parsed } from "./arguments.ts";

/** A check lists only its first few faults, and one string may hold another. */
const MAX_ROUNDS = 100;

type Holder = Record<string, unknown>;

/** Replaces each string that the schema refuses by the value that it spells, if the schema takes that. */
export function withValuesUnwrapped(given: object, faultsIn: (args: object) => string[]): object | undefined {
	let faults = holdsJson(given) ? faultsIn(given) : [];
	if (faults.length === 0) return undefined;
	const args = structuredClone(given);
	const done: { pointer: string; holder: Holder; key: string; text: string }[] = [];
	for (let round = 0, before = -1; round < MAX_ROUNDS && done.length > before; round++) {
		before = done.length;
		for (const pointer of new Set(faults)) {
			const [holder, key] = placeOf(args, pointer);
			const text = holder?.[key];
			const value = typeof text === "string" ? parsed(text) : undefined;
			if (!holder || value === undefined) continue;
			holder[key] = value;
			done.push({ pointer, holder, key, text: String(text) });
		}
		faults = faultsIn(args);
	}
	const isFaultyAt = (pointer: string): boolean => faultsIn(args).some((at) => `${at}/`.startsWith(`${pointer}/`));
	let hasChanged = false;
	for (const { pointer, holder, key, text } of done.toReversed()) {
		const [value, hasHelped] = [holder[key], !isFaultyAt(pointer)];
		holder[key] = text;
		// A union that fails blames strings too that its other branch takes.
		if (!hasHelped || !isFaultyAt(pointer)) continue;
		holder[key] = value;
		hasChanged = true;
	}
	return hasChanged ? args : undefined;
}

/** It spares most calls a check of their schema. */
function holdsJson(value: unknown): boolean {
	if (typeof value === "string") return /^\s*(?:["[{\d-]|(?:true|false|null)\s*$)/.test(value);
	return typeof value === "object" && value !== null && Object.values(value).some(holdsJson);
}

function placeOf(args: object, pointer: string): [Holder | undefined, string] {
	const keys = pointer
		.split("/")
		.slice(1)
		.map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
	const key = keys.pop() ?? "";
	const own = (holder: unknown, name: string): unknown =>
		Object.hasOwn(Object(holder), name) ? (holder as Holder)[name] : undefined;
	const holder = keys.reduce(own, args);
	return [typeof holder === "object" && own(holder, key) !== undefined ? (holder as Holder) : undefined, key];
}
