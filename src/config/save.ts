import { existsSync } from "node:fs";
import { rewriteLocked } from "../locked-file.ts";
import type { Assignment } from "./assignments.ts";
import { readBytes } from "./document.ts";
import { edited } from "./edit.ts";
import type { Layers } from "./layers.ts";
import { DEFAULT_SETTINGS } from "./settings.ts";
import type { Source } from "./sources.ts";

const BOM = "\uFEFF";
const NEW_FILE = `{\n\t"version": ${DEFAULT_SETTINGS.version}\n}\n`;

export type Destination = Pick<Assignment, "source" | "fileKeys">;

/** The file that supplies the setting now, else the user's own. A trusted project's fallback file owns the chain. */
export function destinationOf(keys: string[], layers: Layers, user: Source, trusted: boolean): Destination {
	const supplier = layers.assignments.findLast((assignment) => assignment.keys.join("\0") === keys.join("\0"));
	if (keys.join(".") === "fallback.chain" && trusted && supplier?.source.scope !== "project") {
		const source = layers.sources.find(({ scope, format }) => scope === "project" && format === "model-fallback");
		if (source) return { source, fileKeys: ["fallbacks"] };
	}
	return supplier ?? { source: user, fileKeys: keys };
}

/** Changes one value in place, or removes it if `value` is undefined. Throws with the file's name and the cause. */
export async function saveValue({ source: { path }, fileKeys }: Destination, value: unknown): Promise<void> {
	const rewrite = (): string => {
		// Fatal, since bytes that do not decode would be written back changed.
		const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
		const stored = existsSync(path) ? decoder.decode(readBytes(path)) : NEW_FILE;
		const bom = stored.startsWith(BOM) ? BOM : "";
		return bom + edited(stored.slice(bom.length), fileKeys, value);
	};
	try {
		await rewriteLocked(path, rewrite, { fsync: true });
	} catch (error) {
		throw new Error(`${path} was not changed: ${(error as Error).message}.`);
	}
}
