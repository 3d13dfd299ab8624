import type { AssistantMessageEvent, SimpleStreamOptions } from "@earendil-works/pi-ai";
import { withoutCredentials } from "../../core/failure/redact.ts";
import { lazyStream } from "../../sdk.ts";
import { onAccount, secretsIn } from "../accounts/keys.ts";
import type { Attempt } from "./attempt.ts";
import { dropsErrorFields, notingErrorFields } from "./evidence.ts";
import { type PiModel, type Registry, type Relay, relayFor, wrapProvider } from "./wrapper.ts";

const MAX_ERROR_CHARS = 64 * 1024;

/** Has the request that pi sends with this signal, for this session, pass through the attempt. */
export function relayFlight(
	attempt: Attempt,
	registry: Registry,
	model: PiModel,
	signal: AbortSignal,
	sessionId?: string,
): void {
	wrapProvider(registry, model);
	const stop = relayFor(
		signal,
		flightRelay(attempt, registry),
		(options) => !sessionId || options.sessionId === sessionId,
	);
	attempt.whenLanded(stop);
}

/** Sends on the attempt's account, notes what was sent and received, and turns our own abort into an error. */
export function flightRelay(attempt: Attempt, registry: Registry): Relay {
	return (given, context, givenOptions, send) => {
		attempt.isRelayed = true;

		async function* events(): AsyncGenerator<AssistantMessageEvent> {
			if (attempt.interruption) throw new Error("The request was not sent.");
			const { model, options } = await onAccount(registry, given, givenOptions, attempt.target.account);
			attempt.key = options.apiKey;
			attempt.secrets = [...secretsIn(options), ...secretsIn(givenOptions)];
			const watched: SimpleStreamOptions = {
				...options,
				signal: AbortSignal.any([attempt.ended.signal, ...(options.signal ? [options.signal] : [])]),
				...(dropsErrorFields(model) && { fetch: notingErrorFields(options, (json) => attempt.onErrorFields(json)) }),
				onResponse(response, ...rest) {
					attempt.onResponse(response);
					return options.onResponse?.(response, ...rest);
				},
			};
			for await (const event of send(model, context, watched)) {
				if (event.type !== "error") {
					yield event;
					continue;
				}
				const reason = attempt.interruption && !options.signal?.aborted ? "error" : event.reason;
				// Clients see this event before we can replace its message.
				const errorMessage = withoutCredentials(
					(event.error.errorMessage ?? "").slice(0, MAX_ERROR_CHARS),
					attempt.secrets,
				);
				yield { type: "error", reason, error: { ...event.error, stopReason: reason, errorMessage } };
			}
		}

		return lazyStream(given, async () => events(), undefined, givenOptions.signal);
	};
}
