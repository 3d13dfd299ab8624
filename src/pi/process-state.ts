import type { Assignment } from "../config/assignments.ts";

/** What outlives `/reload` and a new session, and what subagents in the process share with their parent. */
interface ProcessState {
	lastGoodSettings: Map<string, Assignment[]>;
	/** `/fallback on` and `off`, by session id. */
	fallbackSwitches: Map<string, boolean>;
	loggedLoad: boolean;
	/** By provider. One that is absent is on pi's own credential. */
	liveAccounts: Map<string, string>;
	/** What a key's command gives now, by the key that pi still has in its cache. */
	renewedKeys: Map<string, string>;
	watchedSignals: Set<string>;
	signalsReceived: string[];
}

const KEY = Symbol.for("pi-resilience.memory.1");

export const processState: ProcessState = {
	lastGoodSettings: new Map(),
	fallbackSwitches: new Map(),
	loggedLoad: false,
	liveAccounts: new Map(),
	renewedKeys: new Map(),
	watchedSignals: new Set(),
	signalsReceived: [],
	...Reflect.get(globalThis, KEY),
};
Reflect.set(globalThis, KEY, processState);
