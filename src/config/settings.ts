/** The settings in force. `schema.ts` describes each one. */
export interface Settings {
	version: number;
	enabled: boolean;
	notify: boolean;
	debug: boolean;
	retry: {
		enabled: boolean;
		notify: boolean;
		driver: "extension" | "pi";
		append: string;
		patterns: string[];
		maxRetries: { rateLimit: number; transient: number; empty: number; truncated: number; stalled: number };
	};
	fallback: {
		enabled: boolean;
		notify: boolean;
		chain: string[];
		maxRetriesPerTurn: number;
		patienceMs: number;
		returnToPrimary: boolean;
		byModel: Record<string, string[]>;
		agents: Record<string, string[]>;
	};
	quota: { maxWaitMs: number };
	stall: { timeoutMs: number };
	pace: Record<string, { requestsPerMinute: number }>;
}

export const DEFAULT_SETTINGS: Settings = {
	version: 1,
	enabled: true,
	notify: true,
	debug: false,
	retry: {
		enabled: true,
		notify: true,
		driver: "extension",
		append: "terminated",
		patterns: ["PROTOCOL_ERROR", "stream error: stream ID"],
		maxRetries: { rateLimit: 100, transient: 15, empty: 3, truncated: 3, stalled: 2 },
	},
	fallback: {
		enabled: true,
		notify: true,
		chain: [],
		maxRetriesPerTurn: 3,
		patienceMs: 10_000,
		returnToPrimary: true,
		byModel: {},
		agents: {},
	},
	quota: { maxWaitMs: 0 },
	stall: { timeoutMs: 900_000 },
	pace: {},
};
