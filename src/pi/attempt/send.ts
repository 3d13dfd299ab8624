// Every attempt leaves through `relayOf`, whoever asked for it.

import type { AssistantMessage, AssistantMessageEvent, SimpleStreamOptions } from "@earendil-works/pi-ai";
import { withoutCredentials } from "../../core/failure/redact.ts";
import type { Payload } from "../../core/payload.ts";
import { isPayload } from "../../core/payload.ts";
import { ownerOf } from "../../core/target.ts";
import { lazyStream } from "../../sdk.ts";
import { type Access, CREDENTIAL_HEADER, onAccount, secretsIn, storedLogin } from "../accounts/keys.ts";
import type { Attempt } from "./attempt.ts";
import { Closer } from "./closer.ts";
import { type Call, claimSignal, type Registry, type Relay, type Send } from "./wrapper.ts";
import { wrapProvider } from "./wrapping.ts";

type ErrorEvent = Extract<AssistantMessageEvent, { type: "error" }>;

const MAX_ERROR_CHARS = 64 * 1024;
/** Bedrock's adapter refuses a `fetch` of ours, and another extension's might. */
export const TAKES_FETCH = /^(?:openai-|azure-|anthropic-|google-|mistral-|pi-messages)/;

/** These hold the conversation, or in Google's `config` the tools. */
const BULK = /^(?:messages|input|contents|context|tools|toolConfig|system|instructions|config)$/;

function settingsOf(payload: Payload): Record<string, string | undefined> {
	return Object.fromEntries(
		Object.keys(payload).flatMap((field) => (BULK.test(field) ? [] : [[field, JSON.stringify(payload[field])]])),
	);
}

/** Sends on the attempt's account and through its interceptors, and notes the evidence. */
export function relayOf(attempt: Attempt, access: Access): Relay {
	return (call, send) => {
		const { evidence } = attempt;
		attempt.call = call;
		evidence.history = call.context.messages;
		evidence.api = call.model.api;
		evidence.effort = call.options.reasoning ?? "off";
		return lazyStream(call.model, async () => relayed(attempt, access, call, send), undefined, call.options.signal);
	};
}

async function* relayed(
	attempt: Attempt,
	access: Access,
	given: Call,
	send: Send,
): AsyncGenerator<AssistantMessageEvent> {
	const { evidence, interceptors, target } = attempt;
	await attempt.admit();
	if (attempt.interruption) throw new Error("The request was not sent.");
	const keyed = await onAccount(access, given, target.account);
	evidence.secrets = [...secretsIn(keyed.options), ...secretsIn(given.options)];
	evidence.key = keyed.options.apiKey;
	if (target.account || access.registry.isUsingOAuth(keyed.model))
		evidence.token = storedLogin(access, ownerOf(target))?.access;
	const call = interceptors.reduce((edited, { editCall }) => editCall?.(edited) ?? edited, keyed);
	evidence.sentHistory = call.context.messages;
	for await (const event of send({ ...call, options: watched(attempt, call) })) {
		if (event.type === "error") {
			yield safeError(event, attempt, call);
		} else {
			attempt.onEvent(event);
			yield event;
		}
	}
}

/** Clients see this event before we can replace its message. Our own abort is an error, since the run goes on. */
function safeError(event: ErrorEvent, { interruption, evidence }: Attempt, { options }: Call): ErrorEvent {
	const reason = interruption && !options.signal?.aborted ? "error" : event.reason;
	const errorMessage = withoutCredentials((event.error.errorMessage ?? "").slice(0, MAX_ERROR_CHARS), evidence.secrets);
	return { type: "error", reason, error: { ...event.error, stopReason: reason, errorMessage } };
}

function watched(attempt: Attempt, { model, options }: Call): SimpleStreamOptions {
	const { evidence, interceptors } = attempt;
	const send = options.fetch ?? fetch;
	const closer = new Closer();
	attempt.whenOver(() => Object.assign(evidence, { hasDoneMarker: closer.hasDoneMarker }));
	// Copilot counts the requests that a user begins, and pi goes by the role of the last message.
	const isMiscounted = attempt.plan.isOurIdea && model.provider === "github-copilot";
	return {
		...options,
		...(isMiscounted && { headers: { ...options.headers, "X-Initiator": "agent" } }),
		...(TAKES_FETCH.test(model.api) && {
			fetch: untilOver(attempt, closer.fetchThrough(evidence.fetchThrough(send)), send),
		}),
		signal: attempt.signalWith(options.signal),
		async onPayload(built, ...rest) {
			// A handler may change the payload in place.
			const before = isPayload(built) ? settingsOf(built) : {};
			const given = (await options.onPayload?.(built, ...rest)) ?? built;
			if (isPayload(given)) {
				evidence.foreign = Object.entries(settingsOf(given)).flatMap(([field, json]) =>
					json === before[field] ? [] : field,
				);
				evidence.payload = interceptors.reduce((edited, { editPayload }) => editPayload?.(edited) ?? edited, given);
			}
			await attempt.depart();
			return isPayload(given) ? evidence.payload : given;
		},
		onResponse(response, ...rest) {
			evidence.onResponse(response);
			return options.onResponse?.(response, ...rest);
		},
		onProviderStreamEvent(data, ...rest) {
			evidence.onRawEvent(data);
			closer.onRawEvent(data);
			for (const { onChunk } of interceptors) onChunk?.(data);
			return options.onProviderStreamEvent?.(data, ...rest);
		},
	};
}

/** A provider's SDK keeps its `fetch` long after the request, and must not keep a copy of the conversation through it. */
function untilOver(attempt: Attempt, watchedFetch: typeof fetch, plainFetch: typeof fetch): typeof fetch {
	let current = watchedFetch;
	attempt.whenOver(() => {
		current = plainFetch;
	});
	return (...request) => current(...request);
}

/** Makes a request of our own. pi resolves its credential, and other extensions' wrappers see it. */
export async function sendOwn(attempt: Attempt, access: Access, call: Call): Promise<AssistantMessage> {
	const signal = AbortSignal.any(call.options.signal ? [call.options.signal] : []);
	wrapProvider(access, call.model);
	attempt.whenOver(claimSignal(signal, relayOf(attempt, access)));
	try {
		return await access.registry
			.streamSimple(call.model, call.context, { reasoning: undefined, ...call.options, signal })
			.result();
	} finally {
		attempt.finish();
	}
}

/**
 * An earlier call's options for another request, with the headers that other extensions added. Nothing that is the
 * first provider's, or looks like a credential, goes to another.
 */
export async function optionsLike(earlier: Call, provider: string, registry: Registry): Promise<SimpleStreamOptions> {
	const { headers = {}, apiKey = "\0" } = earlier.options;
	const isElsewhere = provider !== earlier.model.provider;
	const own = isElsewhere ? await registry.getApiKeyAndHeaders(earlier.model) : undefined;
	const ownNames = Object.keys({ ...earlier.model.headers, ...(own?.ok ? own.headers : {}) }).map((name) =>
		name.toLowerCase(),
	);
	const isKept = ([name, value]: [string, string | null]): boolean =>
		!value?.includes(apiKey) &&
		!(isElsewhere && (CREDENTIAL_HEADER.test(name) || ownNames.includes(name.toLowerCase())));
	const kept = Object.fromEntries(Object.entries(headers).filter(isKept));
	return { ...earlier.options, apiKey: undefined, env: isElsewhere ? undefined : earlier.options.env, headers: kept };
}
