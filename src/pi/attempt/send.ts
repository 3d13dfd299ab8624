// Every attempt leaves through `relayOf`, whoever asked for it.

import type { AssistantMessage, AssistantMessageEvent, SimpleStreamOptions } from "@earendil-works/pi-ai";
import { withoutCredentials } from "../../core/failure/redact.ts";
import { ownerOf } from "../../core/target.ts";
import { isPayload, type Payload } from "../../features/repair/repair.ts";
import { editedEffort, editedHistory, editedPayload } from "../../features/repair/repairs.ts";
import { lazyStream } from "../../sdk.ts";
import { type Access, CREDENTIAL_HEADER, onAccount, secretsIn, storedLogin } from "../accounts/keys.ts";
import type { Attempt } from "./attempt.ts";
import { Closer } from "./closer.ts";
import { type Call, claimSignal, type Registry, type Relay } from "./wrapper.ts";
import { wrapProvider } from "./wrapping.ts";

const MAX_ERROR_CHARS = 64 * 1024;
/** Bedrock's adapter refuses a `fetch` of ours, and another extension's might. */
const TAKES_FETCH = /^(?:openai-|azure-|anthropic-|google-|mistral-|pi-messages)/;

/** These hold the conversation, or in Google's `config` the tools. */
const BULK = /^(?:messages|input|contents|context|tools|toolConfig|system|instructions|config)$/;

function settingsOf(payload: Payload): Record<string, string | undefined> {
	return Object.fromEntries(
		Object.keys(payload).flatMap((field) => (BULK.test(field) ? [] : [[field, JSON.stringify(payload[field])]])),
	);
}

/** Sends on the attempt's account and with its changes, notes the evidence, and turns our own abort into an error. */
export function relayOf(attempt: Attempt, access: Access): Relay {
	return (call, send) => {
		const { evidence, changes } = attempt;
		attempt.call = call;
		const closer = new Closer();
		evidence.history = call.context.messages;
		evidence.api = call.model.api;
		evidence.effort = call.options.reasoning ?? "off";

		async function* events(): AsyncGenerator<AssistantMessageEvent> {
			await attempt.admit();
			if (attempt.interruption) throw new Error("The request was not sent.");
			const { model, options } = await onAccount(access, call, attempt.target.account);
			evidence.secrets = [...secretsIn(options), ...secretsIn(call.options)];
			evidence.key = options.apiKey;
			if (attempt.target.account || access.registry.isUsingOAuth(model))
				evidence.token = storedLogin(access, ownerOf(attempt.target))?.access;
			evidence.sentHistory = editedHistory(changes, evidence.history);
			const context = { ...call.context, messages: evidence.sentHistory } as Call["context"];
			for await (const event of send({ model, context, options: watched(attempt, { ...call, options }, closer) })) {
				if (event.type !== "error") {
					attempt.onEvent(event);
					yield event;
					continue;
				}
				const reason = attempt.interruption && !options.signal?.aborted ? "error" : event.reason;
				// Clients see this event before we can replace its message.
				const text = (event.error.errorMessage ?? "").slice(0, MAX_ERROR_CHARS);
				const errorMessage = withoutCredentials(text, evidence.secrets);
				yield { type: "error", reason, error: { ...event.error, stopReason: reason, errorMessage } };
			}
		}

		return lazyStream(call.model, async () => events(), undefined, call.options.signal);
	};
}

function watched(attempt: Attempt, { model, options }: Call, closer: Closer): SimpleStreamOptions {
	const { evidence, changes, size } = attempt;
	// Copilot counts the requests that a user begins, and pi goes by the role of the last message.
	const isMiscounted = attempt.isOurIdea && model.provider === "github-copilot";
	const effort = editedEffort(changes, evidence.effort);
	return {
		...options,
		reasoning: effort === "off" ? undefined : effort,
		...(isMiscounted && { headers: { ...options.headers, "X-Initiator": "agent" } }),
		...(TAKES_FETCH.test(model.api) && { fetch: closer.fetchThrough(evidence.fetchThrough(options.fetch ?? fetch)) }),
		signal: AbortSignal.any([attempt.ended.signal, ...(options.signal ? [options.signal] : [])]),
		async onPayload(built, ...rest) {
			// A handler may change the payload in place.
			const before = isPayload(built) ? settingsOf(built) : {};
			const given = (await options.onPayload?.(built, ...rest)) ?? built;
			if (isPayload(given)) {
				evidence.foreign = Object.entries(settingsOf(given)).flatMap(([field, json]) =>
					json === before[field] ? [] : field,
				);
				evidence.givenPayload = given;
				evidence.payload = editedPayload(changes, given, { effort: evidence.effort, size }, evidence.foreign);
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
			return options.onProviderStreamEvent?.(data, ...rest);
		},
	};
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
