import type { AssistantMessageEvent, SimpleStreamOptions } from "@earendil-works/pi-ai";
import { withoutCredentials } from "../core/failure/redact.ts";
import { lazyStream } from "../sdk.ts";
import type { Flight } from "./flight.ts";
import { onAccount, secretsIn } from "./quirks/account-keys.ts";
import { dropsErrorFields, notingErrorFields } from "./quirks/error-body.ts";
import { type PiModel, type Registry, type Relay, relayFor, wrapProvider } from "./quirks/wrapper.ts";

const MAX_ERROR_CHARS = 64 * 1024;

/** Has the request that pi sends with this signal, for this session, pass through the flight. */
export function relayFlight(
	flight: Flight,
	registry: Registry,
	model: PiModel,
	signal: AbortSignal,
	sessionId?: string,
): void {
	wrapProvider(registry, model);
	const stop = relayFor(
		signal,
		flightRelay(flight, registry),
		(options) => !sessionId || options.sessionId === sessionId,
	);
	flight.whenLanded(stop);
}

/** Sends on the flight's account, notes what was sent and received, and turns our own abort into an error. */
export function flightRelay(flight: Flight, registry: Registry): Relay {
	return (given, context, givenOptions, send) => {
		flight.isRelayed = true;

		async function* events(): AsyncGenerator<AssistantMessageEvent> {
			if (flight.interruption) throw new Error("The request was not sent.");
			const { model, options } = await onAccount(registry, given, givenOptions, flight.target.account);
			flight.key = options.apiKey;
			flight.secrets = [...secretsIn(options), ...secretsIn(givenOptions)];
			const watched: SimpleStreamOptions = {
				...options,
				signal: AbortSignal.any([flight.ended.signal, ...(options.signal ? [options.signal] : [])]),
				...(dropsErrorFields(model) && { fetch: notingErrorFields(options, (json) => flight.onErrorFields(json)) }),
				onResponse(response, ...rest) {
					flight.onResponse(response);
					return options.onResponse?.(response, ...rest);
				},
			};
			for await (const event of send(model, context, watched)) {
				if (event.type !== "error") {
					yield event;
					continue;
				}
				const reason = flight.interruption && !options.signal?.aborted ? "error" : event.reason;
				// Clients see this event before we can replace its message.
				const errorMessage = withoutCredentials(
					(event.error.errorMessage ?? "").slice(0, MAX_ERROR_CHARS),
					flight.secrets,
				);
				yield { type: "error", reason, error: { ...event.error, stopReason: reason, errorMessage } };
			}
		}

		return lazyStream(given, async () => events(), undefined, givenOptions.signal);
	};
}
