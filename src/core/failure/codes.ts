// The codes that providers document. Those that say no more than a status are in STATUS_OF_CODE.
import type { ErrorClass, Trait } from "./failure.ts";

/** Whose numbers a code is from: 1002 is a bad token at Z.ai and a rate limit at MiniMax. */
export type Scope = "zai" | "minimax";

export interface CodeRow {
	name: string;
	class: ErrorClass;
	trait?: Trait;
	isLockedOut?: true;
	meaning: string;
	/** In lower case, separated by spaces. `*` stands for any run of characters; a number is `scope:number`. */
	codes: string;
}

export const CODES: readonly CodeRow[] = [
	{
		name: "refusal-code",
		class: "content_policy",
		meaning: "a content filter stopped the request or the reply",
		codes: `refusal content_filter* content_policy* *_policy_violation cyber_policy moderation* responsibleaipolicyviolation
			safety image_safety *prohibited_content blocklist spii *recitation model_armor jailbreak guardrail_intervened
			sensitive sensitive_words_detected prompt_blocked data_inspection_failed *datainspectionfailed
			zai:1301 minimax:1026 minimax:1027`,
	},
	{
		name: "overflow-code",
		class: "context_overflow",
		meaning: "the request is too large",
		codes: `*context_length_exceeded *context_window_exceeded request_too_large exceed_context_size_error
			model_max_prompt_tokens_exceeded tokens_limit_reached zai:1261`,
	},
	{
		name: "blocked-code",
		class: "auth",
		trait: "key_rejected",
		isLockedOut: true,
		meaning: "the account is blocked",
		codes: `account_deactivated account_suspended access_terminated organization_restricted organization_deactivated
			deactivated_workspace consumer_suspended zai:1110 zai:1111 zai:1112 zai:1121 zai:1313`,
	},
	{
		name: "credit-code",
		class: "quota",
		trait: "no_credit",
		meaning: "the money is gone",
		codes: `insufficient_*quota insufficient_balance insufficient_funds insufficient_credit* billing_* payment_required
			credit_balance_exhausted exceeded_current_quota_error pre_consume_token_quota_failed arrearage usage_not_included
			creditserror customer_verification_required zai:1113 zai:1309 minimax:1008`,
	},
	{
		name: "quota-code",
		class: "quota",
		meaning: "the plan's allowance is used up",
		codes: `*perday* *spend_limit_* *usage_limit_reached *usage_limit_exceeded *usagelimiterror budget_exceeded
			quota_exhausted setlimitexceeded user_weekly_rate_limited servicequotaexceededexception allocationquota.freetieronly
			zai:1304 zai:1308 zai:1310 minimax:2056`,
	},
	{
		name: "concurrency-code",
		class: "rate_limit",
		trait: "concurrency",
		meaning: "too many requests are under way",
		codes: "openrouter_in_flight_budget concurrency_limit_exceeded minimax:1041",
	},
	{
		name: "throttle-code",
		class: "rate_limit",
		meaning: "requests come too fast",
		codes: `*perminute* limit_requests limit_burst_rate throttling.ratequota throttling.burstrate
			zai:1302 zai:1303 minimax:1002 minimax:1039 minimax:2045`,
	},
	{
		name: "key-code",
		class: "auth",
		trait: "key_rejected",
		meaning: "the credential was refused",
		codes: `invalid_api_key invalidapikey api_key_invalid api_key_expired token_expired token_invalidated token_revoked
			invalid_grant refresh_token_* expiredtokenexception unrecognizedclientexception invalidsignatureexception
			zai:1000 zai:1001 zai:1002 zai:1003 zai:1004 minimax:1004 minimax:2049`,
	},
	{
		name: "model-code",
		class: "model_unavailable",
		meaning: "the model is not on offer",
		codes: `model_not_found modelnotfound model_not_supported model_not_available model_decommissioned model_deprecated
			model_archived unknown_model invalid_model deploymentnotfound resourcenotfoundexception accessdenied.unpurchased
			zai:1211 zai:1221 zai:1311 minimax:2061`,
	},
	{
		name: "overload-code",
		class: "transient",
		trait: "overloaded",
		meaning: "the provider is short of capacity",
		codes: "*overloaded* model_capacity_exhausted queue_exceeded modelnotreadyexception zai:1305 zai:1312",
	},
	{
		name: "fault-code",
		class: "transient",
		meaning: "the provider or the model failed, and may not next time",
		codes: `malformed_function_call malformed_response malformed_tool_use malformed_model_output unexpected_tool_call
			too_many_tool_calls tool_use_failed insufficient_system_resource modelstreamerrorexception modeltimeoutexception
			websocket_connection_limit_reached previous_response_not_found subscription_sharing_*_unavailable
			zai:1120 zai:1230 zai:1234 minimax:1000 minimax:1001 minimax:1013 minimax:1024 minimax:1033`,
	},
];

/** Codes that stand in for a status where the adapter has lost it. */
export const STATUS_OF_CODE: Readonly<Record<string, number>> = {
	invalid_request: 400,
	invalid_request_error: 400,
	invalid_argument: 400,
	validationexception: 400,
	authentication_error: 401,
	unauthenticated: 401,
	permission_error: 403,
	permission_denied: 403,
	accessdeniedexception: 403,
	not_found: 404,
	not_found_error: 404,
	rate_limit_error: 429,
	rate_limit_exceeded: 429,
	resource_exhausted: 429,
	throttlingexception: 429,
	api_error: 500,
	server_error: 500,
	internal: 500,
	unavailable: 503,
};

/** How each scope writes its numbers, which also tells whose they are when a gateway passes them on. */
const NUMBERS: Record<Scope, { provider: RegExp; form: RegExp }> = {
	zai: {
		provider: /z\.?ai|zhipu|bigmodel/i,
		form: /(?:\bcode["']?\s?[:=]\s?["']|(?:^|^\d{3}:? |["'])\[)(1\d{3})["'\]]/g,
	},
	minimax: {
		provider: /minimax/i,
		form: /(?<!length |count |maximum |limit |tokens )\(([12]0\d\d)\)(?=["']|$| [([])/g,
	},
};

/** These have four-digit codes of their own, which the table does not hold. */
const OTHER_NUMBERING = /mistral/i;

export function numberedCodes(text: string, provider = ""): string[] {
	if (OTHER_NUMBERING.test(provider)) return [];
	const own = Object.keys(NUMBERS).find((scope) => NUMBERS[scope as Scope].provider.test(provider));
	return Object.entries(NUMBERS).flatMap(([scope, { form }]) =>
		Array.from(text.matchAll(form), ([, number]) => `${own ?? scope}:${number}`),
	);
}
