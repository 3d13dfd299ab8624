import type { Backoff } from "../core/policy/backoff.ts";
import type { Limits } from "../core/policy/limits.ts";
import type { Settings } from "./settings.ts";

/** pi's own `retry` settings, with only what the user has set. */
export interface HostRetrySettings {
	enabled?: boolean;
	maxRetries?: number;
	baseDelayMs?: number;
	maxAgentDelayMs?: number;
}

export const PI_DEFAULT_MAX_RETRIES = 3;
const PI_BASE_MS = 2000;
const RATE_LIMIT_BACKOFF = { baseMs: 2000, share: 0.4 };
/** It starts sooner, and so grows a little faster to ask no more often. */
const TRANSIENT_BACKOFF = { baseMs: 500, share: 0.44 };
const REPEAT_BACKOFF = { baseMs: 1000, share: 0.4 };
const LONGEST_REPEAT_PAUSE_MS = 30_000;
const BACKOFF_CAP_MS = 60_000;
/** A daily quota may state a few seconds every time that it is asked. */
const MAX_QUOTA_WAITS = 5;
const QUOTA_GRACE_MS = 5 * 60_000;
const OFFLINE_MS = 3_600_000;
const LOADING_MS = 2 * 60_000;

export interface LimitSources {
	settings: Settings;
	host: HostRetrySettings;
	/** Errors go through pi's own loop, so we add no retries to its own. */
	piRetries: boolean;
	/** `keepTryingMs` applies all the same, as it does to a virtual model once pi's retries are spent. */
	keepsTrying?: boolean;
	/** Whether a file sets this, so that it is not merely the default. */
	isSet(...keys: string[]): boolean;
}

export function limitsFrom({ settings, host, piRetries, keepsTrying = !piRetries, isSet }: LimitSources): Limits {
	const ours = settings.retry.maxRetries;
	const hostAllows = host.enabled !== false;
	const forErrors = (amount: number): number => (hostAllows && !piRetries ? amount : 0);
	const unlessBudgeted = (ms: number): number => forErrors(isSet("retry", "maxRetries", "transient") ? 0 : ms);
	const backoff = ({ baseMs, share }: Pick<Backoff, "baseMs" | "share">): Backoff => ({
		share,
		baseMs: host.baseDelayMs ?? baseMs,
		capMs: host.maxAgentDelayMs ?? BACKOFF_CAP_MS,
		doubles: host.baseDelayMs !== undefined || host.maxAgentDelayMs !== undefined,
	});
	// A daily quota often states a wait of seconds, so only a patience that the user chose covers quotas.
	const quotaPatienceMs = isSet("fallback", "patienceMs") ? settings.fallback.patienceMs : 0;
	return {
		maxRetries: {
			rate_limit: forErrors(Math.max(ours.rateLimit, host.maxRetries ?? 0)),
			transient: forErrors(Math.max(ours.transient, host.maxRetries ?? 0)),
			unknown: forErrors(1),
			quota: forErrors(MAX_QUOTA_WAITS),
			stalled: hostAllows ? ours.stalled : 0,
			empty: ours.empty,
			truncated: ours.truncated,
			false_finish: 1,
			loop: 1,
			auth: 0,
			model_unavailable: 0,
			invalid_request: 0,
			content_policy: 0,
			context_overflow: 0,
		},
		rateLimitBackoff: backoff(RATE_LIMIT_BACKOFF),
		transientBackoff: backoff(TRANSIENT_BACKOFF),
		repeatBackoff: { ...backoff(REPEAT_BACKOFF), capMs: host.maxAgentDelayMs ?? LONGEST_REPEAT_PAUSE_MS },
		piRetries: forErrors(host.maxRetries ?? PI_DEFAULT_MAX_RETRIES),
		piBackoff: { ...backoff({ baseMs: PI_BASE_MS, share: 1 }), doubles: true },
		patienceMs: settings.fallback.patienceMs,
		quotaPatienceMs,
		maxFallbacks: settings.fallback.maxRetriesPerTurn,
		leavesOnRefusal: settings.fallback.onRefusal,
		quotaMaxWaitMs: Math.max(settings.quota.maxWaitMs, quotaPatienceMs),
		quotaGraceMs: forErrors(isSet("quota", "maxWaitMs") ? 0 : QUOTA_GRACE_MS),
		keepTryingMs: hostAllows && keepsTrying ? settings.retry.keepTryingMs : 0,
		offlineMs: unlessBudgeted(OFFLINE_MS),
		loadingMs: unlessBudgeted(LOADING_MS),
		pace: settings.pace,
	};
}
