import type { PaceSettings } from "../core/policy/limits.ts";

export interface Account {
	apiKey?: string;
	login?: boolean;
}

/** The settings in force. `schema.ts` describes each one. */
export interface Settings {
	version: number;
	enabled: boolean;
	notify: boolean;
	debug: boolean;
	exitCodes: boolean;
	retry: {
		enabled: boolean;
		notify: boolean;
		driver: "extension" | "pi";
		append: string;
		patterns: string[];
		keepTryingMs: number;
		maxRetries: { rateLimit: number; transient: number; empty: number; truncated: number; stalled: number };
	};
	fallback: {
		enabled: boolean;
		notify: boolean;
		chain: string[];
		maxRetriesPerTurn: number;
		patienceMs: number;
		/** NaN where the limit cannot be read. */
		maxSpendUsd: number;
		maxSpendUsdPerDay: number;
		returnToPrimary: boolean;
		onRefusal: boolean;
		byModel: Record<string, string[]>;
		agents: Record<string, string[]>;
	};
	quota: { maxWaitMs: number; reservePercent: number };
	stall: { timeoutMs: number; firstTokenMs: number; toolTimeoutMs: number };
	pace: PaceSettings;
	repair: { enabled: boolean };
	guards: Record<
		"limitNotice" | "standIn" | "callAsText" | "openEnding" | "cutPrompt" | "repetition" | "cutCall" | "sameCall",
		boolean
	>;
	accounts: Record<string, Record<string, Account>>;
	alert: { command: string };
	store: { url: string };
}

type Input<Value, Key = ""> = Value extends number
	? Key extends `${string}Ms` | `maxSpend${string}`
		? number | string
		: number
	: Value extends string | boolean | unknown[]
		? Value
		: { [Member in keyof Value]?: Input<Value[Member], Member> };

/** Settings as a host gives them. Each is optional, and durations and dollars may be text. */
export type SettingsInput = Input<Settings>;

export const DEFAULT_SETTINGS: Settings = {
	version: 1,
	enabled: true,
	notify: true,
	debug: false,
	exitCodes: false,
	retry: {
		enabled: true,
		notify: true,
		driver: "extension",
		append: "terminated",
		patterns: ["PROTOCOL_ERROR", "stream error: stream ID"],
		keepTryingMs: 0,
		maxRetries: { rateLimit: 100, transient: 25, empty: 3, truncated: 3, stalled: 2 },
	},
	fallback: {
		enabled: true,
		notify: true,
		chain: [],
		maxRetriesPerTurn: Number.POSITIVE_INFINITY,
		patienceMs: 10_000,
		maxSpendUsd: Number.POSITIVE_INFINITY,
		maxSpendUsdPerDay: Number.POSITIVE_INFINITY,
		returnToPrimary: true,
		onRefusal: false,
		byModel: {},
		agents: {},
	},
	quota: { maxWaitMs: 0, reservePercent: 0 },
	stall: { timeoutMs: 900_000, firstTokenMs: 0, toolTimeoutMs: 0 },
	pace: {},
	repair: { enabled: true },
	guards: {
		limitNotice: true,
		standIn: true,
		callAsText: true,
		openEnding: true,
		cutPrompt: true,
		repetition: true,
		cutCall: true,
		sameCall: true,
	},
	accounts: {},
	alert: { command: "" },
	store: { url: "" },
};
