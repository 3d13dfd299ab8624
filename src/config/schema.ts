import { DEFAULT_SETTINGS, type Settings } from "./settings.ts";

/** The parts of a JSON Schema that the reader of settings walks. */
export interface SchemaNode {
	type?: string | string[];
	description?: string;
	default?: unknown;
	enum?: string[];
	format?: "regex" | "duration" | "money";
	pattern?: string;
	minLength?: number;
	minimum?: number;
	maximum?: number;
	exclusiveMinimum?: number;
	properties?: Record<string, SchemaNode>;
	additionalProperties?: SchemaNode | false;
	items?: SchemaNode;
	/** It can run a command or hold a credential, so no project may set it. */
	userOnly?: true;
}

const flag = (description: string): SchemaNode => ({ type: "boolean", description });
const text = (description: string): SchemaNode => ({ type: "string", description });
const count = (description: string): SchemaNode => ({ type: "integer", minimum: 0, description });
const duration = (description: string): SchemaNode => ({
	...count(description),
	type: ["integer", "string"],
	format: "duration",
});
const money = (description: string): SchemaNode => ({
	type: ["number", "string"],
	minimum: 0,
	format: "money",
	description,
});
const chain = (description: string): SchemaNode => ({
	type: "array",
	items: { type: "string", pattern: "\\S" },
	description,
});
const table = (values: SchemaNode, description: string): SchemaNode => ({
	type: "object",
	additionalProperties: values,
	description,
});
const row = (properties: Record<string, SchemaNode>): SchemaNode => ({
	type: "object",
	properties,
	additionalProperties: false,
});
const userOnly = (schema: SchemaNode): SchemaNode => ({ ...schema, userOnly: true });

/** The type argument ties the schema to `Settings`: a key missing from either does not compile. */
function section<Values extends object>(defaults: Values, properties: Record<keyof Values, SchemaNode>): SchemaNode {
	const described = Object.entries<SchemaNode>(properties).map(([key, schema]) => {
		const value = defaults[key as keyof Values];
		return [key, schema.properties || value === Number.POSITIVE_INFINITY ? schema : { ...schema, default: value }];
	});
	return row(Object.fromEntries(described));
}

const { retry, fallback, quota, stall, repair, guards, alert, store } = DEFAULT_SETTINGS;

export const SETTINGS_SCHEMA: SchemaNode = section<Settings & { $schema?: string }>(DEFAULT_SETTINGS, {
	$schema: text("Where an editor finds this schema."),
	version: { ...count("The version of this file's format."), minimum: 1 },
	enabled: flag("Off leaves pi to behave as it would alone."),
	notify: flag("Sets `notify` in both `retry` and `fallback`."),
	debug: flag("Logs each request, HTTP error status and decision."),
	exitCodes: flag("Makes `-p` exit with 75 when a later try may work, 77 for credentials, and 1 otherwise."),
	retry: section(retry, {
		enabled: flag("Off gives errors pi's own retry and nothing more. Empty replies and fallback are still handled."),
		notify: flag("Shows progress lines and the line that follows a recovery."),
		driver: { enum: ["extension", "pi"], description: "Whose loop retries errors." },
		append: text("The word that makes pi's own loop retry an error."),
		patterns: {
			type: "array",
			items: { type: "string", minLength: 1, format: "regex" },
			description: "Case-insensitive regular expressions that make an error transient.",
		},
		keepTryingMs: duration(
			"How long to keep trying a request, in place of the counts and `quota.maxWaitMs`; 0 is off.",
		),
		maxRetries: section(retry.maxRetries, {
			rateLimit: count("Retries of a rate limit on one model."),
			transient: count("Retries of an overload, server fault or broken connection on one model."),
			empty: count("Retries of an empty reply on one model; 0 leaves empty replies alone."),
			truncated: count("Continuations of a reply cut at the output limit; 0 leaves such replies alone."),
			stalled: count("Retries of a stalled request on one model."),
		}),
	}),
	fallback: section(fallback, {
		enabled: flag("Off never changes the model."),
		notify: flag("Shows a notice for each switch and return."),
		chain: chain(
			"Models to fall back to, in order: `provider/id`, a bare id or a glob, with an optional `:thinking` suffix.",
		),
		maxRetriesPerTurn: count(
			"Different fallbacks to try without a good reply between them. Unset, the whole chain is tried.",
		),
		patienceMs: duration("How long to wait out rate limits before switching. Once set, it covers a quota's reset too."),
		maxSpendUsd: money("The most that one session may spend on fallbacks, other accounts and test requests."),
		maxSpendUsdPerDay: money("The same for the last 24 hours, over all processes that share the folder or the store."),
		returnToPrimary: flag("Goes back to the primary, or an earlier fallback, when its cooldown ends."),
		onRefusal: flag("Takes a prompt that a model or its filter refuses to the chain."),
		byModel: table(chain("The chain for this primary."), "Chains by primary, keyed `provider/id` or `provider/*`."),
		agents: table(chain("The chain for this subagent."), "Chains by the name of a subagent."),
	}),
	quota: section(quota, {
		maxWaitMs: duration(
			"The longest wait for a quota to reset when no fallback is usable. Unset, one reset is waited for: within six hours in the TUI, and within five minutes elsewhere.",
		),
		reservePercent: {
			type: "number",
			minimum: 0,
			maximum: 100,
			description: "Moves to the next account or model when less than this share of a plan's window is left; 0 is off.",
		},
	}),
	stall: section(stall, {
		timeoutMs: duration("How long a model may make no progress; 0 is no limit."),
		firstTokenMs: duration("How long a model may take to start its reply; 0 is no limit."),
		toolTimeoutMs: duration("How long a shell command that has no timeout of its own may run; 0 is no limit."),
	}),
	pace: table(
		row({
			requestsPerMinute: { type: "number", exclusiveMinimum: 0, description: "The most requests in a minute." },
			maxInFlight: { ...count("The most requests under way at once."), minimum: 1 },
		}),
		"Request limits shared by all pi processes, keyed `provider` or `provider/id`.",
	),
	repair: section(repair, { enabled: flag("Finds why a provider rejects a request, and repairs it.") }),
	guards: section(guards, {
		limitNotice: flag("Checks whether a reply that reads like a limit notice is one."),
		standIn: flag("Takes a gateway's stand-in for empty content for an empty reply."),
		callAsText: flag("Asks for a real call where the model writes one as text."),
		openEnding: flag("Asks the model once to finish a final text that ends in a colon."),
		cutPrompt: flag("Notices when Ollama or LM Studio cuts the prompt in silence, and makes room."),
		repetition: flag("Ends a reply that repeats one block."),
		cutCall: flag("Notices a large tool call that is cut off again and again."),
		sameCall: flag("Speaks to a model that makes the same tool calls, with the same results, ten times in a row."),
	}),
	accounts: userOnly(
		table(
			table(
				row({
					apiKey: text("A key, `$VARIABLE` or `!command`, as in pi's models.json."),
					login: flag("Adds an entry for this account to pi's /login."),
				}),
				"The provider's other accounts, by name, in the order in which they are tried.",
			),
			"Accounts beside pi's own, by provider.",
		),
	),
	alert: userOnly(
		section(alert, { command: text("A shell command that gets each alert as one line of JSON on stdin.") }),
	),
	store: userOnly(
		section(store, {
			url: text(
				"A `valkey://`, `valkeys://`, `redis://` or `rediss://` server that holds cooldowns, rate limits and spending.",
			),
		}),
	),
});
