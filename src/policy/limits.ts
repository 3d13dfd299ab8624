import type { Settings } from "../config/settings.ts";
import type { FailureClass } from "../failure/failure.ts";

export interface Backoff {
	baseMs: number;
	capMs: number;
}

/** Every number that the policy goes by. */
export interface Limits {
	/** Retries on one model in one burst. */
	maxRetries: Record<FailureClass, number>;
	rateLimitBackoff: Backoff;
	transientBackoff: Backoff;
	patienceMs: number;
	maxFallbacks: number;
	quotaMaxWaitMs: number;
}

/** pi's own `retry` settings, with only what the user has set. */
export interface HostRetrySettings {
	enabled?: boolean;
	maxRetries?: number;
	baseDelayMs?: number;
	maxAgentDelayMs?: number;
}

const RATE_LIMIT_BASE_MS = 2000;
const TRANSIENT_BASE_MS = 500;
const BACKOFF_CAP_MS = 60_000;
const JITTER = 0.2;

/** A daily quota may state a few seconds every time that it is asked. */
const MAX_QUOTA_WAITS = 5;

/** `piRetries` says that errors go through pi's own loop, so that we add no retries to its own. */
export function limitsFrom(settings: Settings, host: HostRetrySettings, piRetries: boolean): Limits {
	const ours = settings.retry.maxRetries;
	const hostAllows = host.enabled !== false;
	const forErrors = (retries: number): number => (hostAllows && !piRetries ? retries : 0);
	const backoff = (baseMs: number): Backoff => ({
		baseMs: host.baseDelayMs ?? baseMs,
		capMs: host.maxAgentDelayMs ?? BACKOFF_CAP_MS,
	});
	return {
		maxRetries: {
			rate_limit: forErrors(Math.max(ours.rateLimit, host.maxRetries ?? 0)),
			transient: forErrors(Math.max(ours.transient, host.maxRetries ?? 0)),
			unknown: forErrors(1),
			quota: forErrors(MAX_QUOTA_WAITS),
			stalled: hostAllows ? ours.stalled : 0,
			empty: ours.empty,
			truncated: ours.truncated,
			auth: 0,
			model_unavailable: 0,
			invalid_request: 0,
			content_policy: 0,
			context_overflow: 0,
		},
		rateLimitBackoff: backoff(RATE_LIMIT_BASE_MS),
		transientBackoff: backoff(TRANSIENT_BASE_MS),
		patienceMs: settings.fallback.patienceMs,
		maxFallbacks: settings.fallback.maxRetriesPerTurn,
		quotaMaxWaitMs: settings.quota.maxWaitMs,
	};
}

/** The delay before retry number `retry`. Jitter lengthens it, except at the cap, which it never exceeds. */
export function backoffMs({ baseMs, capMs }: Backoff, retry: number, random: number): number {
	const nominalMs = Math.min(baseMs * 2 ** Math.min(retry - 1, 40), capMs / (1 + JITTER));
	return Math.min(capMs, Math.round(nominalMs * (1 + JITTER * random)));
}
