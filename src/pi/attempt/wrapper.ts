// No event lets an extension choose a request's key, end it without ending the run, or see a summary's request. A
// wrapper round the provider does. It outlives `/reload` and is shared by subagents, so it holds nothing of a session:
// a request is recognised by its abort signal.
import type { Api, Model, OAuthCredential, Provider, SimpleStreamOptions } from "@earendil-works/pi-ai";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { lazyStream } from "../../sdk.ts";
import { onAccount } from "../accounts/keys.ts";
import { processState } from "../process-state.ts";

export type PiModel = Model<Api>;
export type Registry = ExtensionContext["modelRegistry"];
type Stream = Provider["streamSimple"];

/** A request as pi hands it to a provider. */
export interface Call {
	model: PiModel;
	context: Parameters<Stream>[1];
	options: SimpleStreamOptions;
}

export type Send = (call: Call) => ReturnType<Stream>;
export type Relay = (call: Call, send: Send) => ReturnType<Stream>;

interface Claims {
	bySignal: WeakMap<AbortSignal, { relay: Relay; sessionId?: string }>;
	bySession: Map<string, Relay>;
	/** The signals of requests that have been through a wrapper of ours. */
	passed: WeakSet<AbortSignal>;
	/** The providers whose requests reach our wrapper through another extension's. */
	layered: Set<string>;
}

const WRAPPER = Symbol.for("pi-resilience.wrapper");
const CLAIMS = Symbol.for("pi-resilience.claims.2");
const claims: Claims = Reflect.get(globalThis, CLAIMS) ?? {
	bySignal: new WeakMap(),
	bySession: new Map(),
	passed: new WeakSet(),
	layered: new Set(),
};
Reflect.set(globalThis, CLAIMS, claims);

/** Hands the requests that carry this signal to `relay`, until the returned function is called. */
export function claimSignal(signal: AbortSignal, relay: Relay, sessionId?: string): () => void {
	const claim = { relay, sessionId };
	claims.bySignal.set(signal, claim);
	return () => {
		if (claims.bySignal.get(signal) === claim) claims.bySignal.delete(signal);
	};
}

/** The same for a session's other requests, such as those that keep its cache warm. */
export function claimSession(sessionId: string, relay: Relay): () => void {
	claims.bySession.set(sessionId, relay);
	return () => {
		if (claims.bySession.get(sessionId) === relay) claims.bySession.delete(sessionId);
	};
}

/** A request has gone round our wrapper, so the next one needs a new wrapper. */
export function noteBypass(provider: string): void {
	claims.layered.delete(provider);
}

function relayFor({ signal, sessionId = "" }: SimpleStreamOptions): Relay | undefined {
	const claim = signal && claims.bySignal.get(signal);
	return claim && (claim.sessionId ?? sessionId) === sessionId ? claim.relay : claims.bySession.get(sessionId);
}

function outermost(registry: Registry, id: string): Stream | undefined {
	return (registry.getRegisteredNativeProvider(id) ?? registry.getRegisteredProviderConfig(id))?.streamSimple;
}

function wrapped(registry: Registry, inner: Provider): Stream {
	const pass: Send = ({ model, context, options }) => inner.streamSimple(model, context, options);
	const send: Send = (call) => {
		const signal = AbortSignal.any(call.options.signal ? [call.options.signal] : []);
		claims.passed.add(signal);
		return pass({ ...call, options: { ...call.options, signal } });
	};
	const wrapper: Stream = (model, context, options = {}) => {
		const call = { model, context, options };
		if (outermost(registry, inner.id) !== wrapper) claims.layered.add(inner.id);
		if (options.signal && claims.passed.has(options.signal)) return pass(call);
		// Other extensions, and subagents without us, follow the account in use.
		const account = processState.liveAccounts.get(model.provider);
		return (
			relayFor(options)?.(call, send) ?? lazyStream(model, async () => send(await onAccount(registry, call, account)))
		);
	};
	return Object.assign(wrapper, { [WRAPPER]: inner });
}

function innerOf(send: unknown): Provider | undefined {
	return typeof send === "function" ? Reflect.get(send, WRAPPER) : undefined;
}

/** pi refreshes its own login before the wrapper runs, and a dead one would fail a request on another account. */
function sparingRefresh<Login, Rest extends unknown[]>(
	provider: string,
	refresh: (login: Login, ...rest: Rest) => Promise<Login>,
): (login: Login, ...rest: Rest) => Promise<Login> {
	return async (login, ...rest) => (processState.liveAccounts.has(provider) ? login : refresh(login, ...rest));
}

/** Does nothing if the model's requests pass through a wrapper already. Another extension may have replaced it since. */
export function wrapProvider(registry: Registry, model: PiModel): void {
	const id = model.provider;
	const native = registry.getRegisteredNativeProvider(id);
	const config = registry.getRegisteredProviderConfig(id);
	const earlier = innerOf(config?.streamSimple);
	if (innerOf(native?.streamSimple) || (earlier && config?.api === model.api)) return;
	// Two extensions that each wrapped whenever they were not outermost would add a layer with every request.
	if (claims.layered.has(id) && !earlier && outermost(registry, id)) return;
	const current = native ?? registry.getProvider(id);
	if (!current) return;

	// Registering one way undoes a registration made the other way. A config is merged, and leaves models.json live.
	const keepsApis = !config?.models || config.api === model.api || config.models.every(({ api }) => api);
	const hasOtherStream = config?.streamSimple && !earlier && config.api !== model.api;
	const needsOwnAuth =
		current.auth.oauth &&
		!config?.oauth &&
		registry.getRegisteredProviderIds().some((other) => other.startsWith(`${id}@`));
	if (!native && keepsApis && !hasOtherStream && !needsOwnAuth) {
		const oauth = config?.oauth && {
			...config.oauth,
			refreshToken: sparingRefresh(id, config.oauth.refreshToken.bind(config.oauth)),
		};
		registry.registerProvider(id, { api: model.api, streamSimple: wrapped(registry, earlier ?? current), oauth });
		return;
	}
	const { oauth } = current.auth;
	const refresh =
		oauth && sparingRefresh(id, (login: OAuthCredential, signal: AbortSignal) => oauth.refresh(login, signal));
	const auth = oauth && refresh ? { ...current.auth, oauth: { ...oauth, refresh } } : current.auth;
	// Inherited, so that a provider which is a class keeps its methods.
	registry.registerProvider(
		Object.assign(Object.create(current), current, { auth, streamSimple: wrapped(registry, earlier ?? current) }),
	);
}
