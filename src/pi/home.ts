// Whose session this is. Nothing else asks pi for the process's agent folder, since a host's sessions have their own.

import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve, sep } from "node:path";
import type { Assignment } from "../config/assignments.ts";
import { Slots } from "../core/slots.ts";
import { processWide } from "../process-wide.ts";
import { CONFIG_DIR_NAME, getAgentDir, getPackageDir } from "../sdk.ts";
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
	/** By folder: whether pi had to ask for trust when the first session opened there. */
	readonly askedProjects = new Map<string, boolean>();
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
	/** True for the first session whose folder is unknown while the process's own folder has settings. */
	isFileIgnored: boolean;
	memory: Memory;
}

/** What a session shows of where it belongs. */
export interface Signs {
	sessionDir: string;
	isSubagent: boolean;
	/** pi's `main()` has made it, from pi's own entry point or from a wrapper's. */
	isFromMain: boolean;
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
	#hasSeenMain = false;
	#hasIgnoredFile = false;

	constructor(given?: Given) {
		this.#given = given;
	}

	of(signs: Signs): Home {
		const given = this.#given;
		const isPi = !given && isPiProcess();
		const processDir = resolve(getAgentDir());
		const shown = isPi || this.#usesProcessDir(signs) ? processDir : folderShownBy(signs.sessionDir);
		const agentDir = given?.agentDir === undefined ? shown : (given.agentDir ?? undefined);
		const isOwn = !given && agentDir === processDir;
		const isUnknown = agentDir === undefined && given?.agentDir === undefined && !given?.settings;
		const isFileIgnored = isUnknown && !this.#hasIgnoredFile && existsSync(join(processDir, "resilience.json"));
		this.#hasIgnoredFile ||= isFileIgnored;
		const memory = this.#memoryFor(agentDir, isOwn);
		return { agentDir, settings: given?.settings, isOwn, isPi, isFileIgnored, memory };
	}

	/** A tenant may write a subagent's tag into its own prompt, so that counts only in a process that pi runs. */
	#usesProcessDir({ isFromMain, isSubagent }: Signs): boolean {
		this.#hasSeenMain ||= isFromMain;
		const isRunByPi = this.#hasSeenMain || process.env.PI_SUBAGENT_CHILD === "1";
		return isFromMain || (!this.#given && isSubagent && isRunByPi);
	}

	#memoryFor(agentDir: string | undefined, isOwn: boolean): Memory {
		if (isOwn || this.#given?.agentDir !== undefined) return this.#lasting;
		if (agentDir) return this.#memoryOf(agentDir);
		return this.#given ? this.#lasting : new Memory();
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

/** pi's children inherit the variable, so it takes a second sign. Any extension may change the title. */
function isPiProcess(): boolean {
	if (process.env.PI_CODING_AGENT !== "true") return false;
	const [, script = ""] = process.argv;
	if (`.${process.title.replace(/-rpc$/, "")}` === CONFIG_DIR_NAME) return true;
	const piFolder = realpathSync(getPackageDir());
	const isPiBinary = dirname(process.execPath) === piFolder;
	return isPiBinary || (existsSync(script) && realpathSync(script).startsWith(join(piFolder, "dist") + sep));
}

/** Those of the default export. */
export const DEFAULT_HOMES: Homes = processWide("homes.3", () => new Homes());
