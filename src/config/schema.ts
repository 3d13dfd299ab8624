import { type TSchema, Type } from "typebox";
import { DEFAULT_SETTINGS, type Settings } from "./settings.ts";

/** The parts of a JSON Schema that the reader of settings walks. */
export interface SchemaNode {
	type?: string;
	enum?: string[];
	format?: string;
	minimum?: number;
	properties?: Record<string, SchemaNode>;
	additionalProperties?: SchemaNode | false;
	items?: SchemaNode;
}

const flag = (description: string): TSchema => Type.Boolean({ description });
const count = (description: string): TSchema => Type.Integer({ minimum: 0, description });
const chain = (description: string): TSchema => Type.Array(Type.String({ pattern: "\\S" }), { description });
const table = (values: TSchema, description: string): TSchema =>
	Type.Object({}, { additionalProperties: values, description });

/** The type argument ties the schema to `Settings`: a key missing from either does not compile. */
function section<Values extends object>(defaults: Values, properties: Record<keyof Values, TSchema>): TSchema {
	const described = Object.entries<TSchema>(properties).map(([key, schema]) => {
		const isSection = Object.keys((schema as SchemaNode).properties ?? {}).length > 0;
		return [key, isSection ? schema : { ...schema, default: defaults[key as keyof Values] }];
	});
	return Type.Unsafe({ type: "object", properties: Object.fromEntries(described), additionalProperties: false });
}

const { retry, fallback, quota, stall } = DEFAULT_SETTINGS;

export const SETTINGS_SCHEMA: SchemaNode = section<Settings & { $schema?: string }>(DEFAULT_SETTINGS, {
	$schema: Type.String({ description: "Where an editor finds this schema." }),
	version: Type.Integer({ minimum: 1, description: "The version of this file's format." }),
	enabled: flag("Off leaves pi to behave as it would alone."),
	notify: flag("Sets `notify` in both `retry` and `fallback`."),
	debug: flag("Logs each request, HTTP error status and decision."),
	retry: section(retry, {
		enabled: flag("Off gives errors pi's own retry and nothing more. Empty replies and fallback are still handled."),
		notify: flag("Shows progress lines and the line for a finished burst."),
		driver: Type.Enum(["extension", "pi"], { description: "Whose loop retries errors." }),
		append: Type.String({ description: "The word that makes pi's own loop retry an error." }),
		patterns: Type.Array(Type.String({ minLength: 1, format: "regex" }), {
			description: "Case-insensitive regular expressions that make an error transient.",
		}),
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
		chain: chain("Models to fall back to, in order: `provider/id` or a bare id, with an optional `:thinking` suffix."),
		maxRetriesPerTurn: count("Different fallbacks to try without a good reply between them."),
		patienceMs: count("How long to wait out rate limits before switching."),
		returnToPrimary: flag("Goes back to the primary when its cooldown ends."),
		byModel: table(chain("The chain for this primary."), "Chains by primary, keyed `provider/id` or `provider/*`."),
		agents: table(chain("The chain for this subagent."), "Chains by the name of a subagent."),
	}),
	quota: section(quota, { maxWaitMs: count("The longest wait for a quota to reset when no fallback is usable.") }),
	stall: section(stall, { timeoutMs: count("How long a model may make no progress; 0 is no limit.") }),
	pace: table(
		Type.Object({ requestsPerMinute: Type.Number({ exclusiveMinimum: 0 }) }, { additionalProperties: false }),
		"Request limits shared by all pi processes, keyed `provider` or `provider/id`.",
	),
});
