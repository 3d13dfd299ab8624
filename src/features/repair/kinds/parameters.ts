import type { Payload } from "../../../core/payload.ts";
import { isPayload, objectsIn } from "../../../core/payload.ts";
import type { Suspect } from "../repair.ts";
import { type Rejection, type Repair, wireText, without } from "../repair.ts";
import { EFFORT_FIELDS } from "./effort.ts";
import { CAP_FIELDS } from "./output-cap.ts";

const OBJECTION =
	/unsupported|unknown|unrecogni[sz]ed|unexpected|not (?:\w+ )?(?:support|permitted|allowed|recogni[sz]ed)|extra (?:forbidden|inputs|fields)|additional propert|不支持/;
const MAX_RESENDS = 2;

interface Parameter {
	/** The setting in models.json that does the same for good. */
	compat?: string;
	isInHistory?: true;
	/** It is only spelled another way. */
	isRespelled?: true;
	edit: (payload: Payload) => Payload;
}

function withEach(payload: Payload, list: string, change: (item: Payload) => Payload): Payload {
	return Array.isArray(payload[list]) ? { ...payload, [list]: objectsIn(payload[list]).map(change) } : payload;
}

const topLevel = (key: string, compat?: string): [string, Parameter] => [
	key,
	{ compat, edit: (payload) => without(payload, key) },
];

const onTools = (key: string, compat: string): [string, Parameter] => [
	key,
	{
		compat,
		edit: (payload) =>
			withEach(payload, "tools", (tool) =>
				isPayload(tool.function) ? { ...tool, function: without(tool.function, key) } : without(tool, key),
			),
	},
];

function withoutCacheMarks(node: Payload): Payload {
	const lists = ["tools", "system", "messages", "content", "input"];
	return lists.reduce((rest, list) => withEach(rest, list, withoutCacheMarks), without(node, "cache_control"));
}

/** What may be left out or spelled another way without changing the answer, by the word that an error names. */
const HARMLESS: ReadonlyMap<string, Parameter> = new Map([
	topLevel("store", '"supportsStore": false'),
	topLevel("stream_options", '"supportsUsageInStreaming": false'),
	topLevel("prompt_cache_retention", '"supportsLongCacheRetention": false'),
	topLevel("prompt_cache_key"),
	topLevel("safety_identifier"),
	topLevel("tool_stream", '"zaiToolStream": false'),
	onTools("strict", '"supportsStrictMode": false'),
	onTools("eager_input_streaming", '"supportsEagerToolInputStreaming": false'),
	["cache_control", { edit: withoutCacheMarks }],
	// Cerebras and Groq send reasoning, and refuse to take it back.
	...["reasoning_content", "reasoning_details"].map((key): [string, Parameter] => [
		key,
		{ isInHistory: true, edit: (payload) => withEach(payload, "messages", (one) => without(one, key)) },
	]),
	[
		"developer",
		{
			compat: '"supportsDeveloperRole": false',
			isRespelled: true,
			edit: (payload) =>
				withEach(payload, "input" in payload ? "input" : "messages", (one) =>
					one.role === "developer" ? { ...one, role: "system" } : one,
				),
		},
	],
	...(
		[
			["max_tokens", "max_completion_tokens"],
			["max_completion_tokens", "max_tokens"],
		] as const
	).map(([from, to]): [string, Parameter] => [
		from,
		{
			compat: `"maxTokensField": "${to}"`,
			isRespelled: true,
			// Anthropic's format, which has `system`, knows only one spelling.
			edit: (payload) =>
				from in payload && !("system" in payload) ? { ...without(payload, from), [to]: payload[from] } : payload,
		},
	]),
]);

/** What a request cannot do without, or what says where the user's data may go and what may be done with it. */
const NEVER_DROPPED = new Set([
	...[
		"type",
		"model",
		"modelId",
		"stream",
		"messages",
		"input",
		"contents",
		"context",
		"options",
		"tools",
		"toolConfig",
	],
	...["system", "instructions", "system_instruction", "config", "inferenceConfig", "generation_config", "betas"],
	...["additionalModelRequestFields", "provider", "providerOptions", "guardrailConfig", "inference_geo"],
	...CAP_FIELDS,
	...EFFORT_FIELDS,
]);

/** Bedrock's cache marks are items of a list. */
function withoutCachePoints(node: Payload): Payload {
	const lists = ["system", "messages", "content"].filter((list) => Array.isArray(node[list]));
	const kept = (list: string): Payload[] =>
		objectsIn(node[list])
			.filter((item) => !item.cachePoint)
			.map(withoutCachePoints);
	return { ...node, ...Object.fromEntries(lists.map((list) => [list, kept(list)])) };
}

function parameterOf(name: string): Parameter {
	return (
		HARMLESS.get(name) ?? { edit: name === "cachePoint" ? withoutCachePoints : (payload) => without(payload, name) }
	);
}

export const OPTIONAL_PARAMETER: Repair<string[]> = {
	name: "optional-parameter",
	scope: "model",
	loss: (names) => (names.every((name) => parameterOf(name).isRespelled) ? "none" : "quality"),
	evidence: ({ words }) => OBJECTION.test(words) && !/(?:unsupported|invalid) value for|too large/.test(words),
	propose({ text, payload, foreign = [] }, tried = []) {
		const sent = wireText(payload);
		const named = [...HARMLESS]
			.filter(
				([name]) => new RegExp(`(?<![\\w-])${name}(?![\\w-])`).test(text) && ![...tried, ...foreign].includes(name),
			)
			.filter(([name]) => !(CAP_FIELDS.includes(name) && tried.some((other) => CAP_FIELDS.includes(other))))
			.filter(([, { edit }]) => wireText(edit(payload)) !== sent);
		return named.length > 0 ? [...tried, ...named.map(([name]) => name)] : undefined;
	},
	suspects({ payload, api = "", foreign = [] }) {
		const isOptional = (name: string): boolean => !NEVER_DROPPED.has(name) && !foreign.includes(name);
		// ChatGPT's plans demand the first two, and DeepSeek and Kimi their reasoning.
		const mayBeDemanded = api.includes("responses")
			? ["store", "developer"]
			: ["reasoning_content", "reasoning_details"];
		const sent = wireText(payload);
		const names = [...new Set([...HARMLESS.keys(), "cachePoint", ...Object.keys(payload)])].filter(isOptional);
		return names.flatMap((name): Suspect[] => {
			const { edit, isInHistory } = parameterOf(name);
			const isHeld = sent.includes(`"${name}"`) && wireText(edit(payload)) !== sent;
			const change = { repair: "optional-parameter", edit: [name] };
			const part = isInHistory ? "structure" : "parameter";
			return isHeld ? [{ change, part, sparing: mayBeDemanded.includes(name) ? [] : undefined }] : [];
		});
	},
	describe: (names) => `did without ${names.join(", ")}`,
	advise(names) {
		const settings = names.flatMap((name) => parameterOf(name).compat ?? []);
		return settings.length > 0 ? `"compat": { ${settings.join(", ")} } in models.json` : undefined;
	},
	editPayload: (payload, names) => names.reduce((rest, name) => parameterOf(name).edit(rest), payload),
};

function blamedParameter({ text }: Rejection): string | undefined {
	const places = [
		/"param"\s?:\s?"([a-z_]+)"/,
		/(?:parameter|argument(?: supplied)?|field|property|name)s?(?::\s?['"`]?| ['"`])([a-z_]+)(?![\w.[])/i,
		/['"`]?\b([a-z]+(?:_[a-z]+)+)['"`]?(?: is (?:not supported|unsupported)|: extra inputs)/i,
	];
	return places.map((place) => text.match(place)?.[1]).find(Boolean);
}

export const FAULTY_REPLICA: Repair<{ parameter: string; resends: number }> = {
	name: "faulty-replica",
	scope: "model",
	loss: () => "none",
	evidence: ({ words, status = 400 }) => status < 500 && OBJECTION.test(words) && !/missing|required/.test(words),
	propose(rejection, tried) {
		const parameter = blamedParameter(rejection);
		const resends = (tried?.resends ?? 0) + 1;
		if (!parameter || resends > MAX_RESENDS) return undefined;
		// SDKs rename their fields on the way, and the cap has a name in every format.
		const spellings = CAP_FIELDS.includes(parameter) ? CAP_FIELDS : [parameter.replaceAll("_", "_?")];
		const isHeld = new RegExp(`"(?:${spellings.join("|")})":`, "i").test(wireText(rejection.payload));
		return isHeld || parameter === "model" ? undefined : { parameter, resends };
	},
	describe: ({ parameter }) => `sent it again unchanged, since it holds no ${parameter}`,
	ttlMs: () => 0,
};
