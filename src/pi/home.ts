// Whose session this is. Nothing else asks pi for the process's agent folder, since a host's sessions have their own.

import { basename, dirname, resolve } from "node:path";
import type { Assignment } from "../config/assignments.ts";
import { Slots } from "../core/slots.ts";
import { CONFIG_DIR_NAME, getAgentDir } from "../sdk.ts";
import { MemoryBackend } from "../store/memory.ts";

/** What the sessions of one folder or one factory share. It outlives `/reload`, and refers to no session. */
export class Memory extends Slots {
	readonly lastGoodSettings = new Map<string, Assignment[]>();
	/** `/fallback on` and `off`, by session id. */
	readonly fallbackSwitches = new Map<string, boolean>();
	/** By provider. One that is absent is on pi's own credential. */
	readonly liveAccounts = new Map<string, string>();
	/** By `provider@account`: the provider under which pi resolves that account's credential. */
	readonly accountProviders = new Map<string, string>();
	/** What a key's command gives now, by the key that pi still has in its cache. */
	readonly renewedKeys = new Map<string, string>();
	/** The providers whose requests reach our wrapper through another extension's. */
	readonly layered = new Set<string>();
	/** In place of the file, where there is no folder. */
	readonly health = new MemoryBackend();
	hasLoggedLoad = false;
}

export interface Home {
	/** Without it, no file is read or written. */
	agentDir: string | undefined;
	/** From the host, in place of the files. */
	settings: Assignment[] | undefined;
	/** The session is the process's own, and so are its environment and its stderr. */
	isOwn: boolean;
	/** The process is pi itself, and so its command line and exit status are about the session. */
	isPi: boolean;
	memory: Memory;
}

/** What a host has said of its sessions. */
export interface Given {
	agentDir?: string | null;
	settings?: Assignment[];
}

/** Finds the home of each session that one factory serves. */
export class Homes {
	readonly #given: Given | undefined;
	/** By folder. A host may meet any number of folders, so each is kept only while a session uses it. */
	readonly #memories = new Map<string, WeakRef<Memory>>();
	readonly #forgetting = new FinalizationRegistry<string>((folder) => {
		if (!this.#memories.get(folder)?.deref()) this.#memories.delete(folder);
	});
	/** Of the factory's own folder, or else the process's. */
	readonly #lasting = new Memory();

	constructor(given?: Given) {
		this.#given = given;
	}

	of(sessionDir: string, isSubagent: boolean): Home {
		const given = this.#given;
		// pi's children inherit the variable, but not the title.
		const isUnderPi = process.env.PI_CODING_AGENT === "true";
		const isPi = !given && isUnderPi && `.${process.title.replace(/-rpc$/, "")}` === CONFIG_DIR_NAME;
		const processDir = resolve(getAgentDir());
		const shown = isPi || (!given && isUnderPi && isSubagent) ? processDir : folderShownBy(sessionDir);
		const agentDir = given?.agentDir === undefined ? shown : (given.agentDir ?? undefined);
		const isOwn = !given && agentDir === processDir;
		const isLasting = isOwn || given?.agentDir !== undefined || (given && agentDir === undefined);
		const memory = isLasting ? this.#lasting : agentDir ? this.#memoryOf(agentDir) : new Memory();
		return { agentDir, settings: given?.settings, isOwn, isPi, memory };
	}

	#memoryOf(folder: string): Memory {
		const known = this.#memories.get(folder)?.deref();
		if (known) return known;
		const memory = new Memory();
		this.#memories.set(folder, new WeakRef(memory));
		this.#forgetting.register(memory, folder);
		return memory;
	}
}

/** pi's default session manager keeps its files in `AGENT_DIR/sessions/--PROJECT--`. */
function folderShownBy(sessionDir: string): string | undefined {
	const isDefault = /^--.*--$/.test(basename(sessionDir)) && basename(dirname(sessionDir)) === "sessions";
	return isDefault ? resolve(sessionDir, "..", "..") : undefined;
}

const KEY = Symbol.for("pi-resilience.homes.2");

/** Those of the default export. A bundle is evaluated anew on each `/reload`. */
export const DEFAULT_HOMES: Homes = Reflect.get(globalThis, KEY) ?? new Homes();
Reflect.set(globalThis, KEY, DEFAULT_HOMES);
