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
export type Send = Provider["streamSimple"];
export type Relay = (
	model: PiModel,
	context: Parameters<Send>[1],
	options: SimpleStreamOptions,
	send: Send,
) => ReturnType<Send>;

interface Claim {
	relay: Relay;
	isOurs(options: SimpleStreamOptions): boolean;
}

const WRAPPER = Symbol.for("pi-resilience.wrapper");
const CLAIMS = Symbol.for("pi-resilience.claims");
const claims: WeakMap<AbortSignal, Claim> = Reflect.get(globalThis, CLAIMS) ?? new WeakMap();
Reflect.set(globalThis, CLAIMS, claims);

/** Hands the requests that carry this signal to `relay`, until the returned function is called. */
export function relayFor(signal: AbortSignal, relay: Relay, isOurs: Claim["isOurs"] = () => true): () => void {
	const claim = { relay, isOurs };
	claims.set(signal, claim);
	return () => {
		if (claims.get(signal) === claim) claims.delete(signal);
	};
}

function wrapped(registry: Registry, inner: Provider): Send {
	const send: Send = (model, context, options) => inner.streamSimple(model, context, options);
	const wrapper: Send = (model, context, options = {}) => {
		const claim = options.signal && claims.get(options.signal);
		if (claim?.isOurs(options)) return claim.relay(model, context, options, send);
		// Cache warming, other extensions and subagents without us all follow the account in use.
		return lazyStream(model, async () => {
			const sent = await onAccount(registry, model, options, processState.liveAccounts.get(model.provider));
			return send(sent.model, context, sent.options);
		});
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
